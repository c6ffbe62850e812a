#include "host/call_report.h"

namespace weft::host {
namespace {

static_assert(static_cast<int>(schedule::Collective::recv) == weftFuncRecv &&
              static_cast<int>(Operator::premultiplied_sum) == ncclNumOps);

constexpr weftProfilerCall_t kBlankCall{
    .size = sizeof(weftProfilerCall_t), .datatype = -1, .op = -1, .peer = -1};

uint64_t monotonic(Clock::time_point time = Clock::now()) {
  return std::chrono::nanoseconds(time.time_since_epoch()).count();
}

bool is_in_place(const Call& call, int rank) {
  using enum schedule::Collective;
  if (call.input == nullptr || call.output == nullptr) return false;
  const auto gap = reinterpret_cast<uintptr_t>(call.input) - reinterpret_cast<uintptr_t>(call.output);
  if (call.collective == all_gather || call.collective == gather) return gap == rank * call.bytes();
  if (call.collective == reduce_scatter || call.collective == scatter) return -gap == rank * call.bytes();
  return gap == 0;
}

}  // namespace

void Profiling::start(std::vector<plugin::Finding> found, const plugin::ProfilerJob& job,
                      const Failure& its_failure) {
  failure = &its_failure;
  rank = job.rank;
  profilers = plugin::open_profilers(std::move(found), job);
  for (const auto& profiler : profilers) {
    if (profiler->hears_calls()) listeners.push_back(profiler.get());
  }
  if (listeners.empty()) return;
  sends.resize(job.ranks);
  receives.resize(job.ranks);
  ids.emplace(job.name.value_or(""), job.members);
}

CallReport::CallReport(Profiling* profiling, weftFunc_t func)
    : profiling_(profiling != nullptr && !profiling->listeners.empty() ? profiling : nullptr),
      call_(kBlankCall) {
  call_.func = func;
}

CallReport::CallReport(Profiling& profiling, const Call& call, bool async, uint64_t group)
    : CallReport(&profiling, static_cast<weftFunc_t>(call.collective)) {
  using enum schedule::Collective;
  if (profiling_ == nullptr) return;
  call_.async = async;
  call_.group = group;
  starts_at_once_ = !async && group == 0;
  if (call.collective == barrier) return;
  call_.datatype = call.type;
  call_.count = call.count;
  call_.inPlace = is_in_place(call, profiling.rank);
  if (schedule::reduces(call.collective)) call_.op = static_cast<int>(call.op);
  for (const schedule::Collective with_peer : {broadcast, reduce, gather, scatter, send, recv}) {
    if (call.collective == with_peer) call_.peer = call.root;
  }
  if (call.uneven.empty()) return;
  for (const auto side : {&schedule::UnevenBlock::send_count, &schedule::UnevenBlock::recv_count}) {
    for (const schedule::UnevenBlock& block : call.uneven)
      counts_.push_back(block.*side / kElementTypes[call.type].bytes);
  }
  call_.sendCounts = counts_.data();
  call_.recvCounts = counts_.data() + call.uneven.size();
}

void CallReport::issue(Clock::time_point when) noexcept {
  if (profiling_ == nullptr) return;
  call_.issued = monotonic(when);
  announce();
  call_.started = call_.issued;
}

void CallReport::take_sequence() noexcept {
  if (call_.func == weftFuncSend) {
    call_.sequence = profiling_->sends[call_.peer]++;
    call_.id = profiling_->ids->transfer(profiling_->rank, call_.peer, call_.sequence);
  } else if (call_.func == weftFuncRecv) {
    call_.sequence = profiling_->receives[call_.peer]++;
    call_.id = profiling_->ids->transfer(call_.peer, profiling_->rank, call_.sequence);
  } else {
    call_.sequence = profiling_->collectives++;
    call_.id = profiling_->ids->collective(call_.sequence);
  }
}

void CallReport::turn_away() noexcept {
  if (profiling_ == nullptr) return;
  take_sequence();
  issue();
  end();
}

void CallReport::issue(const Plan& plan) noexcept {
  if (profiling_ == nullptr) return;
  take_sequence();
  if (call_.func < weftFuncSend) {
    call_.algorithm = schedule::name(plan.shape.algorithm);
    call_.protocol = schedule::name(plan.shape.protocol);
  }
  call_.channels = plan.shape.channels;
  call_.issued = monotonic();
  announce();
}

void CallReport::announce() noexcept {
  for (size_t i = 0; i < profiling_->listeners.size(); ++i) {
    if (const std::optional<uint64_t> note = profiling_->listeners[i]->issue_call(call_)) {
      notes_[i] = *note;
      told_ |= 1U << i;
    }
  }
}

// A call that never waits reads the clock only at its issue and its end. Reading it takes longer than a look
// at shared memory, so a lone call that spins times only some tries, and its waits count from one to another.
void CallReport::resume(bool is_spinning) {
  constexpr unsigned kTimedOneIn = 8;
  if (!is_open()) return;
  resumed_ = 0;
  const bool tries_are_quick = is_spinning && call_.group == 0 && !profiling_->networked;
  if (tries_are_quick && call_.started != 0 && ++tries_ % kTimedOneIn != 0) return;
  resumed_ = std::exchange(starts_at_once_, false) ? call_.issued : monotonic();
  if (call_.started == 0) call_.started = resumed_;
  if (paused_ != 0) call_.waited += resumed_ - std::exchange(paused_, 0);
}

void CallReport::pause(bool progressed) {
  if (progressed) tries_ = paused_ = 0;
  if (is_open() && resumed_ != 0) paused_ = progressed ? monotonic() : resumed_;
}

void CallReport::end(ncclResult_t result) noexcept {
  if (!is_open()) return;
  call_.ended = monotonic();
  if (call_.started == 0) call_.started = call_.ended;
  if (paused_ != 0 && result != ncclSuccess) call_.waited += call_.ended - paused_;
  conclude(result);
}

void CallReport::end() noexcept {
  if (is_open()) end(profiling_->failure->raised() ? profiling_->failure->error().code() : ncclSuccess);
}

// The times come from the device's clock, which is never quite the host's.
void CallReport::end_on_device(uint64_t started, uint64_t ended) noexcept {
  if (!is_open()) return;
  call_.started = std::max(started, call_.issued);
  call_.ended = std::max(ended, call_.started);
  conclude(ncclSuccess);
}

void CallReport::conclude(ncclResult_t result) noexcept {
  call_.result = result;
  if (!is_timed_) call_.started = call_.ended = 0;
  for (size_t i = 0; i < profiling_->listeners.size(); ++i) {
    if ((told_ >> i & 1) != 0) profiling_->listeners[i]->end_call(call_, notes_[i]);
  }
  told_ = 0;
}

}  // namespace weft::host
