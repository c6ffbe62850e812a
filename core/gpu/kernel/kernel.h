// The one kernel. It runs every collective, type and operator, by the schedules that the host engine runs.
#pragma once

#include "gpu/kernel/short_call.h"
#include "gpu/kernel/strands.h"

namespace weft::gpu::kernel {

// In the block's shared memory, which no constructor initializes. Threads keep almost nothing in registers
// between steps, and so have them all for the data.
struct Block {
  Strands strands;
  Task task;
  Exchange exchange;
};
static_assert(sizeof(Block) <= 30 << 10, "two blocks fit in an AMD compute unit's shared memory");

// Does all of the step, or none of it.
WEFT_DEVICE Outcome try_step(Block& block) {
  const Task& task = block.task;
  Exchange& exchange = block.exchange;
  const bool settles = exchange.settles();
  const int missing = exchange.probe(task);
  if (missing >= 0) block.strands.watch(task, missing);
  if (any_in_block(missing >= 0)) return Outcome::blocked;
  if (settles) return Outcome::done;
  // No peer hears of a result that may be wrong.
  if (any_in_block(!exchange.move_data(task)) || any_in_block(!exchange.check_loans(task)))
    return Outcome::failed;
  exchange.publish(task);
  barrier();
  return Outcome::done;
}

// For one thread.
WEFT_DEVICE void hand_off(const Handoff& handoff) {
  Status& status = *handoff.status;
  const uint32_t count = load_relaxed(&status.handed_over);
  // After an abort the host may not have read the last ticket, and must get no other in its place.
  if (load_relaxed(&status.abort) != 0) return;
  if (handoff.ticket != 0) {
    store_relaxed(&status.ticket, handoff.ticket);
    return store_release(&status.handed_over, count + 1);
  }
  while (load_acquire(&status.served) != count && load_relaxed(&status.abort) == 0) pause();
}

WEFT_DEVICE void run_block(const Launch& launch, Block& block) {
  if (launch.handoff.status != nullptr) {
    if (thread_index() == 0) hand_off(launch.handoff);
    return;
  }
  const ShortCall::End end = ShortCall::attempt(launch, block.exchange.move());
  if (end.stage == ShortCall::Stage::done) return;
  const bool leads = thread_index() == 0;
  if (leads) {
    block.strands.start(launch);
    if (end.stage == ShortCall::Stage::sent) block.strands.resume(end.sequence, ShortCall::kFoldStep);
  }
  Outcome outcome = Outcome::none;
  while (any_in_block(leads && block.strands.choose(launch, outcome, block.task, block.exchange))) {
    outcome = try_step(block);
  }
}

}  // namespace weft::gpu::kernel
