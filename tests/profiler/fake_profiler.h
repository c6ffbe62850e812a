/* What the fake profilers write down, in the symbol fake_notes. */
#pragma once

/* NOLINTBEGIN(modernize-*): this header is also C. */
#include <stddef.h>
#include <stdint.h>

enum Action { kStart, kState, kStop };
enum { kMostNotes = 1 << 16 };

struct Note {
  enum Action action;
  int type;                 /* Or the state. */
  const struct Note* event; /* A handle is the address of its start. */
  const struct Note* parent;
  const struct Note* group;
  const char* function;
  const char* datatype;
  const char* algorithm;
  size_t count;
  uint64_t number;
  uint64_t tag;
  int rank;
  int peer;
};

struct Notes {
  int* mask;
  int inits, finalizes;
  const char* name;
  uint64_t id;
  int machines, ranks, rank;
  size_t count;
  struct Note notes[kMostNotes];
};
/* NOLINTEND(modernize-*) */
