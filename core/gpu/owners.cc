#include "gpu/owners.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cstdlib>
#include <thread>

#include <weft/detail/per_process.hpp>
#include "base/log.h"
#include "base/waiter.h"
#include "gpu/background.h"

namespace weft::gpu {
namespace {

using namespace std::chrono_literals;

struct Releases {
  std::atomic<int> pending = 0;
  // The runtime would take other memory at their addresses for these pages.
  std::vector<std::shared_ptr<const Mapping>> still_pinned;
};

void await_pending(Clock::duration patience) {
  const std::atomic<int>& pending = per_process<Releases>().pending;
  const Clock::time_point limit = Clock::now() + patience;
  while (pending > 0 && Clock::now() < limit) std::this_thread::sleep_for(100us);
}

// A runtime may not survive shutting down under a call. Its own handler is older, and so runs after this one.
void await_pending_at_exit() {
  [[maybe_unused]] static const int registered = std::atexit([] { await_pending(1s); });
}

// Runs the task until it returns true. If it cannot even be queued, what it would release is lost.
template <typename Task>
void release_later(Task task) noexcept {
  try {
    await_pending_at_exit();
    std::atomic<int>& pending = per_process<Releases>().pending;
    ++pending;
    const auto left = std::make_shared<std::optional<Task>>(std::move(task));
    in_background(Chore::release, [&pending, left] {
      if (!(**left)()) return false;
      left->reset();  // What it held may queue further releases.
      --pending;
      return true;
    });
  } catch (const std::exception&) {
    report(current_error());
  }
}

template <typename Release>
Owned own(const Device& device, void* object, Release release) {
  return {object, [device, release](void* released) mutable {
            release_later([device, release = std::move(release), released] {
              if (release(released) != Result::success)
                log::warn("a release on {} has failed: {}", device.name(), device.module().last_error());
              return true;
            });
          }};
}

}  // namespace

Owned allocate(const Device& device, Memory kind, size_t bytes) {
  void* memory = nullptr;
  const char* where = kind == Memory::pinned ? "pinned" : "device";
  device.call(fmt::format("allocate {} bytes of {} memory", bytes, where), &Module::allocate, kind, bytes,
              &memory);
  return own(device, memory, [device, kind](void* it) { return device.attempt(&Module::release, kind, it); });
}

Owned open_memory(const Device& device, const IpcHandle& handle) {
  void* memory = nullptr;
  device.call("open another process's memory", &Module::open_memory, &handle, &memory);
  return own(device, memory, [device](void* it) { return device.attempt(&Module::close_memory, it); });
}

Owned make_event(const Device& device) {
  Event event = nullptr;
  device.call("create an event", &Module::create_event, &event);
  return own(device, event, [device](Event it) { return device.attempt(&Module::destroy_event, it); });
}

size_t in_whole_pages(size_t bytes) {
  const auto page = static_cast<size_t>(getpagesize());
  return schedule::pieces(bytes, page) * page;
}

Pinned pin(const Device& device, Mapping pages) {
  const auto kept = std::make_shared<const Mapping>(std::move(pages));
  // After a fork this process would write to copies of the pages, which the device need not see.
  if (madvise(kept->data(), kept->size(), MADV_DONTFORK) != 0)
    fail_system("keep pinned memory from children");
  void* on_device = nullptr;
  device.call(fmt::format("pin {} bytes of host memory", kept->size()), &Module::pin, kept->data(),
              kept->size(), &on_device);
  const auto unpin = [device, kept](void*) {
    const Result result = device.attempt(&Module::unpin, kept->data());
    if (result != Result::success) per_process<Releases>().still_pinned.push_back(kept);
    return result;
  };
  return {own(device, on_device, unpin), kept->data()};
}

void keep_until(const Device& device, Owned event, Owned held) noexcept {
  release_later([device, event = std::move(event), held = std::move(held)] {
    return device.attempt(&Module::query_event, event.get()) != Result::not_ready;
  });
}

void await_releases() noexcept { await_pending(100ms); }

bool has_pending_releases() { return per_process<Releases>().pending > 0; }

Pinned PinnedPool::take(size_t bytes) {
  const size_t size = std::bit_ceil(in_whole_pages(bytes));
  std::unique_lock lock(mutex_);
  if (!spare_.contains(size)) spare_.emplace(size, pin(device_, size));
  const auto block = std::make_shared<decltype(spare_)::node_type>(spare_.extract(size));
  lock.unlock();
  const auto give_back = [pool = shared_from_this(), block](void*) {
    const std::lock_guard returning(pool->mutex_);
    pool->spare_.insert(std::move(*block));
  };
  return {{block->mapped().owner.get(), give_back}, block->mapped().data};
}

}  // namespace weft::gpu
