// The messages of the step in hand. Each of its peers is seen to by a thread of its own, so that their
// latencies overlap.
#pragma once

#include "gpu/kernel/move.h"
#include "gpu/kernel/task.h"

namespace weft::gpu::kernel {

class Exchange {
 public:
  // For one thread. A barrier comes between any two of the calls below.

  WEFT_DEVICE void prepare(const Task& task, const schedule::Step& step) {
    using schedule::Buffer;
    using schedule::Content;
    const Work& work = task.work;
    from_ = step.from;
    to_ = step.to;
    settles_ = false;
    std::byte* const source = task.address(step.source);
    std::byte* const target = task.address(step.target);
    const int position = schedule::wrap(task.rank - from_.first, task.ranks());
    first_message_ = step.source && position >= from_.count ? 1 : 0;
    if (step.source) {
      const int own = first_message_ == 1 ? 0 : position;
      move_.operands[own] = {source, 0, Carriage::slot};
      move_.scales[own] = step.source.buffer == Buffer::input ? work.scale : task.unit_scale;
    }
    move_.bytes = static_cast<uint32_t>(step.count * task.element_bytes);
    move_.operand_count = first_message_ + from_.count;
    move_.folds =
        move_.operand_count > 1 || (work.combine == Combine::scaled_sum &&
                                    step.source.buffer == Buffer::input && step.result != Content::raw);
    move_.type = work.type;
    move_.combine = work.combine;
    move_.divisor = step.result == Content::final ? work.divisor : 1;
    move_.result_count = to_.count + 1;
    move_.results[to_.count] = {target != source || move_.folds ? target : nullptr, 0, Carriage::slot};
    if (const int own = schedule::wrap(task.rank - to_.first, task.ranks()); own < to_.count)
      move_.results[own] = {};
    scale_ = step.result == Content::raw ? work.scale : task.unit_scale;
    lendable_ = step.target ? target : source;
    region_ = step.stable ? task.region(step.target ? step.target : step.source) : 0;
  }

  // Instead of a step: the wait until the peers have read what was lent to them.
  WEFT_DEVICE void prepare_to_settle(const Task& task) {
    from_ = {};
    to_ = task.is_transfer() ? schedule::only(task.work.shape.root) : schedule::everyone(task.work.shape);
    settles_ = true;
  }

  // Instead of a step, once no peer reads the output any more.
  WEFT_DEVICE void prepare_to_bias(const Task& task, schedule::Range slice) {
    const Work& work = task.work;
    std::byte* const output = task.address(schedule::output(slice.offset));
    from_ = {};
    to_ = {};
    settles_ = false;
    move_.bytes = static_cast<uint32_t>(slice.count * task.element_bytes);
    move_.operand_count = 2;
    move_.operands[0] = {output, 0, Carriage::slot};
    move_.operands[1] = {const_cast<std::byte*>(work.bias) + (output - work.output), 0, Carriage::slot};
    move_.result_count = 1;
    move_.results[0] = {output, 0, Carriage::slot};
    move_.folds = true;
    move_.type = work.type;
    move_.combine = work.combine == Combine::scaled_sum ? Combine::sum : work.combine;
    move_.divisor = 1;
  }

  WEFT_DEVICE bool may_lend() const { return !settles_ && region_ != 0 && to_.count > 0; }

  // For all threads.

  WEFT_DEVICE Move& move() { return move_; }
  WEFT_DEVICE bool settles() const { return settles_; }

  // Finds the messages and the room of this thread's peers. Returns one that is not ready, or -1.
  WEFT_DEVICE int probe(const Task& task) {
    int missing = -1;
    for_each_peer(
        task,
        [&](int i, int peer) {
          if (!find_message(task, peer, first_message_ + i)) missing = peer;
        },
        [&](int i, int peer) {
          if (!(settles_ ? task.port(peer).is_settled() : find_room(task, peer, i))) missing = peer;
        });
    return missing;
  }

