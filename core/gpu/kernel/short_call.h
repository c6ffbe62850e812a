// A small AllReduce that has its block to itself. Working out a step takes one thread longer than moving
// such a message does, so this knows the two steps of schedule::one_shot beforehand. It sends what the
// general path would, and leaves the call to that whenever a peer is late or anything is amiss.
#pragma once

#include "gpu/kernel/move.h"
#include "gpu/kernel/port.h"

namespace weft::gpu::kernel {

class ShortCall {
 public:
  enum class Stage : uint8_t { untouched, sent, done };
  struct End {
    Stage stage;
    uint32_t sequence;
  };
  static constexpr schedule::Index kFoldStep{.round = 0, .phase = 1};

  // For all threads, which come to the same end.
  static WEFT_DEVICE End attempt(const Launch& launch, Move& move) {
    if (launch.channels != 1 || launch.teams != launch.strands || block_index() >= kInlineWorks) return {};
    const Work& work = launch.works[block_index()];
    if (!is_short(work)) return {};
    const ShortCall call(work);
    if (!call.send(move)) return {};
    return {call.receive(move) ? Stage::done : Stage::sent, call.header_.call.sequence};
  }

 private:
  // Some tens of microseconds, beside which the general path's delay is small.
  static constexpr int kPolls = 128;

  static WEFT_DEVICE bool is_short(const Work& work) {
    const schedule::Shape& shape = work.shape;
    return shape.collective == schedule::Collective::all_reduce &&
           shape.algorithm == schedule::Algorithm::one_shot && shape.ranks > 1 &&
           shape.ranks <= static_cast<int>(kThreads) && shape.count > 0 && shape.count <= shape.slice &&
           shape.count * element_bytes_of(work.type) <= kFlaggedBytes && work.next == 0 &&
           work.combine != Combine::scaled_sum && work.stamps == nullptr && work.bias == nullptr;
  }

  // The first threads move the data, and the last ones each attend to a rank.
  WEFT_DEVICE explicit ShortCall(const Work& work)
      : work_(work),
        rank_(*work.rank),
        own_(rank_.rank),
        peer_(static_cast<int>(kThreads - 1 - thread_index())),
        header_{.call = {rank_.collectives[0], work.arguments, work.bytes},
                .scale = work.scale,
                .bytes = static_cast<uint32_t>(work.shape.count) * element_bytes_of(work.type),
                .carriage = Carriage::flagged},
        port_(rank_.links[link()], rank_.counters[link() * rank_.channels], 0, 0) {}

  WEFT_DEVICE bool attends() const { return peer_ < work_.shape.ranks && peer_ != own_; }
  WEFT_DEVICE int link() const { return link_index(0, attends() ? peer_ : own_); }
  WEFT_DEVICE Location input() const { return {const_cast<std::byte*>(work_.input), 0, Carriage::slot}; }

  WEFT_DEVICE bool send(Move& move) const {
    bool is_ready = true;
    if (attends()) {
      is_ready = port_.carriage_for(true, 0) == Carriage::flagged && port_.has_room(Carriage::flagged);
      move.results[peer_] = port_.room(Carriage::flagged);
    } else if (peer_ == own_) {
      is_ready = !has_failed(rank_);
      move.results[own_] = {};
      move.result_count = work_.shape.ranks;
    }
    GeneralAccess access(&rank_, header_.bytes);
    const uint32_t first = thread_index() * kPackBytes;
    Pack packs[1];
    if (first < header_.bytes) access.load(input(), first, packs);
    if (any_in_block(!is_ready)) return false;
    if (attends()) port_.post(header_);
    if (peer_ == own_) {
      rank_.collectives[0] = header_.call.sequence + 1;
      store_relaxed(&rank_.status->collectives.begun, header_.call.sequence + 1);
    }
    WEFT_KEEP_LOOP
    for (uint32_t at = first; at < header_.bytes; at += GeneralAccess::kTileBytes) {
      if (at != first) access.load(input(), at, packs);
      store_results(move, access, at, packs);
    }
    barrier();
    return true;
  }

  WEFT_DEVICE bool receive(Move& move) const {
    const bool is_missing = attends() && !find_message(move);
    if (peer_ == own_) prepare_fold(move);
    if (any_in_block(is_missing)) return false;
    const bool moved = move_packs(move, &rank_, 0);
    if (!moved) raise_fault(rank_, Fault::aborted, 0, header_.call);
    if (any_in_block(!moved)) return false;
    if (attends()) port_.consume(Carriage::flagged);
    if (peer_ == own_) store_relaxed(&rank_.status->collectives.completed, header_.call.sequence + 1);
    return true;
  }

  WEFT_DEVICE bool find_message(Move& move) const {
    Header header;
    WEFT_KEEP_LOOP
    for (int polls = 0; !port_.peek(header); ++polls) {
      if (polls == kPolls) return false;
      pause();
    }
    if (header.carriage != Carriage::flagged) return false;
    move.operands[peer_] = port_.payload(header);
    return is_expected(header, header_.call, work_.significant, header_.bytes);
  }

  WEFT_DEVICE void prepare_fold(Move& move) const {
    move.bytes = header_.bytes;
    move.operand_count = work_.shape.ranks;
    move.operands[own_] = input();
    move.result_count = 1;
    move.results[0] = {work_.output, 0, Carriage::slot};
    move.folds = true;
    move.type = work_.type;
    move.combine = work_.combine;
    move.divisor = work_.divisor;
  }

  const Work& work_;
  Rank& rank_;
  int own_;
  int peer_;
  Header header_;
  Port port_;
};

}  // namespace weft::gpu::kernel
