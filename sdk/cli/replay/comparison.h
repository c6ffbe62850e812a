// Recorded times beside replayed ones.
#pragma once

#include "replay/crew.h"
#include "replay/script.h"

namespace weft::cli::recorded {

// An act's time is the least that any of its ranks spent on it, which leaves out the wait for a late one.
class Results {
 public:
  explicit Results(const Script& script);

  // A group's calls share its time by their sizes, and so they do in the recording.
  void note_time(const Step& step, double microseconds);
  void note_wrong(Role role) { wrong_[role.act] = 1; }

  // Every rank calls it, and then has the whole job's results.
  void gather(const Crew& crew);

  size_t wrong_acts() const;
  void print() const;

 private:
  const Script& script_;
  std::vector<double> recorded_, replayed_;  // For each act, in microseconds. Infinite if it has no time.
  std::vector<double> wrong_;
};

}  // namespace weft::cli::recorded
