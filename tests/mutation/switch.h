// What the woven sources ask at run time: which mutant is on, and where to say that a statement was reached.
#pragma once

#include <unistd.h>

#include <atomic>
#include <cstdlib>

namespace weft::mutation {

inline int number_in(const char* variable) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::atoi(text) : -1;
}

inline bool is_on(int mutant) {
  static const int chosen = number_in("MUTANT");
  return mutant == chosen;
}

// Always false, so that it can stand before any statement.
template <int kProbe>
bool reach() {
  static constinit std::atomic_flag told;
  if (told.test_and_set()) return false;
  const int probe = kProbe;
  [[maybe_unused]] const ssize_t written = write(number_in("MUTANT_TRACE"), &probe, sizeof probe);
  return false;
}

}  // namespace weft::mutation
