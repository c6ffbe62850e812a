#include "common/writer.h"

#include <pthread.h>

#include <utility>
#include <weft/detail/signals_blocked.hpp>
#include <weft/sdk/common.hpp>

namespace weft::profilers {

Writer::Use::Use(Writer& writer) : writer_(writer) {
  const std::lock_guard lock(writer_.users_mutex_);
  if (writer_.users_ == 0) {
    writer_.duties_.open();
    writer_.start();
  }
  ++writer_.users_;
}

Writer::Use::~Use() {
  const std::lock_guard users(writer_.users_mutex_);
  const bool is_last = --writer_.users_ == 0;
  if (is_last) writer_.stop();
  const std::lock_guard duty(writer_.duty_mutex_);
  sdk::guard(writer_.duties_.write);
  if (is_last) sdk::guard(writer_.duties_.close);
}

void Writer::hurry() {
  const std::lock_guard lock(wake_mutex_);
  is_hurried_ = true;
  wake_.notify_one();
}

void Writer::before_exit() {
  const std::lock_guard lock(users_mutex_);
  if (users_ == 0) return;
  stop();
  sdk::guard(duties_.write);
}

void Writer::start() {
  is_stopping_ = false;
  const weft::detail::SignalsBlocked blocked;
  thread_ = std::thread([this] { run(); });
}

void Writer::stop() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(wake_mutex_);
    is_stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Writer::run() {
  pthread_setname_np(pthread_self(), thread_name_);
  for (;;) {
    {
      std::unique_lock lock(wake_mutex_);
      wake_.wait_for(lock, period_, [&] { return is_stopping_ || is_hurried_; });
      if (is_stopping_) return;
      is_hurried_ = false;
    }
    const std::lock_guard lock(duty_mutex_);
    sdk::guard(duties_.write);
  }
}

}  // namespace weft::profilers
