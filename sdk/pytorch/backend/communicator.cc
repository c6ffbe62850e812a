#include "communicator.h"

#include <c10/core/DeviceGuard.h>

#include <charconv>
#include <future>
#include <set>

namespace weft::pytorch {
namespace {

using c10d::ErrorType;

struct WeftError : std::runtime_error {
  explicit WeftError(ncclResult_t code) : std::runtime_error(ncclGetLastError(nullptr)), result(code) {}
  ncclResult_t result;
};

ErrorType type_of(ncclResult_t result) {
  if (result == ncclTimeout) return ErrorType::TIMEOUT;
  return result == ncclRemoteError ? ErrorType::REMOTE_ERROR : ErrorType::COMM_ERROR;
}

// Weft's text counts ranks within the group, and PyTorch's users within the job.
std::string with_global_ranks(const std::string& text, const std::vector<int64_t>& global_ranks) {
  constexpr std::string_view kWord = "rank ";
  std::set<int64_t> told;
  std::vector<std::string> legend;
  for (size_t at = text.find(kWord); at != std::string::npos; at = text.find(kWord, at + 1)) {
    int64_t rank = -1;
    std::from_chars(text.data() + at + kWord.size(), text.data() + text.size(), rank);
    if (rank >= 0 && rank < std::ssize(global_ranks) && global_ranks[rank] != rank &&
        told.insert(rank).second)
      legend.push_back(c10::str("rank ", rank, " is global rank ", global_ranks[rank]));
  }
  return legend.empty() ? text : c10::str(text, " (in this group, ", c10::Join(", ", legend), ")");
}

// While it lives, Weft asks `patience` whenever a call of this thread sleeps.
class Watch {
 public:
  Watch(Communicator& comm, Patience& patience) : comm_(comm), patience_(patience) {
    weftSetWaitCallback(has_waited_enough, this);
  }
  Watch(const Watch&) = delete;
  ~Watch() { weftSetWaitCallback(nullptr, nullptr); }

 private:
  static int has_waited_enough(void* self) {
    const Watch& watch = *static_cast<Watch*>(self);
    const Patience::Verdict verdict = watch.patience_.ask();
    if (verdict == Patience::Verdict::interrupted) watch.comm_.stop(kInterrupted);
    return verdict == Patience::Verdict::timed_out ? 1 : 0;
  }

