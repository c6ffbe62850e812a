#include "patience.h"

#include <c10/util/Exception.h>
#include <pybind11/pybind11.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

namespace weft::pytorch {
namespace {

constexpr Timeout kBetweenLooks{40};

std::atomic<bool> python_is_ending = false;
thread_local bool in_signal_handler = false;

// Python runs handlers on its main thread alone.
std::exception_ptr run_signal_handlers() {
  if (gettid() != getpid() || in_signal_handler || Py_IsInitialized() == 0) return nullptr;
  const pybind11::gil_scoped_acquire gil;
  in_signal_handler = true;
  const bool raised = PyErr_CheckSignals() != 0;
  in_signal_handler = false;
  return raised ? std::make_exception_ptr(pybind11::error_already_set()) : nullptr;
}

}  // namespace

Timeout Patience::waited() const {
  return began_ ? std::chrono::duration_cast<Timeout>(Clock::now() - *began_) : Timeout::zero();
}

Patience::Verdict Patience::ask() {
  if (verdict_ != Verdict::go_on) return verdict_;
  if (!began_) {
    began_ = Clock::now();
    next_look_ = kBetweenLooks;
  }
  const Timeout so_far = waited();
  if (limit_ > Timeout::zero() && so_far >= limit_) return verdict_ = Verdict::timed_out;
  if (so_far < next_look_) return verdict_;
  next_look_ = so_far + kBetweenLooks;
  interrupt_ = run_signal_handlers();
  if (interrupt_ || python_is_ending) verdict_ = Verdict::interrupted;
  return verdict_;
}

Timeout Patience::nap() const {
  return limit_ > Timeout::zero() ? std::min(limit_ - waited(), kBetweenLooks) : kBetweenLooks;
}

void Patience::give_up(const char* call) {
  if (interrupt_) std::rethrow_exception(take_interrupt());
  TORCH_CHECK_WITH(DistBackendError, verdict_ == Verdict::timed_out, call, ": the program is ending");
  C10_THROW_ERROR(DistBackendError, c10::str(call, ": Timed out waiting ", limit_.count(), "ms"));
}

bool is_in_signal_handler() { return in_signal_handler; }

void ending_all_waits(const std::function<void()>& meanwhile) {
  python_is_ending = true;
  without_gil(meanwhile);
  python_is_ending = false;  // The program's own exit handlers may still make calls.
}

void without_gil(const std::function<void()>& wait) {
  std::optional<pybind11::gil_scoped_release> released;
  if (Py_IsInitialized() != 0 && PyGILState_Check() != 0) released.emplace();
  wait();
}

}  // namespace weft::pytorch
