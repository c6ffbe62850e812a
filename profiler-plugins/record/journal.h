// The bytes of one recording, on their way to its file.
#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "common/brief_mutex.h"
#include "common/output_file.h"
#include "common/writer.h"
#include "record/format.h"

namespace weft::profilers::record {

// Callers only copy their entries to memory that the writer's thread has made ready. Where it is safe, that
// memory is the file's own, so the kernel keeps every entry of a process that is killed. Elsewhere the thread
// copies it to the file.
class Journal {
 public:
  using Bytes = std::span<const std::byte>;

  Writer& writer() { return writer_; }

  // The right to append. The writer must be in use.
  class Pen {
   public:
    explicit Pen(Journal& journal) : journal_(journal), lock_(journal.mutex_) {}

    bool is_at_start() const { return journal_.position_ == sizeof(recording::Header); }

    // One entry, which readers see whole or not at all. The parts follow it.
    template <typename Entry, typename... Parts>
    void append(Entry entry, Parts... parts) const {
      entry.bytes = (sizeof entry + ... + parts.size_bytes());
      journal_.put(std::as_bytes(std::span(&entry, 1)));
      (journal_.put(std::as_bytes(parts)), ...);
      journal_.commit();
    }

   private:
    Journal& journal_;
    std::lock_guard<BriefMutex> lock_;
  };

 private:
  static constexpr std::chrono::milliseconds kPeriod{20};

  // A stretch of the file.
  struct Segment {
    uint64_t first = 0;
    uint64_t end = 0;
    std::shared_ptr<std::byte> memory;  // Null if there is none to be had.
    int error = 0;
  };

  void put(Bytes bytes);
  void commit();
  void turn_to_next_segment();
  void stop(int error);

  Segment make_segment(uint64_t first, size_t bytes);
  void prepare_spare(uint64_t first);

  void open();
  void write();
  void copy(const std::deque<Segment>& segments, recording::Header header);
  void close();

  std::optional<OutputFile> file_;
  bool is_mapped_ = false;

  BriefMutex mutex_;
  recording::Header header_;
  Segment mapped_header_;
  uint64_t position_ = 0;  // It is ahead of the header's count within an entry.
  uint64_t call_for_spare_at_ = 0;
  Segment current_;
  std::deque<Segment> filled_;

  std::mutex spare_mutex_;  // Taken after the other, if both are.
  std::optional<Segment> spare_;
  uint64_t prepared_to_ = 0;

  recording::Header copied_;  // As it is in a file that is not mapped. The writer's alone.
  Writer writer_{"weft-record", kPeriod, {[this] { open(); }, [this] { write(); }, [this] { close(); }}};
};

}  // namespace weft::profilers::record