  Communicator& comm_;
  Patience& patience_;
};

// Making a communicator calls no wait callback. So another thread makes it, and this one can call it off.
std::shared_ptr<Communicator> make(const char* title, const std::string& name, Timeout timeout,
                                   const std::function<ncclResult_t(ncclComm_t*, ncclConfig_t*)>& create,
                                   const std::function<void(ncclComm_t)>& call_off,
                                   const Communicator::Obstacle& obstacle = {}) {
  // A rank that has done its part may leave while this one finishes.
  constexpr std::chrono::seconds kGrace{1};
  ncclComm_t handle = nullptr;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.commName = name.c_str();
  config.blocking = 1;
  Patience patience(timeout);
  auto making = std::async(std::launch::async, [&] { check(create(&handle, &config)); });
  std::optional<std::string> hindrance;
  without_gil([&] {
    while (making.wait_for(std::max(patience.nap(), Timeout(1))) != std::future_status::ready) {
      if (obstacle && !hindrance) {
        hindrance = obstacle();
        if (hindrance && making.wait_for(kGrace) == std::future_status::ready) hindrance.reset();
      }
      if (hindrance || patience.ask() != Patience::Verdict::go_on) call_off(std::atomic_ref(handle).load());
    }
  });
  if (hindrance || patience.verdict() != Patience::Verdict::go_on) {
    ncclCommAbort(handle);
    if (patience.verdict() != Patience::Verdict::go_on) patience.give_up(title);
    C10_THROW_ERROR(DistBackendError, c10::str(title, ": ", *hindrance));
  }
  Seat seat{};
  try {
    making.get();
    check(ncclCommUserRank(handle, &seat.rank));
    check(ncclCommCount(handle, &seat.size));
  } catch (const WeftError& error) {
    // A peer that has given up first is not the cause.
    if (obstacle) hindrance = obstacle();
    C10_THROW_ERROR(DistBackendError, c10::str(title, ": ", hindrance.value_or(error.what())));
  }
  return std::make_shared<Communicator>(handle, seat);
}

}  // namespace

void check(ncclResult_t result) {
  // NCCL_COMM_BLOCKING outranks the configuration.
  TORCH_CHECK(result != ncclInProgress, "the backend needs blocking communicators: unset NCCL_COMM_BLOCKING");
  if (result != ncclSuccess) throw WeftError(result);
}

ncclUniqueId fresh_id() {
  ncclUniqueId id;
  TORCH_CHECK_WITH(DistBackendError, weftGetFreshId(&id) == ncclSuccess,
                   "weft:init: ", ncclGetLastError(nullptr));
  return id;
}

std::shared_ptr<Communicator> Communicator::join(c10::Device device, const ncclUniqueId& id, Seat seat,
                                                 const std::string& name, Timeout timeout,
                                                 const Obstacle& obstacle) {
  const auto init = [&](ncclComm_t* handle, ncclConfig_t* config) {
    const c10::DeviceGuard current(device);
    const char* kind = device.is_cpu() ? "host" : WEFT_TORCH_GPU;
    return weftCommInitRankOn(kind, handle, seat.size, id, seat.rank, config);
  };
  return make("weft:init", name, timeout, init, ncclCommAbort, obstacle);
}

std::shared_ptr<Communicator> Communicator::shrink(std::vector<int> excluded, int flags,
                                                   const std::string& name, Timeout timeout) {
  const auto divide = [&](ncclComm_t* handle, ncclConfig_t* config) {
    return ncclCommShrink(handle_, excluded.data(), static_cast<int>(excluded.size()), handle, config, flags);
  };
  return make("weft:shrink", name, timeout, divide, [this](ncclComm_t) { abort(); });
}

void Communicator::run(const Call& call, Patience& patience, void* stream) {
  expect_running(call.kind->title);
  try {
    const Watch watch(*this, patience);
    // As other backends do, write to parameters and inference tensors behind autograd's back.
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    return call.body({seat_, handle_, stream}, call);
  } catch (const WeftError& error) {
    const bool timed_out = patience.verdict() == Patience::Verdict::timed_out;
    stop(timed_out ? c10::str("Timed out waiting ", patience.limit().count(), "ms: ", error.what())
                   : error.what(),
         type_of(error.result));
  } catch (const c10::Error& error) {
    stop(error.what_without_backtrace());
  } catch (const std::exception& error) {
    stop(error.what());
  }
  expect_running(call.kind->title);
}

void Communicator::expect_running(const char* title) const {
  TORCH_CHECK_WITH(DistBackendError, stopped_ == ErrorType::SUCCESS, title, ": ", cause_);
}

ErrorType Communicator::state() {
  ncclResult_t result = ncclSuccess;
  if (stopped_ == ErrorType::SUCCESS) ncclCommGetAsyncError(handle_, &result);
  if (result != ncclSuccess && result != ncclInProgress) note(ncclGetLastError(handle_), type_of(result));
  return stopped_;
}

std::vector<int> Communicator::lost_ranks() const {
  std::vector<int> lost(seat_.size);
  int count = 0;
  if (released_ || weftCommGetLostRanks(handle_, lost.data(), seat_.size, &count) != ncclSuccess) return {};
  lost.resize(count);
  return lost;
}

uint64_t Communicator::take_places(LaneId lane, size_t weft_calls) {
  const std::lock_guard lock(counting_);
  uint64_t& made = calls_[lane];
  return std::exchange(made, made + weft_calls);
}

void Communicator::note(const std::string& cause, ErrorType type) {
  std::call_once(noted_, [&] {
    cause_ = with_global_ranks(cause, global_ranks_);
    stopped_ = type;
  });
}

void Communicator::stop(const std::string& cause, ErrorType type) {
  if (stopped_ != ErrorType::SUCCESS) return;
  note(cause, type);
  // A failure that Weft knows of is on its way to the peers. A revoke might overtake it, and get the blame.
  ncclResult_t known = ncclSuccess;
  if (ncclCommGetAsyncError(handle_, &known) == ncclSuccess && known == ncclSuccess)
    ncclCommRevoke(handle_, NCCL_REVOKE_DEFAULT);
}

void Communicator::release(ncclResult_t (*function)(ncclComm_t), const char* cause) {
  note(cause, ErrorType::COMM_ERROR);
  if (!released_.exchange(true)) function(handle_);
}

void Communicator::abort() { release(ncclCommAbort, "the group was aborted"); }

void Communicator::destroy() { release(ncclCommDestroy, "the group was destroyed"); }

}  // namespace weft::pytorch
