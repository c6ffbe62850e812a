#pragma once

#include <pthread.h>

namespace weft {

// The calling thread's one T. Unlike a thread_local it is still there for the handlers and destructors that
// exit runs, which may well call the library.
template <typename T>
T& per_thread() {
  static constinit thread_local T* instance = nullptr;
  if (instance == nullptr) [[unlikely]] {
    static const auto key = [] {
      pthread_key_t made = -1;  // If there is none left, setting it fails and ended threads leak their T.
      pthread_key_create(&made, [](void* ended) {
        instance = nullptr;
        delete static_cast<T*>(ended);
      });
      return made;
    }();
    instance = new T();
    pthread_setspecific(key, instance);
  }
  return *instance;
}

}  // namespace weft
