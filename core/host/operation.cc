#include "host/operation.h"

#include <algorithm>
#include <cstring>

#include "host/copy.h"
#include "schedule/schedule.h"

namespace weft::host {
namespace {

[[gnu::noinline]] void fold_bias(const Call& call, const Task& task) {
  if (call.extras->bias == nullptr || call.count == 0) return;
  const std::array<const std::byte*, 2> sources{call.output, call.extras->bias};
  fold_kernel(call.type, bias_combine(task))({.sources = sources, .out = call.output, .count = call.count});
}

// After this many, the other operations of a group get their turn.
constexpr int kStepsInARow = 64;

}  // namespace

Operation::Operation(Engine& engine, const Call& call)
    : plan_(engine.planner_.plan(call)), engine_(&engine), call_(&call), queue_(&engine.collectives_) {
  const bool is_barrier = call.collective == schedule::Collective::barrier;
  plan_.task.input = is_barrier ? &engine.barrier_bytes_.front() : call.input;
  plan_.task.output = is_barrier ? &engine.barrier_bytes_.back() : call.output;
  if (schedule::is_point_to_point(call.collective)) {
    lane_ = link::Lane::point_to_point;
    queue_ = is_send() ? &engine.pairs_[call.root].sends : &engine.pairs_[call.root].receives;
  }
}

void Operation::report_to(CallTrace& trace) {
  trace_ = &trace;
  trace.queue(*call_, plan_);
}

void Operation::issue() {
  sequence_ = queue_->issued.load(std::memory_order_relaxed);
  plan_.task.id.sequence = static_cast<uint32_t>(sequence_);
  state_ = State::queued;
  queue_->issued.store(sequence_ + 1, std::memory_order_release);
}

bool Operation::try_partner(Operation& other) {
  if (!other.wants_partner() || other.engine_ != engine_ || other.call_->root != call_->root ||
      other.is_send() == is_send()) {
    return false;
  }
  partner_ = &other;
  other.partner_ = this;
  return true;
}

inline bool Operation::start() {
  if (queue_->completed.load(std::memory_order_acquire) != sequence_) return false;
  state_ = State::running;
  queue_->show(plan_.task.id);
  queue_->begun.store(sequence_ + 1, std::memory_order_release);
  if (!is_point_to_point()) {
    plan_.task.compared = engine_->check_.is_due(plan_.task.id);
    engine_->history_.record(sequence_, plan_.task.id, plan_.task.compared);
  }
  if (call_->op == Operator::premultiplied_sum) {
    plan_.task.raw_scale =
        call_->late_scale != nullptr ? scalar_from_element(call_->type, call_->late_scale) : call_->scale;
  }
  return true;
}

// A send that ran ahead would fill the link, and leave no message for the receive's slots to carry back.
inline bool Operation::holds_back(bool patient) {
  if (partner_ == nullptr || !is_send()) return false;
  if (partner_->has_ended() || !partner_->has_steps() || at_.round <= partner_->at_.round) return false;
  return paced_ = paced_ && patient;
}

void Operation::look_a_round_ahead() {
  const schedule::Step next = schedule::step(plan_.shape, engine_->options_.rank, {at_.round + 1, 0});
  const bool is_whole = next.source.buffer == schedule::Buffer::input && next.count == plan_.shape.slice;
  plan_.task.upcoming = is_whole ? plan_.task.input + next.source.offset * plan_.task.element_bytes : nullptr;
}

inline void Operation::next_step() {
  at_ = schedule::after(at_, plan_.extent);
  if (at_.phase == 0 && at_.round + 1 < plan_.extent.rounds && plan_.task.fold != nullptr)
    look_a_round_ahead();
  // In place: a copy would read the step back in wider pieces than it was written in, which stalls.
  if (has_steps()) new (&plan_.step) schedule::Step(schedule::step(plan_.shape, engine_->options_.rank, at_));
}

[[gnu::noinline]] bool Operation::look_ahead() {
  const std::optional<int> awaited =
      lookahead_.prepare({engine_->links_, lane_, engine_->options_.rank, plan_, at_});
  if (awaited) obstacle_ = {*awaited};
  return !awaited;
}

[[gnu::always_inline]] inline bool Operation::try_step() {
  const schedule::Step& step = plan_.step;
  // Polling only what was missing keeps the waiting loop short.
  if (obstacle_.empty_link != nullptr) {
    if (obstacle_.empty_link->peek(step.count * plan_.task.element_bytes).header == nullptr) return false;
    obstacle_.empty_link = nullptr;
  } else if (engine_->options_.fabric.networked && !look_ahead()) {
    return false;
  }
  if (plan_.extent.rounds > 1 && step.from.count > 0 && step.to.count == 0) return try_step_with_refill();
  if (mover().run(plan_.task, step, nullptr, obstacle_) == Mover::Outcome::blocked) return false;
  next_step();
  return true;
}

// A step that only receives can refill its slot with the partner's next step, or else with our own.
bool Operation::try_step_with_refill() {
  Operation& follower = partner_ != nullptr ? *partner_ : *this;
  schedule::Step following;
  if (partner_ != nullptr) {
    if (partner_->state_ == State::running && partner_->has_steps()) following = partner_->plan_.step;
  } else if (const schedule::Index next = schedule::after(at_, plan_.extent);
             next.round < plan_.extent.rounds) {
    following = schedule::step(plan_.shape, engine_->options_.rank, next);
  }
  const Refill refill{follower.plan_.task, following};
  const Mover::Outcome outcome = mover().run(plan_.task, plan_.step, &refill, obstacle_);
  if (outcome == Mover::Outcome::blocked) return false;
  follower.paced_ = true;
  next_step();
  if (outcome == Mover::Outcome::done_with_refill) follower.next_step();
  return true;
}

template <typename Visit>
void Operation::for_each_unsettled(Visit visit) {
  if (!is_point_to_point()) {
    for (const int peer : mover().unsettled()) visit(*engine_->links_.find(peer, lane_));
  } else if (is_send() && at_.round > 0) {
    visit(*engine_->links_.find(call_->root, lane_));
  }
}

[[gnu::always_inline]] inline bool Operation::settle() {
  if (is_point_to_point()) {
    obstacle_.peer = call_->root;
    return !is_send() || at_.round == 0 || engine_->links_.find(call_->root, lane_)->settle();
  }
  if (mover().unsettled().empty() || mover().settle()) return true;
  if (!has_steps()) obstacle_.peer = mover().unsettled().front();
  return false;
}

inline void Operation::complete() {
  if (is_send() && plan_.extent.rounds == 0 && call_->count > 0)
    std::memmove(call_->output, call_->input, call_->bytes());
  if (plan_.task.output_store == Store::streamed) finish_streaming();
  if (call_->extras != nullptr) fold_bias(*call_, plan_.task);
  state_ = State::completed;
  queue_->completed.store(sequence_ + 1, std::memory_order_release);
}

bool Operation::go_on(bool patient) noexcept {
  try {
    engine_->failure_.check();
    if (state_ == State::queued && !start()) return false;
    int steps = 0;
    while (has_steps() && steps < kStepsInARow && !holds_back(patient) && try_step()) ++steps;
    if (!settle() || has_steps()) return steps > 0;
    complete();
  } catch (const link::Symptom& symptom) {
    await_verdict(engine_->failure_);
    give_up(symptom);
  } catch (const std::exception&) {
    give_up(current_error());
  }
  return true;
}

bool Operation::go_on_traced(bool patient) noexcept {
  try {
    if (state_ == State::queued && !engine_->failure_.raised()) {
      if (!start()) {
        trace_->report().stays_queued();
        return false;
      }
      trace_->begin(plan_);
    }
  } catch (const std::exception&) {
    give_up(current_error());
    return true;
  }
  std::optional<link::NetTrace::Scope> scope;  // Too slow for every look at shared memory.
  if (trace_->transfers() != nullptr) scope.emplace(trace_->transfers());
  trace_->report().resume(patient);
  const bool progressed = go_on(patient);
  state_ == State::completed ? trace_->end(true) : trace_->report().pause(progressed);
  return progressed;
}

void Operation::drop() noexcept {
  if (state_ != State::planned && !has_ended()) give_up({ncclSystemError, "a call could not be queued"});
}

void Operation::give_up(const Error& error) noexcept {
  if (state_ == State::running) for_each_unsettled([](link::Link& link) { link.abandon(); });
  lookahead_.abandon();
  engine_->links_.fail_all(error);
  if (trace_ != nullptr) trace_->end(false);
  finish_streaming();
  state_ = State::failed;
}

Waiter::Wake Operation::prepare_to_sleep(Clock::duration waited, bool program_gives_up) noexcept {
  using Wake = Waiter::Wake;
  if (state_ == State::queued) return Wake::polled;
  try {
    const Engine::Options& options = engine_->options_;
    if (program_gives_up || (options.timeout.count() > 0 && waited > options.timeout)) {
      if (program_gives_up) engine_->take_programs_limit(waited);
      engine_->fail_for_timeout(lane_, engine_->links_.describe(obstacle_.peer),
                                is_send() ? plan_.task.id : as_receive(plan_.task.id));
    }
    link::Link* blocking = engine_->links_.find(obstacle_.peer, lane_);
    Wake wake = blocking != nullptr ? blocking->ask_to_be_woken() : Wake::rung;
    for_each_unsettled([&](link::Link& link) { wake = std::max(wake, link.ask_to_be_woken()); });
    return wake;
  } catch (const link::Symptom& symptom) {
    await_verdict(engine_->failure_);
    give_up(symptom);
  } catch (const std::exception&) {
    give_up(current_error());
  }
  return Wake::just_asked;
}

}  // namespace weft::host
