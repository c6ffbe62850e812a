#pragma once

#include <pthread.h>

namespace weft::profilers {

// For a lock that is held for nanoseconds: it spins a little before it sleeps. The ranks of one process end
// a collective at the same moment, and with std::mutex one of them would sleep for microseconds each time.
class BriefMutex {
 public:
  BriefMutex() = default;
  BriefMutex(const BriefMutex&) = delete;
  ~BriefMutex() { pthread_mutex_destroy(&mutex_); }

  void lock() { pthread_mutex_lock(&mutex_); }
  void unlock() { pthread_mutex_unlock(&mutex_); }

 private:
  pthread_mutex_t mutex_ = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
};

}  // namespace weft::profilers
