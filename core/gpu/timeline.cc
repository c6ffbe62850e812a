#include "gpu/timeline.h"

#include <atomic>

namespace weft::gpu {

void Timeline::add(std::unique_ptr<host::CallTrace> trace, Pinned stamps, int channels) {
  const std::lock_guard lock(mutex_);
  added_.push_back({std::move(trace), std::move(stamps), std::vector<Channel>(channels)});
}

bool Timeline::report() {
  {
    const std::lock_guard lock(mutex_);
    watched_.splice(watched_.end(), added_);
  }
  bool has_news = false;
  for (Call& call : watched_) {
    for (size_t number = 0; number < call.channels.size(); ++number) has_news |= report(call, number);
  }
  // Only now, since the latest stamp sets the clock best.
  watched_.remove_if([&](const Call& call) {
    if (call.ended < call.channels.size()) return false;
    call.trace->report().end_on_device(clock_.on_host(call.first_stamp), clock_.on_host(call.last_stamp));
    return true;
  });
  return has_news;
}

bool Timeline::report(Call& call, int number) {
  using State = decltype(Channel::state);
  Channel& channel = call.channels[number];
  if (channel.state == State::ended) return false;
  Stamps& stamps = call.stamps.on_host<Stamps>()[number];
  const bool begins = channel.state == State::queued;
  const uint64_t ticks = std::atomic_ref(begins ? stamps.begin : stamps.end).load(std::memory_order_acquire);
  if (ticks == 0) return false;
  const uint64_t stamp = in_nanoseconds(ticks);
  clock_.notice(stamp, std::chrono::nanoseconds(Clock::now().time_since_epoch()).count());
  call.first_stamp = std::min(call.first_stamp, stamp);
  call.last_stamp = std::max(call.last_stamp, stamp);
  if (begins) {
    call.trace->begin_channel(channel.event, number, stamp);
    channel.state = State::running;
    report(call, number);
  } else {
    host::CallTrace::end_channel(channel.event, stamp);
    channel.state = State::ended;
    ++call.ended;
  }
  return true;
}

uint64_t Timeline::in_nanoseconds(uint64_t ticks) const {
  constexpr uint64_t kInSecond = 1'000'000'000;
  return ticks / ticks_per_second_ * kInSecond + ticks % ticks_per_second_ * kInSecond / ticks_per_second_;
}

}  // namespace weft::gpu
