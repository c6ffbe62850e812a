// Decides which step the block tries next. It stays with a strand until that has to wait, and then turns to
// the next, so the Sends and Recvs of a group advance together however many they are. One thread runs it.
#pragma once

#include "gpu/kernel/exchange.h"

namespace weft::gpu::kernel {

enum class Outcome : uint8_t { none, done, blocked, failed };

class Strands {
 public:
  WEFT_DEVICE void start(const Launch& launch) {
    channel_ = static_cast<int>(block_index() % launch.channels);
    count_ = 0;
    for (uint32_t first = block_index() / launch.channels; first < launch.strands; first += launch.teams) {
      cursors_[count_++] = {.work = first};
    }
    current_ = 0;
    is_loaded_ = false;
    idle_since_ = 0;
  }

  // After `start`, for a call that has begun elsewhere.
  WEFT_DEVICE void resume(uint32_t sequence, schedule::Index at) {
    cursors_[0].at = at;
    cursors_[0].sequence = sequence;
    cursors_[0].has_begun = true;
  }

  // Prepares the step to try after one with this outcome. False once there is none.
  WEFT_DEVICE bool choose(const Launch& launch, Outcome last, Task& task, Exchange& exchange) {
    if (last == Outcome::done) {
      idle_since_ = 0;
      Cursor& cursor = cursors_[current_];
      cursor.has_loans = !exchange.settles() && (cursor.has_loans || exchange.may_lend());
      if (!exchange.settles()) cursor.at = task.after(cursor.at);
    } else if (last == Outcome::failed ||
               (last == Outcome::blocked && is_due() && has_failed(*task.work.rank))) {
      give_up(task);
    } else if (last == Outcome::blocked) {
      if (++cursors_[current_].polls == kPollsBetweenChecks / 2 && channel_ == 0) show_wait(task);
      if (is_due() && idle_since_ == 0) idle_since_ = ticks();
      if (current_ == 0) pause();
      if (count_ == 1) return true;
      turn_to(current_ + 1);
    }
    while (count_ > 0) {
      if (find_step(launch, task, exchange)) return true;
    }
    return false;
  }

  // For any thread that finds a peer not ready.
  WEFT_DEVICE void watch(const Task& task, int peer) const {
    if (!is_due()) return;
    Rank& rank = *task.work.rank;
    const bool aborted = is_aborted(rank);
    if (aborted ||
        (rank.timeout_ticks != 0 && idle_since_ != 0 && ticks() > idle_since_ + rank.timeout_ticks)) {
      raise_fault(rank, aborted ? Fault::aborted : Fault::timeout, peer, task.id_for_receiving(peer));
    }
  }

 private:
  struct Cursor {
    schedule::Index at;
    uint32_t work;
    uint32_t sequence;
    uint32_t polls;
    bool has_begun;
    bool has_loans;
  };

  WEFT_DEVICE bool is_due() const { return (cursors_[current_].polls + 1) % kPollsBetweenChecks == 0; }

  WEFT_DEVICE void turn_to(uint32_t strand) {
    current_ = strand < count_ ? strand : 0;
    is_loaded_ = false;
  }

  WEFT_DEVICE void end_strand() {
    cursors_[current_] = cursors_[--count_];
    turn_to(current_);
  }

  // False if it has instead passed an idle step, or come to the end of a call.
  WEFT_DEVICE bool find_step(const Launch& launch, Task& task, Exchange& exchange) {
    Cursor& cursor = cursors_[current_];
    if (!is_loaded_) {
      task.load(launch, cursor.work, channel_);
      is_loaded_ = true;
      if (has_failed(*task.work.rank)) {
        give_up(task);
        return false;
      }
      if (!task.takes_part()) {
        go_to_next_call(task);
        return false;
      }
      if (!cursor.has_begun) begin_call(task, cursor);
      task.sequence = cursor.sequence;
    }
    // No loop, out of which the compiler would lift more of the schedules' conditions than registers hold.
    if (task.has_step(cursor.at)) {
      const schedule::Step step = task.step(cursor.at);
      if (!step.source && step.from.count == 0) {
        cursor.at = task.after(cursor.at);
        return false;
      }
      exchange.prepare(task, step);
      return true;
    }
    if (cursor.has_loans) {
      exchange.prepare_to_settle(task);
      return true;
    }
    if (cursor.at.phase != 0) cursor.at = {cursor.at.round + 1, 0};
    if (const schedule::Range slice = task.biased(cursor.at); slice.count > 0) {
      exchange.prepare_to_bias(task, slice);
      return true;
    }
    complete_call(task);
    go_to_next_call(task);
    return false;
  }

  WEFT_DEVICE void begin_call(const Task& task, Cursor& cursor) const {
    cursor.at = task.first();
    cursor.sequence = task.call_count()++;
    cursor.has_begun = true;
    if (channel_ == 0) store_relaxed(&task.progress().begun, cursor.sequence + 1);
    if (task.work.stamps != nullptr) store_relaxed(&task.work.stamps[channel_].begin, stamp());
  }

  static WEFT_DEVICE void show_wait(const Task& task) {
    CallId& awaited = task.progress().awaited;
    store_relaxed(&awaited.arguments, task.work.arguments);
    store_relaxed(&awaited.bytes, task.work.bytes);
    store_release(&awaited.sequence, task.sequence);
  }

  WEFT_DEVICE void complete_call(const Task& task) const {
    if (channel_ == 0) store_relaxed(&task.progress().completed, task.sequence + 1);
    if (task.work.stamps != nullptr) store_release(&task.work.stamps[channel_].end, stamp());
  }

  WEFT_DEVICE void go_to_next_call(const Task& task) {
    if (task.work.next == 0) return end_strand();
    cursors_[current_] = {.work = task.work.next};
    is_loaded_ = false;
  }

  WEFT_DEVICE void give_up(const Task& task) {
    if (cursors_[current_].has_loans) {
      WEFT_KEEP_LOOP
      for (int peer = 0; peer < task.ranks(); ++peer) task.port(peer).abandon();
    }
    end_strand();
  }

  static WEFT_DEVICE uint64_t stamp() { return ticks() | 1; }

  Cursor cursors_[kMostStrandsOfTeam];
  uint32_t count_;  // Of the strands that have not ended.
  uint32_t current_;
  int channel_;
  bool is_loaded_;       // The task is the current strand's.
  uint64_t idle_since_;  // 0 until a wait has lasted for a while.
};

}  // namespace weft::gpu::kernel
