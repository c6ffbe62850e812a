#include "host/plan.h"

#include <algorithm>

#include "base/log.h"
#include "host/call_check.h"
#include "host/windows.h"
#include "schedule/schedule.h"

namespace weft::host {
namespace {

size_t output_bytes(const Call& call, int ranks) {
  using enum schedule::Collective;
  size_t bytes = call.bytes();
  if (call.collective == all_gather || call.collective == all_to_all || call.collective == gather)
    bytes *= ranks;
  for (const schedule::UnevenBlock& block : call.uneven) bytes += block.recv_count;
  return bytes;
}

// Reading a slot and refilling it in one pass is as quick as reading in place, so a loan gains only at the
// ends of a call, and, by measurement, where each peer gets a block of its own.
bool lends_in_exchange(schedule::Collective collective, schedule::Extent extent) {
  using enum schedule::Collective;
  return collective == reduce_scatter || collective == all_to_all ||
         (collective != all_reduce && extent.rounds <= 2);
}

void prepare_reduction(const Call& call, const schedule::Shape& shape, Task& task) {
  const ElementType& type = kElementTypes[call.type];
  const auto ranks = static_cast<uint32_t>(shape.ranks);
  task.element_bytes = type.bytes;
  task.scaled = call.op == Operator::premultiplied_sum;
  if (call.op == Operator::average && type.narrow_float && !schedule::folds_at_once(shape)) {
    // A partial sum that travels in a narrow float could overflow, so the inputs are scaled first.
    task.scaled = true;
    task.raw_scale = reciprocal_scalar(call.type, ranks);
  } else if (call.op == Operator::average) {
    task.divisor = ranks;
  }
  task.unit_scale = reciprocal_scalar(call.type, 1);
  const Combine plain = call.op == Operator::average ? Combine::sum : static_cast<Combine>(call.op);
  task.combine = task.scaled ? Combine::scaled_sum : plain;
  task.fold = fold_kernel(call.type, task.combine);
}

// Only by buffers that every rank uses, so that all get the same answer.
bool is_in(const Windows& windows, const Call& call, int ranks) {
  using enum schedule::Collective;
  const size_t input_bytes = call.bytes() * (call.collective == reduce_scatter ? ranks : 1);
  return (call.collective == broadcast || windows.hold(call.input, input_bytes)) &&
         (call.collective == reduce || windows.hold(call.output, output_bytes(call, ranks)));
}

}  // namespace

Plan Planner::plan_transfer(const Call& call) const {
  const size_t bytes = call.bytes();
  const schedule::Shape shape{.collective = call.collective,
                              .ranks = fabric_.ranks,
                              .root = call.root,
                              .count = bytes,
                              .slice = fabric_.message_bytes};
  const schedule::Extent extent =
      call.root == rank_ ? schedule::Extent() : schedule::one_shot::extent(shape, rank_);
  return {shape,
          extent,
          schedule::one_shot::transfer(shape, {}),
          {.id = identify(call, shape.algorithm),
           .output_store = bytes >= streaming_bytes_ ? Store::streamed : Store::cached,
           .is_one_round = extent.rounds == 1,
           .lends_in_exchange = lends_in_exchange(call.collective, extent)}};
}

schedule::Demand demand_of(const Call& call) {
  const ElementType& type = kElementTypes[call.type];
  schedule::Demand demand = schedule::reduces(call.collective)
                                ? schedule::Demand{call.collective, call.count, type.bytes, type.narrow_float}
                                : schedule::Demand{call.collective, call.bytes()};
  if (call.extras != nullptr) demand.selection = call.extras->selection;
  return demand;
}

void Planner::steer(schedule::Parameter parameter, std::string_view text) {
  chooser_.steer(parameter, text);
  last_ = {};
}

void Planner::reconsider(const Call& call, const Key& key, Remembered& last) {
  schedule::Demand demand = demand_of(call);
  demand.in_windows =
      chooser_.asks_tuner(demand) && windows_ != nullptr && is_in(*windows_, call, fabric_.ranks);
  const bool is_uneven = call.collective == schedule::Collective::all_to_all_v;
  schedule::Shape shape = shape_of(call, demand);
  if (key.has_extras && fabric_.is_gpu() && call.count > 0) {
    shape.channels = std::min(
        {std::max<int>(shape.channels, call.extras->least_blocks), call.extras->most_blocks, fabric_.blocks});
  }
  shape.root = call.root;
  shape.in_place = key.in_place;
  if (last.key == key && !is_uneven && shape == last.plan.shape) return;
  log::info(NCCL_TUNING, "{}: {} Bytes -> Algo {} proto {} channels {}", name(call.collective), call.bytes(),
            name(shape.algorithm), name(shape.protocol), shape.channels);
  last = {key, is_uneven || key.has_extras || chooser_.asks_tuner(demand), plan_collective(call, shape)};
}

schedule::Shape Planner::shape_of(const Call& call, const schedule::Demand& demand) {
  if (call.collective == schedule::Collective::all_to_all_v) {
    size_t largest = 0;
    for (const auto& block : call.uneven) largest = std::max({largest, block.send_count, block.recv_count});
    return {.collective = call.collective,
            .ranks = fabric_.ranks,
            .count = largest,
            .slice = fabric_.message_bytes,
            .uneven = call.uneven.data()};
  }
  return call.count > 0 ? chooser_.choose(demand)
                        : schedule::Shape{.collective = call.collective, .ranks = fabric_.ranks};
}

Plan Planner::plan_collective(const Call& call, const schedule::Shape& shape) const {
  Plan plan{shape};
  if (call.count > 0 || !call.uneven.empty()) {
    plan.extent = schedule::extent(plan.shape, rank_);
    plan.step = schedule::step(plan.shape, rank_, {});
  }
  plan.task.id = identify(call, shape);
  plan.task.is_one_round = plan.extent.rounds == 1;
  plan.task.uneven = plan.shape.uneven;
  // NCCL has no in-place all-to-all, but its benchmark runs one; with copies it comes out right.
  plan.task.may_lend = shape.protocol == schedule::Protocol::simple &&
                       !(shape.in_place && call.collective == schedule::Collective::all_to_all);
  plan.task.lends_in_exchange = lends_in_exchange(call.collective, plan.extent);
  if (output_bytes(call, fabric_.ranks) >= streaming_bytes_) plan.task.output_store = Store::streamed;
  if (schedule::reduces(call.collective)) prepare_reduction(call, plan.shape, plan.task);
  return plan;
}

}  // namespace weft::host
