#include "host/mover.h"

#include <algorithm>
#include <cstring>

#include "host/call_check.h"
#include "host/copy.h"

namespace weft::host {
namespace {

using schedule::Buffer;
using schedule::Content;
using schedule::Step;

long knob(const char* name, long fallback) {
  const char* v = getenv(name);
  return v ? atol(v) : fallback;
}

// A loan saves the sender's copy, but makes it wait for the receiver.
const size_t kSmallestRegionLoan = knob("K_RLOAN", 16 << 10);
const size_t kSmallestKernelLoan = knob("K_KLOAN", 32 << 10);

// A step with several things to write does them all for one tile at a time, while it is in the nearest cache.
const size_t kTileBytes = knob("K_TILE", 2048);

link::CallId id_with(const Task& task, int peer, size_t schedule::UnevenBlock::*count) {
  link::CallId id = task.id;
  if (task.uneven != nullptr) id.bytes = task.uneven[peer].*count;
  return id;
}

void copy_unless_same(std::byte* to, const std::byte* from, size_t bytes, Store store = Store::cached) {
  if (to != from && bytes > 0) copy(to, from, bytes, store);
}

}  // namespace

Mover::Mover(link::Links& links, link::Lane lane, const Options& options)
    : links_(links),
      lane_(lane),
      options_(options),
      is_unsettled_(lane == link::Lane::collective ? options.ranks : 0) {}

template <typename Visit>
void Mover::for_each(schedule::Peers peers, Visit visit) const {
  for (int i = 0; i < peers.count; ++i) visit(schedule::wrap(peers.first + i, options_.ranks));
}

std::byte* Mover::address(const Task& task, schedule::Place place) {
  const size_t offset = place.offset * task.element_bytes;
  switch (place.buffer) {
    case Buffer::input:
      return const_cast<std::byte*>(task.input) + offset;  // No schedule has it as a target.
    case Buffer::output:
      return task.output + offset;
    case Buffer::scratch:
      if (scratch_.data() == nullptr) scratch_ = Mapping(options_.scratch_bytes);
      return scratch_.data() + offset;
    case Buffer::none:
      break;
  }
  return nullptr;
}

// Looks at every link even after one is found wanting: their cache misses, and their set-ups, then overlap.
bool Mover::gather(const Task& task, const Step& step) {
  operands_.clear();
  scales_.clear();
  inbound_.clear();
  const auto add_own = [&] {
    operands_.push_back(address(task, step.source));
    if (task.scaled)
      scales_.push_back(step.source.buffer == Buffer::input ? task.raw_scale : task.unit_scale);
  };
  const bool own_is_placed =
      schedule::wrap(options_.rank - step.from.first, options_.ranks) < step.from.count;
  if (step.source && !own_is_placed) add_own();
  bool complete = true;
  for_each(step.from, [&](int peer) {
    if (peer == options_.rank) return add_own();
    link::Link* link = links_.find(peer, lane_);
    const link::Incoming message =
        link != nullptr ? link->peek(step.count * task.element_bytes) : link::Incoming{};
    if (message.header == nullptr) {
      if (std::exchange(complete, false)) obstacle_ = peer;
      return;
    }
    if (const link::CallId id = id_with(task, peer, &schedule::UnevenBlock::recv_count);
        message.header->call != id) [[unlikely]] {
      expect_same_call(options_.communicator, {options_.rank, id}, {peer, message.header->call});
    }
    operands_.push_back(message.data);
    if (task.scaled) scales_.push_back(message.header->scale);
    inbound_.push_back({link, peer});
  });
  return complete;
}

std::optional<link::Loan> Mover::loan_for(const Task& task, const Step& step, const link::Link& link,
                                          int peer, std::span<const std::byte> local) {
  if (local.size() < kSmallestRegionLoan || !step.stable || !task.may_lend || !link.takes_loans()) return {};
  if (options_.lends_regions && links_.regions().any_shareable()) {
    if (const auto loan = links_.regions().loan_for(peer, local)) return loan;
  }
  // The kernel can copy into the receiver's output, but cannot fold.
  const bool is_copied = task.fold == nullptr || step.result == Content::final;
  if (!options_.lends_anything || !is_copied || local.size() < kSmallestKernelLoan) return {};
  return link::Loan{.address = reinterpret_cast<uintptr_t>(local.data())};
}

bool Mover::reserve(const Task& task, const Step& step, std::span<const std::byte> local) {
  outbound_.clear();
  bool complete = true;
  for_each(step.to, [&](int peer) {
    if (peer == options_.rank) return;
    Outbound out{links_.find(peer, lane_), peer};
    if (out.link != nullptr) {
      if (const auto loan = loan_for(task, step, *out.link, peer, local)) {
        out.loan = *loan;
        if (out.link->claim(0) != nullptr) return outbound_.push_back(out);
      } else {
        out.room = out.link->claim_peeked();
        if (out.room == nullptr) out.room = out.link->claim(local.size());
        if (out.room != nullptr) return outbound_.push_back(out);
      }
    }
    if (std::exchange(complete, false)) obstacle_ = peer;
  });
  return complete;
}

std::byte* Mover::reserve_refill(const Refill& refill) {
  if (inbound_.size() != 1) return nullptr;
  const auto [link, peer] = inbound_.front();
  const Step& step = refill.step;
  bool only_to_peer = step.to.count > 0;
  for_each(step.to, [&, peer = peer](int to) { only_to_peer &= to == peer || to == options_.rank; });
  if (!only_to_peer || step.from.count > 0 || step.target || step.source.buffer != Buffer::input)
    return nullptr;
  const std::span data(address(refill.task, step.source), step.count * refill.task.element_bytes);
  return loan_for(refill.task, step, *link, peer, data) ? nullptr : link->claim_peeked();
}

Mover::Outcome Mover::run(const Task& task, const Step& step, const Refill* refill) {
  const size_t bytes = step.count * task.element_bytes;
  std::byte* const target = address(task, step.target);
  const std::span<const std::byte> local(step.target ? target : address(task, step.source), bytes);
  if (!gather(task, step) || !reserve(task, step, local)) return Outcome::blocked;
  if (operands_.empty()) return Outcome::done;

  if (inbound_.size() == 1 && operands_.size() == 1 && operands_[0] == nullptr) {
    obstacle_ = inbound_[0].peer;
    if (!inbound_[0].link->fetch({target, bytes})) return Outcome::blocked;
    operands_[0] = target;
  }

  std::byte* const refill_room = refill != nullptr ? reserve_refill(*refill) : nullptr;
  std::span<const std::byte> refill_data;
  if (refill_room != nullptr) {
    refill_data = {address(refill->task, refill->step.source),
                   refill->step.count * refill->task.element_bytes};
  }

  // What is about to be lent, or read back, should stay in the cache.
  const auto is_loan = [](const Outbound& out) { return out.room == nullptr; };
  const bool streams = task.output_store == Store::streamed && step.target.buffer == Buffer::output &&
                       step.result == Content::final &&
                       std::none_of(outbound_.begin(), outbound_.end(), is_loan);
  const Store store = streams ? Store::streamed : Store::cached;
  if (operands_.size() > 1 ||
      (task.scaled && step.source.buffer == Buffer::input && step.result != Content::raw)) {
    fold(task, step, target, store, refill_room, refill_data);
  } else {
    forward({operands_[0], bytes}, target, store, refill_room, refill_data);
  }

  for (const Inbound& in : inbound_) in.link->consume();
  for (const Outbound& out : outbound_) send(task, step, out, local);
  if (refill_room == nullptr) return Outcome::done;
  send(refill->task, refill->step, {inbound_[0].link, inbound_[0].peer, refill_room}, refill_data);
  return Outcome::done_with_refill;
}

void Mover::fold(const Task& task, const Step& step, std::byte* target, Store store, std::byte* refill_room,
                 std::span<const std::byte> refill_data) {
  // The kernel writes one place, and the others are copied from there.
  const auto first_room =
      std::find_if(outbound_.begin(), outbound_.end(), [](const Outbound& out) { return out.room; });
  const bool into_room = first_room != outbound_.end();
  Fold fold{.sources = operands_,
            .scales = scales_.data(),
            .out = into_room ? first_room->room : target,
            .count = step.count,
            .divisor = step.result == Content::final ? task.divisor : 1,
            .store = into_room ? Store::cached : store};
  if (!into_room && refill_room == nullptr) return task.fold(fold);

  const size_t tile = kTileBytes / task.element_bytes;
  for (; fold.first < step.count; fold.first += tile) {
    fold.count = std::min(tile, step.count - fold.first);
    task.fold(fold);
    const size_t at = fold.first * task.element_bytes;
    const size_t bytes = fold.count * task.element_bytes;
    for (const Outbound& out : outbound_) {
      if (out.room != nullptr) copy_unless_same(out.room + at, fold.out + at, bytes);
    }
    if (target != nullptr) copy_unless_same(target + at, fold.out + at, bytes, store);
    if (at < refill_data.size()) {
      std::memcpy(refill_room + at, &refill_data[at], std::min(bytes, refill_data.size() - at));
    }
  }
  const size_t refilled = step.count * task.element_bytes;
  if (refilled < refill_data.size()) {
    std::memcpy(refill_room + refilled, &refill_data[refilled], refill_data.size() - refilled);
  }
}

void Mover::forward(std::span<const std::byte> data, std::byte* target, Store store, std::byte* refill_room,
                    std::span<const std::byte> refill_data) {
  for (const Outbound& out : outbound_) {
    if (out.room != nullptr) copy_unless_same(out.room, data.data(), data.size());
  }
  const size_t both = std::min(data.size(), refill_data.size());
  if (both > 0) exchange(target, refill_room, refill_data.data(), both, store);
  if (target != nullptr) copy_unless_same(target + both, data.data() + both, data.size() - both, store);
  if (both < refill_data.size())
    std::memcpy(refill_room + both, &refill_data[both], refill_data.size() - both);
}

void Mover::send(const Task& task, const Step& step, const Outbound& out, std::span<const std::byte> local) {
  const link::Header header{id_with(task, out.peer, &schedule::UnevenBlock::send_count),
                            step.result == Content::raw ? task.raw_scale : task.unit_scale};
  if (out.room == nullptr) {
    out.link->lend(header, local, out.loan);
  } else if (out.link->post(header, local.size())) {
    return;
  }
  if (lane_ == link::Lane::collective && !is_unsettled_[out.peer]) {
    unsettled_.push_back(out.peer);
    is_unsettled_[out.peer] = true;
  }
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
