// Each machine acts as one rank of a flat schedule, so data crosses the network once for a machine and not
// once for each of its ranks. Every message of that schedule is cut into one shard for each rail.
//
// A rail's rank has the machine's shard in its scratch. Before a step of the flat schedule reads the input,
// the machine takes the shards in, and after a step has written the result, it gives them out. A shard that
// all its ranks have a part in makes a tour of them. One that belongs to a single rank is handed over
// directly.
//
// A step has at most one sender and one receiver, so ranks may be numbered in any way.
#pragma once

#include "schedule/hierarchy.h"
#include "schedule/log_step.h"
#include "schedule/ring.h"
#include "schedule/tree.h"

namespace weft::schedule::hierarchical {

inline constexpr std::array kWaysAcross{Algorithm::ring, Algorithm::tree, Algorithm::log_step};

constexpr bool serves(const Shape& shape) {
  if (shape.hierarchy == nullptr) return false;
  if (has_blocks(shape.collective)) return shape.across == Algorithm::ring;
  if (is_one_way(shape.collective)) return shape.across != Algorithm::log_step;
  return shape.collective == Collective::all_reduce || shape.collective == Collective::barrier;
}

// The flat schedule. Where each rank has a block, a shard is a piece of one block.
constexpr Shape among_machines(const Shape& shape) {
  const Hierarchy& hierarchy = *shape.hierarchy;
  return {.collective = shape.collective,
          .algorithm = shape.across,
          .ranks = hierarchy.machines,
          .root = hierarchy.seats[shape.root].machine,
          .count = shape.count,
          .slice = shape.slice * (has_blocks(shape.collective) ? 1 : hierarchy.rails),
          .grain = shape.grain};
}

// A machine may have more blocks than there are rails, and then each flat round is run several times.
constexpr int passes(const Shape& shape) {
  return has_blocks(shape.collective) ? (shape.hierarchy->largest - 1) / shape.hierarchy->rails + 1 : 1;
}

// That a flat round moves.
constexpr int pieces_in_round(const Shape& shape) {
  return shape.across == Algorithm::ring && !is_one_way(shape.collective) ? shape.hierarchy->machines : 1;
}

constexpr Extent flat_extent(const Shape& flat, int machine) {
  if (flat.algorithm == Algorithm::ring) return ring::extent(flat, machine);
  return flat.algorithm == Algorithm::tree ? tree::extent(flat, machine) : log_step::extent(flat, machine);
}

constexpr Step flat_step(const Shape& flat, int machine, Index at) {
  if (flat.algorithm == Algorithm::ring) return ring::step(flat, machine, at);
  return flat.algorithm == Algorithm::tree ? tree::step(flat, machine, at)
                                           : log_step::all_reduce(flat, machine, at);
}

constexpr bool all_contribute(const Shape& shape) { return reduces(shape.collective); }
constexpr bool all_receive(const Shape& shape) {
  return shape.collective != Collective::reduce && shape.collective != Collective::reduce_scatter;
}

enum class Stage : uint8_t { take_in, cross, give_out };

struct Moment {
  int flat_phase;
  Stage stage;
  int turn;  // Within the stage.
};

// How the phases of a flat round unfold into those of one rank.
struct Timetable {
  int flat_phases;
  int reading;  // So many flat phases at the start read the input,
  int writing;  // and so many at the end write the result.
  int turns_in;
  int turns_across;
  int turns_out;

  constexpr int phases() const {
    return reading * turns_in + flat_phases * turns_across + writing * turns_out;
  }

