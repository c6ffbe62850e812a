#include "gpu/launch_order.h"

namespace weft::gpu {

LaunchOrder::~LaunchOrder() {
  if (flights_.empty()) return;
  const Owned last = flights_.back().event;
  keep_until(device_, last, bundle(std::move(flights_), std::move(memory_)));
}

Owned LaunchOrder::joint(Destination to) {
  if (to.capture != 0) return joint_in_graph_ = make_event(device_);
  if (!joint_) joint_ = make_event(device_);
  return joint_;
}

// Also on the same stream as last time: its handle may since have gone to a new one.
void LaunchOrder::precede(Destination to) {
  Owned last;
  if (to.capture == 0) {
    if (!flights_.empty()) last = flights_.back().event;
  } else if (const auto known = latest_in_capture_.find(to.capture); known != latest_in_capture_.end()) {
    last = known->second.lock();
  }
  if (last) device_.call("wait for an event", &Module::wait_event, to.stream, last.get());
}

void LaunchOrder::follow(Destination to, Owned held) {
  if (to.capture != 0) return follow_in_graph(to, std::move(held));
  for (; flights_.size() > 1 && has_ended(flights_.front()); flights_.pop_front()) {
    if (!flights_.front().is_watched()) spare_events_.push_back(std::move(flights_.front().event));
  }
  // A launch that holds nothing needs its event only until the next one.
  if (flights_.empty() || flights_.back().held || flights_.back().is_watched()) {
    if (spare_events_.empty()) spare_events_.push_back(make_event(device_));
    flights_.push_back({std::move(spare_events_.back())});
    spare_events_.pop_back();
  }
  flights_.back().held = std::move(held);
  device_.call("record an event", &Module::record_event, flights_.back().event.get(), to.stream);
}

void LaunchOrder::follow_in_graph(Destination to, Owned held) {
  const Owned event = make_event(device_);
  auto kept = std::make_unique<Owned>(bundle(memory_, std::move(held), event, std::move(joint_in_graph_)));
  const auto gone = [](void* context) { delete static_cast<Owned*>(context); };
  if (device_.attempt(&Module::watch_graph, to.stream, +gone, kept.get()) == Result::success) {
    static_cast<void>(kept.release());  // NOLINT(bugprone-unused-return-value): it is the graph's now.
  } else {
    for_unwatched_graphs_.push_back(std::move(*kept));
  }
  device_.call("record an event", &Module::record_event, event.get(), to.stream);
  std::erase_if(latest_in_capture_, [](const auto& entry) { return entry.second.expired(); });
  latest_in_capture_[to.capture] = event;
}

Owned LaunchOrder::latest() {
  const std::lock_guard lock(mutex_);
  return flights_.empty() ? nullptr : flights_.back().event;
}

bool LaunchOrder::has_ended(const Flight& flight) const {
  const Result result = device_.attempt(&Module::query_event, flight.event.get());
  if (result == Result::not_ready) return false;
  device_.check("complete a kernel", result);
  return true;
}

// A launch can wait for room in its stream, so nobody waits for one here.
bool LaunchOrder::is_idle() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  return lock && (flights_.empty() || has_ended(flights_.back()));
}

}  // namespace weft::gpu
