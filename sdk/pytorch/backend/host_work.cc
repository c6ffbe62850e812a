#include "host_work.h"

#include <ATen/record_function.h>

#include "lanes.h"

namespace weft::pytorch {

std::optional<Tensors> profiled_tensors(const Call& call) {
  if (!at::hasCallbacks()) return std::nullopt;
  return call.inputs.empty() && c10d::isP2POp(call.kind->type) ? call.outputs : call.inputs;
}

HostWork::HostWork(Call call, Place place, Timeout timeout)
    : Work(place.comm->seat().rank, call.kind->type, at::hasCallbacks() ? call.kind->title : nullptr,
           profiled_tensors(call)),
      call_(std::move(call)),
      place_(std::move(place)),
      timeout_(timeout) {}

std::exception_ptr HostWork::run() noexcept {
  Patience patience(timeout_);
  std::exception_ptr error;
  try {
    if (!is_ending_) place_.comm->run(call_, patience);
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  call_.body = nullptr;
  call_.inputs.clear();
  if (std::exception_ptr interrupt = patience.take_interrupt()) {
    const std::lock_guard lock(mutex_);
    interrupt_ = std::move(interrupt);
  }
  return error;
}

void HostWork::end(const std::exception_ptr& error) {
  if (is_ending_.exchange(true)) return;
  std::unique_lock lock(mutex_);
  if (recordFunctionEndCallback_) std::exchange(recordFunctionEndCallback_, nullptr)();
  completed_ = true;
  exception_ = error;
  const auto future = future_;
  const auto verdict = verdict_;
  lock.unlock();
  cv_.notify_all();
  if (future) fulfil(*future);
  if (verdict) give_verdict(*verdict);
}

void HostWork::fulfil(c10::ivalue::Future& future) {
  exception_ ? future.setError(exception_) : future.markCompleted(c10::IValue(call_.outputs));
}

void HostWork::give_verdict(c10::ivalue::Future& future) {
  using enum c10d::WorkResult;
  const bool timed_out = exception_ && place_.comm->state() == c10d::ErrorType::TIMEOUT;
  future.markCompleted(static_cast<int64_t>(!exception_ ? SUCCESS : timed_out ? TIMEOUT : COMM_ERROR));
}

bool HostWork::await(Timeout timeout) {
  std::unique_lock lock(mutex_);
  if (!completed_) {
    lock.unlock();
    TORCH_CHECK_WITH(DistBackendError, !is_in_signal_handler(), call_.kind->title,
                     ": a signal handler cannot wait while the call that it interrupted goes on");
    // No lane runs it, and so none would time it out.
    const bool is_from_self = place_.lane.traffic == LaneId::receives && place_.lane.peer == rank_;
    Patience patience(is_from_self && timeout == kNoTimeout ? timeout_ : timeout);
    without_gil([&] {
      if (timeout == kNoTimeout) place_.lanes->help(*this);
      while (patience.ask() == Patience::Verdict::go_on) {
        if (is_from_self) place_.comm->expect_running(call_.kind->title);
        std::unique_lock sleeping(mutex_);
        if (cv_.wait_for(sleeping, patience.nap(), [&] { return completed_; })) break;
      }
    });
    const Patience::Verdict verdict = patience.verdict();
    if (verdict == Patience::Verdict::timed_out && timeout != kNoTimeout) return false;
    if (verdict == Patience::Verdict::interrupted) place_.comm->stop(kInterrupted);
    if (verdict != Patience::Verdict::go_on) patience.give_up(call_.kind->title);
    lock.lock();
  }
  if (interrupt_) std::rethrow_exception(std::exchange(interrupt_, nullptr));
  return true;
}

bool HostWork::wait(Timeout timeout) {
  TORCH_CHECK_WITH(DistBackendError, await(timeout), call_.kind->title, ": Timed out waiting ",
                   timeout.count(), "ms. The call goes on.");
  std::unique_lock lock(mutex_);
  const auto future = future_;
  lock.unlock();
  if (future) future->wait();  // For a moment at most: it completes before its callbacks run.
  if (exception_) std::rethrow_exception(exception_);
  synchronize();
  return true;
}

bool HostWork::isCompleted() {
  const std::lock_guard lock(mutex_);
  return completed_ && (!future_ || future_->completed());
}

Tensors HostWork::result() {
  TORCH_CHECK(isCompleted(), call_.kind->title, ": call wait() before result()");
  if (exception_) std::rethrow_exception(exception_);
  return call_.outputs;
}

c10::intrusive_ptr<c10::ivalue::Future> HostWork::getFuture() {
  const std::lock_guard lock(mutex_);
  if (!future_) {
    future_ = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
    if (completed_) fulfil(*future_);
  }
  return future_;
}

c10::intrusive_ptr<c10::ivalue::Future> HostWork::getFutureResult() {
  const std::lock_guard lock(mutex_);
  if (!verdict_) {
    verdict_ = c10::make_intrusive<c10::ivalue::Future>(c10::AnyEnumType::get());
    if (completed_) give_verdict(*verdict_);
  }
  return verdict_;
}

int HostWork::sourceRank() const {
  return place_.lane.traffic == LaneId::receives ? place_.lane.peer : Work::sourceRank();
}

}  // namespace weft::pytorch
