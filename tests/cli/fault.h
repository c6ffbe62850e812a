/* Tells the faulty plugins how to misbehave. */
#pragma once

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static inline int has_fault(const char* name) {
  const char* fault = getenv("FAULT");
  return fault != NULL && strcmp(fault, name) == 0;
}

static inline void crash(void) {
  signal(SIGSEGV, SIG_DFL); /* Past a sanitizer's handler. */
  raise(SIGSEGV);
}
