#pragma once

#include "gpu/kernel/intrinsics.h"
#include "gpu/wire.h"

namespace weft::gpu::kernel {

// The abort word is in the host's memory, which takes several polls' time to read.
inline constexpr uint32_t kPollsBetweenChecks = 64;

WEFT_DEVICE bool is_aborted(const Rank& rank) { return load_relaxed(&rank.status->abort) != 0; }
WEFT_DEVICE bool has_failed(const Rank& rank) { return load_relaxed(&rank.failed) != 0; }

// Ends all of the rank's work, and tells the host why unless an earlier fault has.
WEFT_DEVICE void raise_fault(Rank& rank, Fault fault, int peer, const CallId& ours,
                             const CallId& theirs = {}) {
  if (!is_first_to_set(&rank.failed)) return;
  Status& status = *rank.status;
  status.peer = peer;
  status.ours = ours;
  status.theirs = theirs;
  store_release(&status.fault, fault);
}

WEFT_DEVICE void note_quirk(Rank& rank, int peer, const CallId& ours, const CallId& theirs) {
  if (!is_first_to_set(&rank.found_quirk)) return;
  Quirk& quirk = rank.status->quirk;
  quirk.peer = peer;
  quirk.ours = ours;
  quirk.theirs = theirs;
  store_release(&quirk.found, 1U);
}

}  // namespace weft::gpu::kernel
