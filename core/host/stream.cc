#include "host/stream.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>

#include <weft/detail/per_process.hpp>
#include "base/thread.h"

namespace weft::host {
namespace {

std::optional<Error> attempt(const Stream::Work& work) {
  try {
    work();
    return std::nullopt;
  } catch (const std::exception&) {
    return current_error();
  }
}

// Work that several threads must reach before one of them does it.
class Meeting {
 public:
  Meeting(size_t parties, Stream::Work work) : missing_(parties), work_(std::move(work)) {}

  void attend(const Stream::Work& give_up = nullptr) {
    Stream::Work work;  // Outlives the lock: its destruction may wait for another party's thread.
    std::unique_lock lock(mutex_);
    if (--missing_ == 0) {
      work = std::exchange(work_, nullptr);
      error_ = attempt(work);
      done_.notify_all();
    }
    while (!done_.wait_for(lock, std::chrono::milliseconds(50), [&] { return missing_ == 0; })) {
      if (give_up) give_up();
    }
    if (error_) throw Error(*error_);
  }

 private:
  std::mutex mutex_;
  std::condition_variable done_;
  size_t missing_;
  Stream::Work work_;
  std::optional<Error> error_;
};

// Two meetings must be in the same order on all the streams that they share.
struct MeetingOrder {
  std::mutex mutex;
};

}  // namespace

struct Stream::State {
  void serve() {
    std::unique_lock lock(mutex);
    for (;;) {
      work_came.wait(lock, [&] { return closing || !queue.empty(); });
      if (queue.empty()) return;
      Work work = std::move(queue.front());
      queue.pop_front();
      lock.unlock();
      const std::optional<Error> error = attempt(work);
      work = nullptr;
      if (error) report(*error);
      lock.lock();
      if (error && !unreported) unreported = error;
      if (error && for_callback == ncclSuccess) for_callback = error->code();
      ++finished;
      work_ended.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable work_came;
  std::condition_variable work_ended;
  std::deque<Work> queue;
  uint64_t enqueued = 0;
  uint64_t finished = 0;
  bool closing = false;
  std::optional<Error> unreported;
  ncclResult_t for_callback = ncclSuccess;  // Only the stream's thread uses it.
};

Stream::Stream()
    : state_(std::make_shared<State>()),
      thread_(start_thread("weft-stream", [state = state_] { state->serve(); })) {}

Stream::~Stream() {
  {
    const std::lock_guard lock(state_->mutex);
    state_->closing = true;
    state_->work_came.notify_one();
  }
  if (thread_.get_id() == std::this_thread::get_id()) {
    thread_.detach();
  } else {
    thread_.join();
  }
}

void Stream::enqueue(Work work) {
  const std::lock_guard lock(state_->mutex);
  state_->queue.push_back(std::move(work));
  ++state_->enqueued;
  state_->work_came.notify_one();
}

void Stream::enqueue_callback(std::function<void(ncclResult_t)> callback) {
  enqueue([state = state_.get(), callback = std::move(callback)] {
    callback(std::exchange(state->for_callback, ncclSuccess));
  });
}

bool Stream::synchronize(std::optional<std::chrono::milliseconds> limit) {
  if (thread_.get_id() == std::this_thread::get_id())
    fail(ncclInvalidUsage, "a callback cannot wait for its own stream");
  std::unique_lock lock(state_->mutex);
  const auto drained = [&, goal = state_->enqueued] { return state_->finished >= goal; };
  if (!limit) {
    state_->work_ended.wait(lock, drained);
  } else if (!state_->work_ended.wait_for(lock, *limit, drained)) {
    return false;
  }
  if (const auto error = std::exchange(state_->unreported, std::nullopt)) throw Error(*error);
  return true;
}

void Stream::enqueue_on_all(std::span<Stream* const> streams, Work work, const Work& give_up) {
  if (streams.size() == 1 && streams[0] != nullptr) return streams[0]->enqueue(std::move(work));
  const auto meeting = std::make_shared<Meeting>(streams.size(), std::move(work));
  {
    const std::lock_guard lock(per_process<MeetingOrder>().mutex);
    for (Stream* stream : streams) {
      if (stream != nullptr) stream->enqueue([meeting] { meeting->attend(); });
    }
  }
  if (std::find(streams.begin(), streams.end(), nullptr) != streams.end()) meeting->attend(give_up);
}

}  // namespace weft::host