  WEFT_DEVICE bool move_data(const Task& task) const {
    if (!has_results()) return true;
    const bool moved = carry_out(move_, task.work.rank);
    if (!moved) raise_fault(*task.work.rank, Fault::aborted, from_.first, task.id_for_receiving(from_.first));
    finish_accesses();
    return moved;
  }

  // Whether what was read in place was still its owner's message.
  WEFT_DEVICE bool check_loans(const Task& task) const {
    bool valid = true;
    for_each_peer(
        task,
        [&](int i, int peer) {
          if (move_.operands[first_message_ + i].carriage != Carriage::loan ||
              !task.port(peer).was_abandoned())
            return;
          raise_fault(*task.work.rank, Fault::abandoned, peer, task.id_for_receiving(peer));
          valid = false;
        },
        [](int, int) {});
    return valid;
  }

  WEFT_DEVICE void publish(const Task& task) const {
    for_each_peer(
        task, [&](int i, int peer) { task.port(peer).consume(move_.operands[first_message_ + i].carriage); },
        [&](int i, int peer) {
          const Carriage carriage = move_.results[i].carriage;
          const bool lends = carriage == Carriage::loan;
          task.port(peer).post({task.id_for_sending(peer), scale_,
                                lends ? reinterpret_cast<uintptr_t>(lendable_) : 0, move_.bytes, carriage,
                                lends ? region_ : uint16_t{0}});
        });
  }

 private:
  // A flag is always written by the same thread, so that one release covers the relaxed stores after it.
  // Senders are taken from the first thread up and receivers from the last down: in different wavefronts,
  // where neither waits for the other's branch.
  template <typename Sender, typename Receiver>
  WEFT_DEVICE void for_each_peer(const Task& task, Sender sender, Receiver receiver) const {
    for_each_of(from_, task, thread_index(), sender);
    for_each_of(to_, task, kThreads - 1 - thread_index(), receiver);
  }

  template <typename Visit>
  static WEFT_DEVICE void for_each_of(schedule::Peers peers, const Task& task, int first, Visit visit) {
    WEFT_KEEP_LOOP
    for (int peer = first; peer < task.ranks(); peer += kThreads) {
      const int i = schedule::wrap(peer - peers.first, task.ranks());
      if (i < peers.count && peer != task.rank) visit(i, peer);
      if (kThreads >= kMostRanks) break;
    }
  }

  WEFT_DEVICE bool find_message(const Task& task, int peer, int operand) {
    const Port port = task.port(peer);
    Header header;
    if (!port.peek(header)) return false;
    const CallId ours = task.id_for_receiving(peer);
    if (!is_expected(header, ours, task.work.significant, move_.bytes)) {
      raise_fault(*task.work.rank, Fault::mismatch, peer, ours, header.call);
      return false;
    }
    if (header.call.arguments != ours.arguments) note_quirk(*task.work.rank, peer, ours, header.call);
    move_.operands[operand] = port.payload(header);
    move_.scales[operand] = header.scale;
    return true;
  }

  WEFT_DEVICE bool find_room(const Task& task, int peer, int result) {
    const Port port = task.port(peer);
    const Carriage carriage = port.carriage_for(task.is_flagged(move_.bytes), region_);
    move_.results[result] = port.room(carriage);
    return port.has_room(carriage);
  }

  // Not so where a step only lends, or keeps what is already in place.
  WEFT_DEVICE bool has_results() const {
    WEFT_KEEP_LOOP
    for (int i = 0; i < move_.result_count; ++i) {
      if (move_.results[i].data != nullptr) return true;
    }
    return false;
  }

  Move move_;
  schedule::Peers from_;
  schedule::Peers to_;
  int first_message_;  // Its place among the operands.
  bool settles_;
  uint16_t region_;
  const std::byte* lendable_;
  uint64_t scale_;  // For the receivers.
};

}  // namespace weft::gpu::kernel
