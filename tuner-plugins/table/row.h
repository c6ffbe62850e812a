// One line of NCCL's tuner table: which calls it is for, and how they are to run.
#pragma once

#include <cstddef>
#include <weft/sdk/tuner.hpp>

namespace weft::table {

inline constexpr int kAny = -1;

constexpr bool admits(int wanted, int actual) { return wanted == kAny || wanted == actual; }

struct Row {
  size_t line = 0;
  sdk::Func func{};
  size_t min_bytes = 0;
  size_t max_bytes = 0;  // Inclusive.
  sdk::Algo algo{};
  sdk::Proto proto{};
  int channels = kAny;
  int machines = kAny;
  int ranks = kAny;
  int pipelined_calls = kAny;
  int registered = kAny;

  bool is_for(const sdk::TunerJob& job) const {
    return admits(machines, static_cast<int>(job.machines)) && admits(ranks, static_cast<int>(job.ranks));
  }

  bool is_for(const sdk::TunerCall& call) const {
    return func == call.func && min_bytes <= call.bytes && call.bytes <= max_bytes &&
           admits(pipelined_calls, call.pipelined_calls) && admits(registered, call.registered ? 1 : 0);
  }
};

}  // namespace weft::table
