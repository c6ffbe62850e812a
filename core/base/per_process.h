#pragma once

#include <pthread.h>

#include <atomic>
#include <memory>
#include <mutex>

namespace weft {

namespace detail {

template <typename T>
struct PerProcess {
  [[gnu::cold, gnu::noinline]] static T& create() {
    if (!watching_forks.exchange(true)) {
      pthread_atfork(nullptr, nullptr, [] {
        if (PerProcess* abandoned = current.exchange(nullptr)) inherited = abandoned;
      });
    }
    auto fresh = std::make_unique<PerProcess>();
    PerProcess* winner = nullptr;
    return current.compare_exchange_strong(winner, fresh.get()) ? fresh.release()->value : winner->value;
  }

  static inline constinit std::atomic<PerProcess*> current = nullptr;
  static inline constinit PerProcess* inherited = nullptr;
  static inline constinit std::atomic<bool> watching_forks = false;

  T value;
  PerProcess* parents = inherited;  // Keeps what a child inherited reachable for leak checkers.
};

}  // namespace detail

// The process's one T, made on first use and never destroyed, since threads may use it during exit.
// A forked child gets a new one: the parent's may hold locks and name threads that the child lacks.
template <typename T>
T& per_process() {
  auto* instance = detail::PerProcess<T>::current.load(std::memory_order_acquire);
  return instance != nullptr ? instance->value : detail::PerProcess<T>::create();
}

}  // namespace weft
