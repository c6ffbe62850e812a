#pragma once

#include "base/waiter.h"
#include "host/call.h"
#include "host/engine.h"
#include "host/lookahead.h"
#include "host/trace.h"

namespace weft::host {

// A call on its way through its schedule. It can be resumed, on any thread, and never waits.
class Operation {
 public:
  // Plans the call, which must outlive the operation, and changes nothing yet.
  // A send to oneself stands for its receive too, and has that one's buffer as its output.
  Operation(Engine& engine, const Call& call);

  // Before its issue. The trace must outlive the operation.
  void report_to(CallTrace& trace);

  // Takes the next place in its queue. From now on it must be run to its end.
  void issue();

  // Goes as far as it can, and returns whether that was anywhere. An error fails the communicator and ends
  // the operation. An impatient send stops holding back for its partner.
  bool advance(bool patient) noexcept { return trace_ == nullptr ? go_on(patient) : go_on_traced(patient); }

  // For an operation that will not be advanced again. If later calls would wait for it, they fail instead.
  void drop() noexcept;

  bool has_ended() const { return state_ >= State::completed; }
  bool has_failed() const { return state_ == State::failed; }
  const Error& error() const { return engine_->failure_.error(); }

  // Before a sleep. Fails the operation if it has waited for too long, or the program says that it has.
  Waiter::Wake prepare_to_sleep(Clock::duration waited, bool program_gives_up) noexcept;

  Engine& engine() const { return *engine_; }
  bool is_point_to_point() const { return lane_ == link::Lane::point_to_point; }

  // Lets a long send and a long receive with the same peer go in step, each slot being read and refilled at
  // once. Neither depends on the other.
  bool wants_partner() const { return is_point_to_point() && plan_.extent.rounds > 1 && partner_ == nullptr; }
  bool try_partner(Operation& other);

 private:
  enum class State : uint8_t { planned, queued, running, completed, failed };

  bool go_on(bool patient) noexcept;
  bool go_on_traced(bool patient) noexcept;
  bool start();
  bool try_step();
  bool try_step_with_refill();
  bool look_ahead();
  bool holds_back(bool patient);
  void next_step();
  void look_a_round_ahead();
  bool settle();
  void complete();
  void give_up(const Error& error) noexcept;
  bool has_steps() const { return at_.round < plan_.extent.rounds; }
  bool is_send() const { return call_->collective == schedule::Collective::send; }
  Mover& mover() const { return engine_->movers_[static_cast<size_t>(lane_)]; }
  template <typename Visit>
  void for_each_unsettled(Visit visit);

  Plan plan_;  // Its step is the current one.
  Engine* engine_;
  const Call* call_;
  Queue* queue_;
  uint64_t sequence_ = 0;
  Operation* partner_ = nullptr;
  CallTrace* trace_ = nullptr;
  schedule::Index at_;
  Obstacle obstacle_;
  Lookahead lookahead_;
  State state_ = State::planned;
  link::Lane lane_ = link::Lane::collective;
  bool paced_ = true;
};

}  // namespace weft::host
