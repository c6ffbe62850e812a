#include "host/mover.h"

#include <algorithm>
#include <cstring>

#include "host/copy.h"

namespace weft::host {
namespace {

using schedule::Buffer;
using schedule::Content;
using schedule::Step;

// A loan saves the sender's copy, but makes it wait for the receiver.
constexpr size_t kSmallestLoan = 2048;
constexpr size_t kSmallestLoanInExchange = 16 << 10;

// A step with several things to write does them all for one tile at a time, while it is in the nearest cache.
constexpr size_t kTileBytes = 16 << 10;

size_t most_peers(link::Lane lane, int ranks) { return lane == link::Lane::collective ? ranks : 1; }

void copy_unless_same(std::byte* to, const std::byte* from, size_t bytes, Store store = Store::cached) {
  if (to != from && bytes > 0) copy(to, from, bytes, store);
}

}  // namespace

Mover::Mover(link::Links& links, link::Lane lane, const Options& options, const CallCheck& check)
    : links_(links),
      lane_(lane),
      rank_(options.rank),
      ranks_(options.ranks),
      options_(options),
      check_(check),
      operands_(most_peers(lane, ranks_)),
      scales_(most_peers(lane, ranks_)),
      inbound_(most_peers(lane, ranks_)),
      outbound_(most_peers(lane, ranks_)),
      is_unsettled_(most_peers(lane, ranks_)) {
  unsettled_.reserve(is_unsettled_.size());  // So that no loan can go unrecorded.
}

std::byte* Mover::scratch() {
  if (scratch_.data() == nullptr) {
    scratch_ = Mapping(options_.scratch_bytes);
    scratch_bytes_ = scratch_.size();
  }
  return scratch_.data();
}

inline std::byte* Mover::address(const Task& task, schedule::Place place) {
  if (!place) return nullptr;
  // No schedule has the input as a target.
  std::byte* base = place.buffer == Buffer::input    ? const_cast<std::byte*>(task.input)
                    : place.buffer == Buffer::output ? task.output
                                                     : scratch();
  return base + place.offset * task.element_bytes;
}

[[gnu::always_inline]] inline link::Incoming Mover::peek(link::Link* link, int peer, const Task& task,
                                                         const Step& step) const {
  if (link == nullptr) return {};
  const link::Incoming message = link->peek(step.count * task.element_bytes);
  const link::CallId id = task.id_from(peer);
  if (message.header != nullptr && message.header->call != id) [[unlikely]] {
    // A message without data cannot be let through.
    check_.expect_same(id, peer, message.header->call, task.compared || message.data == nullptr);
  }
  return message;
}

// Looks at every link even after one is found wanting: their cache misses, and their set-ups, then overlap.
[[gnu::always_inline]] inline bool Mover::gather(const Task& task, const Step& step, Obstacle& obstacle) {
  operands_.clear();
  inbound_.clear();
  const auto add = [&](const std::byte* data, Scalar scale) {
    scales_[operands_.size()] = scale;
    operands_.add() = data;
  };
  const Scalar own_scale = step.source.buffer == Buffer::input ? task.raw_scale : task.unit_scale;
  const std::byte* own = address(task, step.source);
  if (step.source && schedule::wrap(rank_ - step.from.first, ranks_) >= step.from.count) add(own, own_scale);
  bool complete = true;
  for (int i = 0; i < step.from.count; ++i) {
    const int peer = schedule::wrap(step.from.first + i, ranks_);
    if (peer == rank_) {
      add(own, own_scale);
      continue;
    }
    link::Link* link = links_.find(peer, lane_);
    const link::Incoming message = peek(link, peer, task, step);
    if (message.header == nullptr) {
      if (std::exchange(complete, false)) obstacle = {peer, link};
      continue;
    }
    add(message.data, message.header->scale);
    inbound_.add() = {link, peer};
  }
  return complete;
}

std::optional<link::Loan> Mover::loan_for(const Task& task, const Step& step, const link::Link& link,
                                          int peer, std::span<const std::byte> local) {
  if (local.size() < kSmallestLoan || !step.stable || !task.may_lend) return {};
  if (link.sends_in_place(local.size())) return link::Loan{link::Loan::kAnywhere};
  if (!options_.reads_in_place || !links_.regions().any_shareable() || !link.takes_loans()) return {};
  const bool slots_are_better = !options_.crowded && link.traffic() == link::Traffic::exchange &&
                                (local.size() < kSmallestLoanInExchange || !task.lends_in_exchange);
  return slots_are_better ? std::nullopt : links_.regions().loan_for(peer, local);
}

// What fits beside its header is quicker there, even if it must be written for each peer.
inline bool Mover::is_for_many(const Step& step, size_t bytes) const {
  return bytes > link::ShmLink::kCellPayloadBytes && step.to.count == ranks_ && ranks_ > 2;
}

[[gnu::always_inline]] inline bool Mover::reserve_on(Outbound& out, const Task& task, const Step& step,
                                                     std::span<const std::byte> local) {
  out.room = nullptr;
  out.loan.reset();
  if (local.size() >= kSmallestLoan) out.loan = loan_for(task, step, *out.link, out.peer, local);
  if (!out.loan && is_for_many(step, local.size()) && out.link->takes_loans()) {
    out.loan = links_.outbox_loan();
    if (!std::exchange(uses_outbox_, true)) out.room = links_.outbox_room();
  }
  if (out.loan) return out.link->claim_loan();
  if (inbound_.size() > 0) out.room = out.link->claim_peeked();
  if (out.room == nullptr) out.room = out.link->claim(local.size());
  return out.room != nullptr;
}

[[gnu::always_inline]] inline bool Mover::reserve(const Task& task, const Step& step,
                                                  std::span<const std::byte> local, Obstacle& obstacle) {
  outbound_.clear();
  uses_outbox_ = false;
  bool complete = true;
  for (int i = 0; i < step.to.count; ++i) {
    const int peer = schedule::wrap(step.to.first + i, ranks_);
    if (peer == rank_) continue;
    Outbound& out = outbound_.add();
    out.link = links_.find(peer, lane_);
    out.peer = peer;
    if (out.link != nullptr && reserve_on(out, task, step, local)) continue;
    if (std::exchange(complete, false)) obstacle = {peer};
  }
  return complete;
}

void Mover::reserve_refill(const Refill& refill, Writes& writes) {
  const Step& step = refill.step;
  const bool only_sends = step.to.count > 0 && step.from.count == 0 && !step.target;
  if (inbound_.size() != 1 || !only_sends || step.source.buffer != Buffer::input) return;
  const Inbound& in = inbound_[0];
  for (int i = 0; i < step.to.count; ++i) {
    if (const int peer = schedule::wrap(step.to.first + i, ranks_); peer != in.peer && peer != rank_) return;
  }
  const std::span data(address(refill.task, step.source), step.count * refill.task.element_bytes);
  if (loan_for(refill.task, step, *in.link, in.peer, data)) return;
  writes.refill_room = in.link->claim_peeked();
  if (writes.refill_room != nullptr) writes.refill_data = data;
}

[[gnu::always_inline]] inline void Mover::fold(const Task& task, const Step& step, const Writes& writes) {
  const Fold fold{.sources = {operands_.begin(), operands_.size()},
                  .scales = scales_.begin(),
                  .out = writes.target,
                  .count = step.count,
                  .divisor = step.result == Content::final ? task.divisor : 1,
                  .store = writes.store,
                  .upcoming = task.upcoming};
  if (outbound_.size() == 0 && writes.refill_room == nullptr) return task.fold(fold);
  fold_by_tiles(task, fold, writes);
}

void Mover::fold_by_tiles(const Task& task, Fold fold, const Writes& writes) {
  // The kernel writes the target and one message. The others are copied from that.
  const auto has_room = [](const Outbound& out) { return out.room != nullptr; };
  Outbound* const last = outbound_.end();
  Outbound* const first = std::find_if(outbound_.begin(), last, has_room);
  if (first != last) (fold.out != nullptr ? fold.also : fold.out) = first->room;
  const size_t all_bytes = fold.count * task.element_bytes;
  const auto refill = [&](size_t at, size_t most) {
    if (at >= writes.refill_data.size()) return;
    const std::span rest = writes.refill_data.subspan(at);
    copy(writes.refill_room + at, rest.data(), std::min(most, rest.size()));
  };
  const bool kernel_does_all = writes.refill_room == nullptr && std::count_if(first, last, has_room) <= 1;
  const size_t tile = kernel_does_all ? all_bytes : kTileBytes;
  for (size_t at = 0; at < all_bytes; at += tile, fold.first += fold.count) {
    const size_t bytes = std::min(tile, all_bytes - at);
    fold.count = bytes / task.element_bytes;
    task.fold(fold);
    for (const Outbound& out : outbound_) {
      if (out.room != nullptr) copy_unless_same(out.room + at, first->room + at, bytes);
    }
    refill(at, bytes);
  }
  refill(all_bytes, SIZE_MAX);
}

inline bool Mover::is_one_way(const Outbound& out, size_t bytes) {
  return bytes >= SlotWriter::kSmallest && !out.loan && out.link->traffic() == link::Traffic::one_way;
}

// While the peer reads, the sender has time to take back the slot that the next call will fill.
inline void Mover::prefetch_next_room(const Outbound& out, size_t bytes) {
  if (is_one_way(out, bytes) && slot_writers_[out.peer].wants_prefetch(bytes)) out.link->prefetch_room(bytes);
}

[[gnu::always_inline]] inline void Mover::forward(std::span<const std::byte> data, const Writes& writes) {
  for (const Outbound& out : outbound_) {
    if (out.room == nullptr) continue;
    if (is_one_way(out, data.size())) {
      slot_writers_[out.peer].write(out.room, data);
    } else {
      copy_unless_same(out.room, data.data(), data.size());
    }
  }
  size_t done = 0;
  if (writes.refill_room != nullptr) {
    done = std::min(data.size(), writes.refill_data.size());
    exchange(writes.target, writes.refill_room, writes.refill_data.data(), done, writes.store);
  }
  if (writes.target != nullptr)
    copy_unless_same(writes.target + done, data.data() + done, data.size() - done, writes.store);
  if (done < writes.refill_data.size()) {
    copy(writes.refill_room + done, &writes.refill_data[done], writes.refill_data.size() - done);
  }
}

[[gnu::always_inline]] inline void Mover::send(const Task& task, const Step& step, const Outbound& out,
                                               std::span<const std::byte> local) {
  link::Header header{task.id, step.result == Content::raw ? task.raw_scale : task.unit_scale};
  if (task.uneven != nullptr) header.call.bytes = task.uneven[out.peer].send_count;
  if (out.loan) {
    out.link->lend(header, *out.loan, local);
    if (out.loan->region == link::Loan::kOutbox) return;
  } else if (out.link->post(header, local.size())) {
    return;
  }
  if (lane_ == link::Lane::collective && !is_unsettled_[out.peer]) {
    unsettled_.push_back(out.peer);
    is_unsettled_[out.peer] = true;
  }
}

// Most steps of a small call only send one message or only receive one, and need no lists.
Mover::Outcome Mover::run(const Task& task, const Step& step, const Refill* refill, Obstacle& obstacle) {
  const size_t bytes = step.count * task.element_bytes;
  const bool only_sends = step.from.count == 0 && !step.target && step.result == Content::raw;
  const bool only_receives = step.to.count == 0 && !step.source;
  const schedule::Peers peers = only_sends ? step.to : step.from;
  const int peer = peers.count == 1 ? peers.first : peers.count == 2 && ranks_ == 2 ? 1 - rank_ : rank_;
  if (peer == rank_ || only_sends == only_receives || bytes >= kSmallestLoan)
    return run_in_general(task, step, refill, obstacle);

  link::Link* link = links_.find(peer, lane_);
  if (only_sends) {
    const Outbound out{link, peer, link != nullptr ? link->claim(bytes) : nullptr};
    obstacle = {peer};
    if (out.room == nullptr) return Outcome::blocked;
    const std::span<const std::byte> data(address(task, step.source), bytes);
    copy_unless_same(out.room, data.data(), bytes);
    send(task, step, out, data);
  } else {
    const link::Incoming message = peek(link, peer, task, step);
    obstacle = {peer, message.header == nullptr ? link : nullptr};
    if (message.header == nullptr) return Outcome::blocked;
    copy_unless_same(address(task, step.target), message.data, bytes);
    link->consume();
  }
  return Outcome::done;
}

[[gnu::noinline]] Mover::Outcome Mover::run_in_general(const Task& task, const Step& step,
                                                       const Refill* refill, Obstacle& obstacle) {
  if (!gather(task, step, obstacle)) return Outcome::blocked;
  if (operands_.size() == 0) return Outcome::done;
  const size_t bytes = step.count * task.element_bytes;
  Writes writes{address(task, step.target), Store::cached, nullptr, {}};
  const std::span<const std::byte> local(step.target ? writes.target : operands_[0], bytes);
  if (!reserve(task, step, local, obstacle)) return Outcome::blocked;

  if (refill != nullptr) reserve_refill(*refill, writes);
  // What is about to be lent, or read back, should stay in the cache.
  if (task.output_store == Store::streamed && step.target.buffer == Buffer::output &&
      step.result == Content::final &&
      std::none_of(outbound_.begin(), outbound_.end(),
                   [](const Outbound& out) { return out.loan && out.loan->region != link::Loan::kOutbox; })) {
    writes.store = Store::streamed;
  }
  if (operands_.size() > 1 ||
      (task.scaled && step.source.buffer == Buffer::input && step.result != Content::raw)) {
    fold(task, step, writes);
  } else {
    forward({operands_[0], bytes}, writes);
  }

  for (const Inbound& in : inbound_) in.link->consume();
  for (const Outbound& out : outbound_) send(task, step, out, local);
  if (uses_outbox_) links_.advance_outbox();
  if (task.is_one_round && outbound_.size() == 1 && !options_.crowded)
    prefetch_next_room(outbound_[0], bytes);
  if (writes.refill_room == nullptr) return Outcome::done;
  send(refill->task, refill->step, {inbound_[0].link, inbound_[0].peer, writes.refill_room},
       writes.refill_data);
  return Outcome::done_with_refill;
}

bool Mover::settle() {
  std::erase_if(unsettled_, [&](int peer) {
    const bool settled = links_.find(peer, lane_)->settle();
    is_unsettled_[peer] = !settled;
    return settled;
  });
  return unsettled_.empty();
}

}  // namespace weft::host
