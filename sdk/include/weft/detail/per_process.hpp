// Not a stable interface: the core and the bundled profilers share this, and any release may change it.
#pragma once

#include <pthread.h>

#include <atomic>
#include <memory>
#include <mutex>

namespace weft {

namespace detail {

// One fork handler serves them all. Registering it on first use could deadlock with another thread's fork.
struct ForkReset {
  void (*reset)();
  ForkReset* next = nullptr;
};
inline constinit std::atomic<ForkReset*> fork_resets = nullptr;
inline const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  for (const ForkReset* entry = fork_resets; entry != nullptr; entry = entry->next) entry->reset();
});

template <typename T>
struct PerProcess {
  [[gnu::cold, gnu::noinline]] static T& create() {
    if (!watching_forks.exchange(true)) {
      static constinit ForkReset entry{[] {
        if (PerProcess* abandoned = current.exchange(nullptr)) inherited = abandoned;
      }};
      while (!fork_resets.compare_exchange_weak(entry.next, &entry)) {
      }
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