  constexpr Moment moment(int phase) const {
    if (const int turns = turns_in + turns_across; phase < reading * turns) {
      const int turn = phase % turns;
      return turn < turns_in ? Moment{phase / turns, Stage::take_in, turn}
                             : Moment{phase / turns, Stage::cross, turn - turns_in};
    }
    phase -= reading * turns_in;
    const int before = flat_phases - writing;
    if (phase < before * turns_across) return {phase / turns_across, Stage::cross, phase % turns_across};
    phase -= before * turns_across;
    const int turns = turns_across + turns_out;
    const int turn = phase % turns;
    return turn < turns_across ? Moment{before + phase / turns, Stage::cross, turn}
                               : Moment{before + phase / turns, Stage::give_out, turn - turns_across};
  }
};

constexpr Timetable timetable(const Shape& shape, const Seat& seat, int flat_phases) {
  const Hierarchy& hierarchy = *shape.hierarchy;
  const int tour = seat.sockets * seat.places;
  return {.flat_phases = flat_phases,
          .reading = all_contribute(shape) ? pieces_in_round(shape) : 1,
          .writing = all_receive(shape) ? pieces_in_round(shape) : 1,
          .turns_in = all_contribute(shape) ? tour : hierarchy.rails,
          .turns_across = shape.across == Algorithm::tree ? 3 : 1,
          .turns_out = all_receive(shape) ? tour : hierarchy.rails};
}

inline constexpr int kNobody = -1;

// One rail's part of a flat step.
struct Shard {
  size_t count = 0;
  size_t in = 0;  // Its offsets in a rank's input and output.
  size_t out = 0;
  int holder = kNobody;  // The rank of this machine that alone has it, or alone wants it.
};

constexpr Shard shard_of(const Shape& shape, const Seat& seat, const Step& flat, int pass, int rail) {
  const Hierarchy& hierarchy = *shape.hierarchy;
  if (rail >= hierarchy.rails || flat.count == 0) return {};
  if (!has_blocks(shape.collective)) {
    const Range part = share(flat.count, shape.grain, hierarchy.rails, rail);
    const size_t offset = (flat.source ? flat.source.offset : flat.target.offset) + part.offset;
    return {part.count, offset, offset, is_one_way(shape.collective) ? shape.root : kNobody};
  }
  const bool gathers = shape.collective == Collective::all_gather;
  const size_t among_blocks = gathers ? flat.target.offset : flat.source.offset;
  const auto machine = static_cast<int>(among_blocks / shape.count);
  const int member = pass * hierarchy.rails + rail;
  if (member >= hierarchy.size(machine)) return {};
  const int owner = hierarchy.rank(machine, member);
  const size_t in_block = among_blocks - machine * shape.count;
  const size_t in_all = owner * shape.count + in_block;
  return {flat.count, gathers ? in_block : in_all, gathers ? in_all : in_block,
          machine == seat.machine ? owner : kNobody};
}

// A rank's turn in the tours, which all shards make side by side. On its way in, a shard goes once around
// each socket, and ends at its rail's rank. So it passes from one socket to another no more often than it
// must.
struct Stop {
  int rail;
  int before;  // The ranks at the neighbouring stops.
  int after;
};

constexpr Stop stop(const Seat& seat, int turn) {
  const int lap = turn / seat.places;
  const int in_lap = turn % seat.places;
  return {.rail = wrap(seat.place - 1 - in_lap, seat.places) * seat.sockets +
                  wrap(seat.socket - 1 - lap, seat.sockets),
          .before = in_lap > 0 ? seat.previous
                    : lap > 0  ? seat.upstream
                               : kNobody,
          .after = in_lap < seat.places - 1 ? seat.next
                   : lap < seat.sockets - 1 ? seat.downstream
                                            : kNobody};
}

constexpr Peers if_any(int rank) { return rank == kNobody ? Peers{} : only(rank); }

constexpr Step collect(const Shard& shard, Stop at) {
  const bool is_raw = at.before == kNobody && at.after != kNobody;
  return {.count = shard.count,
          .from = if_any(at.before),
          .source = input(shard.in),
          .target = at.after == kNobody ? scratch(0) : Place{},
          .to = if_any(at.after),
          .result = is_raw ? Content::raw : Content::partial,
          .stable = is_raw};
}

// The tour backwards. The rank that the data came from is not sent it again.
constexpr Step spread(const Shard& shard, Stop at, int rank) {
  const bool has_it = rank == shard.holder;
  return {.count = shard.count,
          .from = has_it ? Peers{} : if_any(at.after),
          .source = has_it                ? input(shard.in)
                    : at.after == kNobody ? scratch(0)
                                          : Place{},
          .target = output(shard.out),
          .to = at.before == shard.holder ? Peers{} : if_any(at.before),
          .result = Content::final,
          .stable = true};
}

constexpr Step hand_over(size_t count, int rank, int giver, Place source, int taker, Place target) {
  if (rank != giver && rank != taker) return {};
  const bool lends = rank != taker && source.buffer == Buffer::input;
  return {.count = count,
          .from = rank == giver ? Peers{} : only(giver),
          .source = rank == giver ? source : Place{},
          .target = rank == taker ? target : Place{},
          .to = rank == taker ? Peers{} : only(taker),
          .result = lends ? Content::raw : Content::final,
          .stable = lends};
}

// The flat step, on a rail. A tree's second child has turn 0 to be heard, and turn 2 to be told.
constexpr Step cross(const Shape& shape, const Seat& seat, const Step& flat, size_t count, int turn) {
  const Hierarchy& hierarchy = *shape.hierarchy;
  const auto on_rail = [&](Peers machines, int i) {
    return i < machines.count
               ? only(hierarchy.rank(wrap(machines.first + i, hierarchy.machines), seat.member))
               : Peers{};
  };
  Step step{.count = count,
            .source = scratch(0),
            .result = flat.result == Content::raw ? Content::partial : flat.result};
  if (shape.across != Algorithm::tree || turn == 1) {
    step.from = on_rail(flat.from, 0);
    step.source = flat.source ? scratch(0) : Place{};
    step.target = flat.target ? scratch(0) : Place{};
    step.to = on_rail(flat.to, 0);
  } else if (turn == 0) {
    step.from = on_rail(flat.from, 1);
    step.target = scratch(0);
    step.result = Content::partial;
  } else {
    step.to = on_rail(flat.to, 1);
  }
  return step.from.count + step.to.count > 0 ? step : Step{};
}

WEFT_APART_ON_HOST constexpr Extent extent(const Shape& shape, int rank) {
  const Seat& seat = shape.hierarchy->seats[rank];
  const Extent flat = flat_extent(among_machines(shape), seat.machine);
  return {flat.rounds * passes(shape), timetable(shape, seat, flat.phases).phases()};
}

WEFT_APART_ON_HOST constexpr Step step(const Shape& shape, int rank, Index at) {
  const Seat& seat = shape.hierarchy->seats[rank];
  const Shape machines = among_machines(shape);
  const Timetable table = timetable(shape, seat, flat_extent(machines, seat.machine).phases);
  const auto [flat_phase, stage, turn] = table.moment(at.phase);
  const bool is_in = stage == Stage::take_in;
  // The first phase of a log-step round may be idle, but the last is about the same piece.
  const bool looks_ahead = is_in && shape.across == Algorithm::log_step;
  const size_t round = at.round / passes(shape);
  const Step flat =
      flat_step(machines, seat.machine, {round, looks_ahead ? table.flat_phases - 1 : flat_phase});
  if (is_in ? !flat.source && !looks_ahead : stage == Stage::give_out && !flat.target) return {};

  const bool tours = is_in ? all_contribute(shape) : stage == Stage::give_out && all_receive(shape);
  const Stop here = tours ? stop(seat, is_in ? turn : table.turns_out - 1 - turn) : Stop{};
  const int rail = tours ? here.rail : stage == Stage::cross ? seat.member : turn;
  const Shard shard = shard_of(shape, seat, flat, static_cast<int>(at.round - round * passes(shape)), rail);
  if (shard.count == 0) return {};
  if (stage == Stage::cross) return cross(shape, seat, flat, shard.count, turn);
  if (tours) return is_in ? collect(shard, here) : spread(shard, here, rank);
  const int on_rail = shape.hierarchy->rank(seat.machine, rail);
  return is_in ? hand_over(shard.count, rank, shard.holder, input(shard.in), on_rail, scratch(0))
               : hand_over(shard.count, rank, on_rail, scratch(0), shard.holder, output(shard.out));
}

}  // namespace weft::schedule::hierarchical
