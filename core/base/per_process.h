#pragma once

#include <pthread.h>

#include <atomic>
#include <memory>
#include <mutex>

namespace weft {

// The process's one T, made on first use and never destroyed, since threads may use it during exit.
// A forked child gets a new one: the parent's may hold locks and name threads that the child lacks.
template <typename T>
T& per_process() {
  struct Instance {
    T value;
    Instance* parents = nullptr;  // Keeps what a child inherited reachable for leak checkers.
  };
  static constinit std::atomic<Instance*> current = nullptr;
  static constinit Instance* inherited = nullptr;
  static constinit std::atomic<bool> watching_forks = false;

  Instance* instance = current.load(std::memory_order_acquire);
  if (instance == nullptr) [[unlikely]] {
    if (!watching_forks.exchange(true)) {
      pthread_atfork(nullptr, nullptr, [] {
        if (Instance* parents = current.exchange(nullptr)) inherited = parents;
      });
    }
    auto fresh = std::make_unique<Instance>();
    fresh->parents = inherited;
    if (current.compare_exchange_strong(instance, fresh.get())) instance = fresh.release();
  }
  return instance->value;
}

}  // namespace weft
