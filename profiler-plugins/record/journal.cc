#include "record/journal.h"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

namespace weft::profilers::record {
namespace {

// A multiple of every page size.
constexpr size_t kSmallestSegment = 64 << 10;
constexpr size_t kLargestSegment = 1 << 20;
constexpr size_t kMostUnwrittenSegments = 64;

// A store to a mapping raises SIGBUS if the file system has to find room for it or to ask a server, and that
// fails. These overwrite in place, on this machine.
bool is_safe_to_map(int descriptor) {
  struct statfs about {};
  if (fstatfs(descriptor, &about) != 0) return false;
  return about.f_type == EXT4_SUPER_MAGIC || about.f_type == XFS_SUPER_MAGIC || about.f_type == TMPFS_MAGIC ||
         about.f_type == OVERLAYFS_SUPER_MAGIC;
}

std::shared_ptr<std::byte> map(int descriptor, uint64_t offset, size_t bytes) {
  const int kind = descriptor < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, kind, descriptor, descriptor < 0 ? 0 : offset);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, bytes, MADV_POPULATE_WRITE);  // Before Linux 5.14, the callers take the page faults.
  return {static_cast<std::byte*>(memory), [bytes](std::byte* first) { munmap(first, bytes); }};
}

recording::Header& header_in(std::byte* memory) { return *reinterpret_cast<recording::Header*>(memory); }

std::string_view as_text(const void* memory, size_t bytes) {
  return {static_cast<const char*>(memory), bytes};
}

}  // namespace

void Journal::put(Bytes bytes) {
  while (!bytes.empty() && header_.error == 0) {
    if (position_ == current_.end) {
      turn_to_next_segment();
      continue;
    }
    const size_t fitting = std::min<uint64_t>(bytes.size(), current_.end - position_);
    std::memcpy(current_.memory.get() + (position_ - current_.first), bytes.data(), fitting);
    position_ += fitting;
    bytes = bytes.subspan(fitting);
  }
}

void Journal::commit() {
  if (header_.error != 0) return;
  header_.bytes = position_;
  if (is_mapped_)
    std::atomic_ref(header_in(mapped_header_.memory.get()).bytes).store(position_, std::memory_order_release);
  if (position_ < call_for_spare_at_) return;
  call_for_spare_at_ = UINT64_MAX;
  writer_.hurry();
}

// A caller that has outrun the writer's thread does its work, so that nothing is dropped.
void Journal::turn_to_next_segment() {
  if (!is_mapped_ && filled_.size() == kMostUnwrittenSegments) return stop(ENOBUFS);
  prepare_spare(position_);
  const std::lock_guard lock(spare_mutex_);
  Segment next = *std::exchange(spare_, std::nullopt);
  if (next.error != 0) return stop(next.error);
  if (current_.memory) filled_.push_back(current_);
  current_ = std::move(next);
  call_for_spare_at_ = (current_.first + current_.end) / 2;
}

void Journal::stop(int error) {
  header_.error = error;
  if (mapped_header_.memory) header_in(mapped_header_.memory.get()).error = error;
  file_->warn_once("write", error);
}

// Written zeros take their room now, when a full disk is only an error.
Journal::Segment Journal::make_segment(uint64_t first, size_t bytes) {
  static constinit std::array<char, kSmallestSegment> zeros{};
  Segment segment{.first = first / kSmallestSegment * kSmallestSegment};
  segment.end = segment.first + bytes;
  for (uint64_t at = first; is_mapped_ && at < segment.end;) {
    const size_t part = kSmallestSegment - at % kSmallestSegment;
    segment.error = file_->try_write_at(at, as_text(zeros.data(), part));
    if (segment.error != 0) return segment;
    at += part;
  }
  segment.memory = map(is_mapped_ ? file_->descriptor() : -1, segment.first, bytes);
  if (!segment.memory) segment.error = errno;
  return segment;
}

void Journal::prepare_spare(uint64_t first) {
  const std::lock_guard lock(spare_mutex_);
  if (spare_ || first < prepared_to_) return;
  spare_ = make_segment(first, std::clamp(std::bit_floor(first), kSmallestSegment, kLargestSegment));
  prepared_to_ = spare_->end;
}

void Journal::open() {
  const std::lock_guard lock(mutex_);
  if (file_ && !file_->is_superseded()) {
    file_->reopen();
  } else {
    file_.emplace("record", recording::kExtension);
    const Host host = this_host();
    position_ = sizeof header_;
    header_ = {.bytes = position_, .epoch = host.epoch_ns, .pid = static_cast<uint32_t>(getpid())};
    host.name.copy(header_.host.data(), header_.host.size() - 1);
  }
  copied_ = header_;
  if (header_.error != 0) return;
  if (!file_->is_open()) return stop(EBADF);
  is_mapped_ = is_safe_to_map(file_->descriptor());
  if (const int error = file_->try_write_at(0, as_text(&header_, sizeof header_))) return stop(error);
  if (is_mapped_) mapped_header_.memory = map(file_->descriptor(), 0, sizeof header_);
  is_mapped_ = mapped_header_.memory != nullptr;
  header_.lag_ms = is_mapped_ ? 0 : kPeriod.count();
  current_ = {position_, position_};
  call_for_spare_at_ = prepared_to_ = 0;
}

// Nothing slow is done under the callers' lock.
void Journal::write() {
  std::unique_lock lock(mutex_);
  std::deque<Segment> segments = std::exchange(filled_, {});
  segments.push_back(current_);
  const recording::Header header = header_;
  const bool wants_spare = call_for_spare_at_ == UINT64_MAX && header.error == 0;
  lock.unlock();

  if (wants_spare) prepare_spare(segments.back().end);
  if (!is_mapped_ && (header.bytes != copied_.bytes || header.error != copied_.error)) copy(segments, header);
}

void Journal::copy(const std::deque<Segment>& segments, recording::Header header) {
  int error = 0;
  for (const Segment& segment : segments) {
    const uint64_t first = std::max(segment.first, copied_.bytes);
    const uint64_t end = std::min(segment.end, header.bytes);
    if (error == 0 && first < end)
      error =
          file_->try_write_at(first, as_text(segment.memory.get() + (first - segment.first), end - first));
  }
  if (error != 0) {
    const std::lock_guard lock(mutex_);
    header_.bytes = copied_.bytes;
    stop(error);
    header = header_;
  }
  copied_ = header;
  file_->write_at(0, as_text(&header, sizeof header));
}

void Journal::close() {
  const std::lock_guard lock(mutex_);
  mapped_header_ = current_ = {};
  spare_.reset();
  if (!file_->is_open()) return;
  header_.lag_ms = 0;
  file_->write_at(0, as_text(&header_, sizeof header_));
  file_->cut_to(header_.bytes);
  struct stat status {};
  if (fstat(file_->descriptor(), &status) == 0 && status.st_nlink == 0) stop(ENOENT);
  file_->close();
}

}  // namespace weft::profilers::record
