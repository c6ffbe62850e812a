#include "host/operation.h"

#include <algorithm>
#include <cstring>

#include "host/copy.h"
#include "schedule/schedule.h"

namespace weft::host {
namespace {

using schedule::Collective;

// After this many, the other operations of a group get their turn.
constexpr int kStepsInARow = 64;

size_t output_blocks(Collective collective, int ranks) {
  using enum Collective;
  return collective == all_gather || collective == all_to_all || collective == all_to_all_v ||
                 collective == gather
             ? ranks
             : 1;
}

}  // namespace

Operation::Operation(Engine& engine, const Call& call)
    : engine_(&engine),
      call_(&call),
      queue_(&engine.collectives_),
      lane_(schedule::is_point_to_point(call.collective) ? link::Lane::point_to_point
                                                         : link::Lane::collective),
      task_{.input = call.input, .output = call.output} {
  const Engine::Options& options = engine.options_;
  const ElementType& type = kElementTypes[call.type];
  if (call.collective == Collective::barrier) {
    task_.input = &engine.barrier_bytes_.front();
    task_.output = &engine.barrier_bytes_.back();
  }
  bool is_empty = false;
  if (is_point_to_point()) {
    Engine::Pair& pair = engine.pairs_[call.root];
    queue_ = call.collective == Collective::send ? &pair.sends : &pair.receives;
    shape_ = schedule::transfer_shape(options.fabric, call.collective, call.bytes());
    is_empty = call.root == options.rank;
  } else if (call.collective == Collective::all_to_all_v) {
    size_t largest = 0;
    for (const auto& block : call.uneven) largest = std::max({largest, block.send_count, block.recv_count});
    shape_ = schedule::transfer_shape(options.fabric, call.collective, largest);
    shape_.uneven = task_.uneven = call.uneven.data();
  } else if (call.count == 0) {
    shape_.collective = call.collective;
    is_empty = true;
  } else if (schedule::reduces(call.collective)) {
    shape_ = engine.choose({call.collective, call.count, type.bytes, type.narrow_float});
    prepare_reduction(call);
  } else {
    shape_ = engine.choose({call.collective, call.bytes()});
  }
  shape_.root = call.root;
  shape_.in_place = call.input == call.output;
  task_.id = identify(call, shape_.algorithm);
  if (is_empty) return;

  // NCCL has no in-place all-to-all, but its benchmark runs one; with copies it comes out right.
  task_.may_lend = !(shape_.in_place && call.collective == Collective::all_to_all);
  if (shape_.count * task_.element_bytes * output_blocks(call.collective, options.ranks) >=
      options.streaming_bytes) {
    task_.output_store = Store::streamed;
  }
  extent_ = schedule::extent(shape_, options.rank);
  step_ = schedule::step(shape_, options.rank, at_);
}

void Operation::prepare_reduction(const Call& call) {
  task_.element_bytes = kElementTypes[call.type].bytes;
  const auto ranks = static_cast<uint32_t>(shape_.ranks);
  if (call.op == Operator::premultiplied_sum) {
    task_.scaled = true;
    task_.raw_scale = call.scale;
  } else if (call.op == Operator::average) {
    // A partial sum that travels in a narrow float could overflow, so its inputs are scaled first.
    task_.scaled = kElementTypes[call.type].narrow_float && !schedule::folds_at_once(shape_);
    if (task_.scaled) task_.raw_scale = reciprocal_scalar(call.type, ranks);
    if (!task_.scaled) task_.divisor = ranks;
  }
  if (task_.scaled) task_.unit_scale = reciprocal_scalar(call.type, 1);
  const Combine plain = call.op == Operator::average ? Combine::sum : static_cast<Combine>(call.op);
  task_.fold = fold_kernel(call.type, task_.scaled ? Combine::scaled_sum : plain);
}

void Operation::issue() {
  sequence_ = queue_->issued.load(std::memory_order_relaxed);
  task_.id.sequence = static_cast<uint32_t>(sequence_);
  if (!is_point_to_point()) engine_->history_.record(sequence_, task_.id);
  queue_->issued.store(sequence_ + 1, std::memory_order_release);
}

bool Operation::try_partner(Operation& other) {
  if (!other.wants_partner() || other.engine_ != engine_ || other.shape_.root != shape_.root ||
      other.shape_.collective == shape_.collective) {
    return false;
  }
  partner_ = &other;
  other.partner_ = this;
  return true;
}

bool Operation::advance(bool patient) noexcept {
  try {
    engine_->failure_.check();
    if (state_ == State::queued) {
      if (queue_->completed.load(std::memory_order_acquire) != sequence_) return false;
      state_ = State::running;
      if (call_->late_scale != nullptr) task_.raw_scale = scalar_from_element(call_->type, call_->late_scale);
    }
    int steps = 0;
    while (has_steps() && steps < kStepsInARow && !holds_back(patient) && try_step()) ++steps;
    if (!settle() || has_steps()) return steps > 0;
    complete();
  } catch (const std::exception&) {
    give_up(current_error());
  }
  return true;
}

// A send that ran ahead would fill the link, and leave no message for the receive's slots to carry back.
bool Operation::holds_back(bool patient) {
  if (partner_ == nullptr || shape_.collective != Collective::send) return false;
  if (partner_->state_ > State::running || !partner_->has_steps() || at_.round <= partner_->at_.round)
    return false;
  obstacle_ = shape_.root;
  return paced_ = paced_ && patient;
}

bool Operation::try_step() {
  // What could refill the slot of a step that only receives: the partner's next step, or else our own.
  Operation* follower = nullptr;
  schedule::Step following;
  if (extent_.rounds > 1 && step_.from.count > 0 && step_.to.count == 0) {
    if (partner_ != nullptr) {
      partner_->paced_ = true;
      if (partner_->state_ == State::running && partner_->has_steps())
        following = (follower = partner_)->step_;
    } else if (const schedule::Index next = schedule::after(at_, extent_); next.round < extent_.rounds) {
      following = schedule::step(shape_, engine_->options_.rank, next);
      follower = this;
    }
  }
  const Refill refill{follower != nullptr ? follower->task_ : task_, following};
  const Mover::Outcome outcome = mover().run(task_, step_, follower != nullptr ? &refill : nullptr);
  if (outcome == Mover::Outcome::blocked) {
    obstacle_ = mover().obstacle();
    return false;
  }
  next_step();
  if (outcome == Mover::Outcome::done_with_refill) follower->next_step();
  return true;
}

void Operation::next_step() {
  at_ = schedule::after(at_, extent_);
  if (has_steps()) step_ = schedule::step(shape_, engine_->options_.rank, at_);
}

template <typename Visit>
void Operation::for_each_unsettled(Visit visit) {
  if (!is_point_to_point()) {
    for (const int peer : mover().unsettled()) visit(peer, *engine_->links_.find(peer, lane_));
  } else if (shape_.collective == Collective::send && at_.round > 0) {
    visit(shape_.root, *engine_->links_.find(shape_.root, lane_));
  }
}

bool Operation::settle() {
  bool settled = true;
  if (!is_point_to_point()) {
    settled = mover().unsettled().empty() || mover().settle();
    if (!settled && !has_steps()) obstacle_ = mover().unsettled().front();
  } else {
    for_each_unsettled([&](int /*peer*/, link::Link& link) { settled = link.settle(); });
    obstacle_ = shape_.root;
  }
  return settled;
}

void Operation::complete() {
  if (is_point_to_point() && shape_.root == engine_->options_.rank && shape_.count > 0) {
    std::memmove(task_.output, task_.input, shape_.count);
  }
  if (task_.output_store == Store::streamed) finish_streaming();
  state_ = State::completed;
  queue_->completed.store(sequence_ + 1, std::memory_order_release);
}

void Operation::give_up(const Error& error) noexcept {
  engine_->links_.fail_all(error);
  if (state_ == State::running) for_each_unsettled([](int /*peer*/, link::Link& link) { link.abandon(); });
  finish_streaming();
  state_ = State::failed;
}

Waiter::Wake Operation::prepare_to_sleep(Clock::duration waited) noexcept {
  using Wake = Waiter::Wake;
  if (state_ == State::queued) return Wake::polled;
  try {
    const Engine::Options& options = engine_->options_;
    if (options.timeout.count() > 0 && waited > options.timeout) {
      fail(ncclTimeout, "rank {} of communicator {} waited {} s (WEFT_TIMEOUT) for {} in call {}, {}",
           options.rank, options.communicator, options.timeout.count(), engine_->links_.describe(obstacle_),
           sequence_, is_point_to_point() ? schedule::name(shape_.collective) : describe(task_.id));
    }
    link::Link* blocking = engine_->links_.find(obstacle_, lane_);
    Wake wake = blocking != nullptr ? blocking->ask_to_be_woken() : Wake::rung;
    for_each_unsettled(
        [&](int /*peer*/, link::Link& link) { wake = std::max(wake, link.ask_to_be_woken()); });
    return wake;
  } catch (const std::exception&) {
    give_up(current_error());
    return Wake::just_asked;
  }
}

}  // namespace weft::host
