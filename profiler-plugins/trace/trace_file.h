#pragma once

#include <optional>

#include "common/brief_mutex.h"
#include "common/output_file.h"
#include "common/writer.h"
#include "trace/backlog.h"

namespace weft::profilers::trace {

// The process's trace. Each write goes over the last one's ending, so between writes it is whole JSON.
class TraceFile {
 public:
  Writer& writer() { return writer_; }

  // Never waits for the disk. The track must last until a write has followed.
  void add(Track& track, const Call& call);

 private:
  void open();
  void write();
  void write_events(size_t calls);
  void close();

  BriefMutex mutex_;
  Backlog filling_;
  uint64_t refused_ = 0;  // Since the last write.
  bool has_hurried_ = false;

  // The writer's own.
  alignas(64) Backlog draining_;
  std::optional<OutputFile> file_;
  Events events_;
  uint64_t length_ = 0;  // Without the ending.
  uint64_t lost_ = 0;
  bool has_failed_ = false;

  Writer writer_{"weft-trace",
                 std::chrono::milliseconds(250),
                 {[this] { open(); }, [this] { write(); }, [this] { close(); }}};
};

}  // namespace weft::profilers::trace
