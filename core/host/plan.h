#pragma once

#include "host/call.h"
#include "host/chooser.h"
#include "host/kernels/fold.h"
#include "link/link.h"
#include "schedule/cost_model.h"

namespace weft::host {

class Windows;

// What all the steps of one call share.
struct Task {
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
  link::CallId id;
  const schedule::UnevenBlock* uneven = nullptr;

  const std::byte* upcoming = nullptr;  // The slice of input that the next round begins with, if a whole one.
  FoldKernel fold = nullptr;            // Null if the call reduces nothing.
  Scalar raw_scale{};                   // The factor for this rank's input.
  Scalar unit_scale{};
  uint32_t divisor = 1;
  uint8_t element_bytes = 1;
  Combine combine = Combine::sum;
  Store output_store = Store::cached;
  bool scaled = false;
  bool is_one_round = false;
  bool may_lend = true;
  bool compared = true;           // With the peers' calls, in full.
  bool lends_in_exchange = true;  // Also where slots go back and forth.

  // What that peer's messages must say.
  link::CallId id_from(int peer) const {
    return {id.sequence, id.arguments, uneven != nullptr ? uneven[peer].recv_count : id.bytes};
  }
};

// How a rank runs a call. Its task lacks the buffers, the sequence number and the caller's scalar.
struct Plan {
  schedule::Shape shape;
  schedule::Extent extent;  // No rounds if there is nothing to send or receive.
  schedule::Step step;      // The first.
  Task task;
};

// What matters to the choice of its schedule.
schedule::Demand demand_of(const Call& call);

// How a bias is folded into the result of such a task.
inline Combine bias_combine(const Task& task) { return task.scaled ? Combine::sum : task.combine; }

class Planner {
 public:
  // An output of `streaming_bytes` would not stay in the cache anyway.
  Planner(const schedule::Fabric& fabric, int rank, size_t streaming_bytes)
      : fabric_(fabric), rank_(rank), streaming_bytes_(streaming_bytes), chooser_(fabric) {}

  Chooser& chooser() { return chooser_; }

  // The tuner is told of calls on their buffers.
  void consider(const Windows& windows) { windows_ = &windows; }

  // Takes effect from the next plan.
  void steer(schedule::Parameter parameter, std::string_view text);

  // Throws if the steering or the tuner leaves the call no schedule.
  Plan plan(const Call& call) {
    if (schedule::is_point_to_point(call.collective)) return plan_transfer(call);
    // Programs repeat their calls, so each collective keeps its last plan.
    Remembered& last = last_[static_cast<size_t>(call.collective)];
    const Key key{
        call.count, call.root, call.type, call.op, call.input == call.output, call.extras != nullptr};
    if (last.key != key || last.may_change) [[unlikely]] {
      reconsider(call, key, last);
    }
    return last.plan;
  }

 private:
  struct Key {
    size_t count;
    int root;
    ncclDataType_t type;
    Operator op;
    bool in_place;
    bool has_extras;

    bool operator==(const Key&) const = default;
  };
  struct Remembered {
    Key key{.root = -1};
    bool may_change = false;  // Even for the same key.
    Plan plan;
  };

  Plan plan_transfer(const Call& call) const;
  void reconsider(const Call& call, const Key& key, Remembered& last);
  schedule::Shape shape_of(const Call& call, const schedule::Demand& demand);
  Plan plan_collective(const Call& call, const schedule::Shape& shape) const;

  const schedule::Fabric& fabric_;
  int rank_;
  size_t streaming_bytes_;
  std::array<Remembered, static_cast<size_t>(schedule::Collective::send)> last_;
  Chooser chooser_;
  const Windows* windows_ = nullptr;
};

}  // namespace weft::host
