#include "worker.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "door.h"

namespace weft::ucx {
namespace {

using namespace std::chrono_literals;

// For a peer that is frozen or cut off. One that has died is noticed at once.
constexpr auto kLongestClosing = 200ms;

constexpr size_t kLeastLockedMemory = 128 << 20;

// The kernel's own answer, since a privileged process is exempt from the limit. No page is touched.
bool may_lock(size_t bytes) {
  void* const pages = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
  return pages != MAP_FAILED && munmap(pages, bytes) == 0;
}

// UCX's own destructors run at exit, and no thread of ours may be inside it then.
struct Exit {
  static Exit& get() {
    static Exit* const state = [] {
      std::atexit([] {
        get().has_begun = true;
        while (get().process == getpid() && get().threads_inside > 0) std::this_thread::yield();
      });
      return new Exit;
    }();
    return *state;
  }

  pid_t process = getpid();  // A forked child has none of the threads.
  std::atomic<bool> has_begun = false;
  std::atomic<int> threads_inside = 0;
};

}  // namespace

struct Worker::Closing {
  std::unique_ptr<Endpoint> endpoint;
  Request flush = endpoint->flush();
  Clock::time_point deadline = Clock::now() + kLongestClosing;
};

Worker::Worker(std::shared_ptr<ucp_context> context, const SocketAddress& local, bool has_rdma)
    : context_(std::move(context)), has_rdma_(has_rdma) {
  // Without room for its buffers UCX reports no failure, and tries for ever.
  if (has_rdma && !may_lock(kLeastLockedMemory)) {
    throw Error(ncclSystemError,
                "cannot lock " + std::to_string(kLeastLockedMemory >> 20) + " MiB for UCX" + memory_advice());
  }
  const LogCapture capture;
  const SignalsBlocked blocked;
  const ucp_worker_params_t params{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                   .thread_mode = UCS_THREAD_MODE_SERIALIZED};
  ucp_worker_h worker = nullptr;
  if (const ucs_status_t status = ucp().worker_create(context_.get(), &params, &worker); status != UCS_OK)
    throw Error(ncclSystemError, "cannot make a UCX worker: " + explain(status) + memory_advice());
  worker_.reset(worker);
  door_ = std::make_unique<Door>(*this, local);
  Exit::get();
  thread_ = std::thread([this] { stand_in(); });
}

Worker::~Worker() {
  await_closings();
  {
    const Turn turn(*this);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
  const LogCapture capture;
  const EventsPaused paused;  // Or a caller could come in between the listener's end and the worker's.
  door_->turn_all_away();
  door_.reset();
  worker_.reset();
}

ucp_mem_h Worker::register_memory(std::span<std::byte> memory) {
  if (!has_rdma_ || memory.empty()) return nullptr;
  const Turn turn(*this);
  const ucp_mem_map_params_t params{
      .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
      .address = memory.data(),
      .length = memory.size()};
  ucp_mem_h registration = nullptr;
  if (const ucs_status_t status = ucp().mem_map(context_.get(), &params, &registration); status != UCS_OK) {
    throw Error(ncclSystemError, "cannot register " + std::to_string(memory.size()) +
                                     " bytes: " + explain(status) + memory_advice());
  }
  return registration;
}

void Worker::deregister_memory(ucp_mem_h registration) {
  const Turn turn(*this);
  if (registration != nullptr) ucp().mem_unmap(context_.get(), registration);
}

std::string Worker::memory_advice() const {
  rlimit limit{};
  if (!has_rdma_ || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return "";
  return "; RDMA needs locked memory, which is limited to " + std::to_string(limit.rlim_cur >> 10) +
         " KiB: raise it with ulimit -l unlimited";
}

void Worker::catch_up() {
  const Clock::time_point limit = Clock::now() + 10ms;
  for (int quiet_rounds = 0; quiet_rounds < 2;) quiet_rounds += !progress() || Clock::now() > limit ? 1 : 0;
}

void Worker::close_later(std::unique_ptr<Endpoint> endpoint) noexcept {
  sdk::guard([&] { closings_.push_back({std::move(endpoint)}); });
  wake_.notify_one();
}

void Worker::advance_closings() {
  for (auto closing = closings_.begin(); closing != closings_.end();) {
    const bool is_due = closing->flush.status() != UCS_INPROGRESS || closing->endpoint->has_failed() ||
                        Clock::now() > closing->deadline;
    closing = is_due ? closings_.erase(closing) : std::next(closing);
  }
}

void Worker::await_closings() {
  // Those that other communicators add meanwhile have later deadlines.
  for (const Clock::time_point limit = Clock::now() + kLongestClosing;; std::this_thread::sleep_for(100us)) {
    const Turn turn(*this);
    catch_up();
    advance_closings();
    if (closings_.empty() || closings_.front().deadline > limit) return;
  }
}

// Nothing advances unless the worker is progressed, and the host calls only while it has requests open. A
// peer may need more: the end of a handshake, an acknowledgement, a flush.
void Worker::stand_in() {
  constexpr std::chrono::microseconds kShortestPause = 200us;
  constexpr std::chrono::microseconds kLongestPause = 10ms;
  pthread_setname_np(pthread_self(), "weft-ucx");
  Exit& exit = Exit::get();
  std::unique_lock lock(mutex_);
  for (auto pause = kShortestPause; !stopping_; wake_.wait_for(lock, pause)) {
    const LogCapture capture;
    bool is_busy = false;
    ++exit.threads_inside;
    if (!exit.has_begun) {
      is_busy = !was_progressed_ && progress();
      if (is_busy) catch_up();
      advance_closings();
      door_->sort_callers();
    }
    --exit.threads_inside;
    was_progressed_ = false;
    pause = is_busy || !closings_.empty() ? kShortestPause : std::min(2 * pause, kLongestPause);
  }
}

}  // namespace weft::ucx
