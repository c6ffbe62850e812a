#include "trace/trace_file.h"

#include <utility>

namespace weft::profilers::trace {

void TraceFile::add(Track& track, const Call& call) {
  std::unique_lock lock(mutex_);
  if (!filling_.add(track, call)) ++refused_;
  if (!filling_.is_ripe() || std::exchange(has_hurried_, true)) return;
  lock.unlock();
  writer_.hurry();
}

void TraceFile::open() {
  filling_.reserve();
  draining_.reserve();
  if (file_ && !file_->is_superseded()) return file_->reopen();
  file_.emplace("trace", ".json");
  length_ = lost_ = 0;
  has_failed_ = false;
  events_.add_header();
  write_events(0);
}

void TraceFile::write() {
  constexpr size_t kBytesAtOnce = 256 << 10;
  draining_.clear();
  uint64_t refused = 0;
  {
    const std::lock_guard lock(mutex_);
    std::swap(filling_, draining_);
    refused = std::exchange(refused_, 0);
    has_hurried_ = false;
  }
  if (refused > 0) {
    if (lost_ == 0 && !has_failed_)
      sdk::warn(fmt::format("calls end faster than {} can be written; it counts those that it lacks",
                            file_->path()));
    events_.add_loss(lost_ += refused);
  }
  size_t calls = 0;
  for (const auto& [track, call] : draining_.entries()) {
    if (!has_failed_) events_.add_call(*track, call);
    ++calls;
    if (events_.text().size() >= kBytesAtOnce) write_events(std::exchange(calls, 0));
  }
  if (calls > 0 || refused > 0) write_events(calls);
}

// After a failure only the count of lost calls goes on, since later events would refer to missing ones.
void TraceFile::write_events(size_t calls) {
  if (!has_failed_) {
    const size_t length = events_.text().size();
    events_.add_ending(lost_);
    has_failed_ = !file_->write_at(length_, events_.text());
    if (!has_failed_) length_ += length;
  }
  events_.clear();
  if (!has_failed_) return;
  lost_ += calls;
  if (length_ > 0) events_.add_ending(lost_);
  file_->write_at(length_, events_.text());
  file_->cut_to(length_ + events_.text().size());
  events_.clear();
}

void TraceFile::close() {
  file_->close();
  filling_ = {};
  draining_ = {};
  events_.release();
}

}  // namespace weft::profilers::trace
