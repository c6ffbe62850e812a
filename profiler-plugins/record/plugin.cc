// The `record` profiler: each call's shape, group and time, for `weft replay`, `weft tune` and `weft report`.
#include <algorithm>
#include <vector>
#include <weft/detail/per_process.hpp>

#include "common/call_profiler.h"
#include "record/journal.h"

namespace weft::profilers::record {
namespace {

// Turns calls into entries, and numbers them. The journal's pen guards it.
class Recording {
 public:
  Writer& writer() { return journal_.writer(); }

  uint32_t add_seat(const Communicator& communicator) {
    const Journal::Pen pen(journal_);
    if (pen.is_at_start()) {
      seats_ = calls_ = 0;
      schedules_.clear();
    }
    pen.append(recording::SeatEntry{.instance = communicator.instance,
                                    .parent = communicator.parent,
                                    .ranks = communicator.ranks,
                                    .rank = communicator.rank,
                                    .machines = communicator.machines,
                                    .members = static_cast<uint32_t>(communicator.members.size())},
               std::span(communicator.members), std::span(communicator.name));
    return seats_++;
  }

  uint64_t add_call(uint32_t seat, int ranks, const Call& call) {
    const bool is_split = call.func == weftFuncSplit;
    const size_t counts = call.sendCounts != nullptr ? ranks : 0;
    const Journal::Pen pen(journal_);
    pen.append(recording::CallEntry{.func = static_cast<uint8_t>(call.func),
                                    .type = static_cast<int8_t>(call.datatype),
                                    .op = static_cast<int8_t>(call.op),
                                    .seat = seat,
                                    .peer = is_split ? call.color : call.peer,
                                    .flags = flags_of(call),
                                    .schedule = number_schedule(pen, call),
                                    .group = static_cast<uint32_t>(call.group),
                                    .count = is_split ? static_cast<uint32_t>(call.key) : call.count,
                                    .issued = call.issued},
               std::span(call.sendCounts, counts), std::span(call.recvCounts, counts),
               std::span(call.excluded, call.func == weftFuncShrink ? call.count : 0));
    return calls_++;
  }

  void add_end(uint64_t number, const Call& call) {
    Journal::Pen(journal_).append(recording::EndEntry{.result = static_cast<uint8_t>(call.result),
                                                      .call = number,
                                                      .started = call.started,
                                                      .ended = call.ended});
  }

 private:
  static uint16_t flags_of(const Call& call) {
    return (call.inPlace ? recording::kInPlace : 0) | (call.async ? recording::kAsync : 0) |
           (call.captured ? recording::kCaptured : 0);
  }

  // A host's names are constants, so their addresses tell them apart.
  uint16_t number_schedule(const Journal::Pen& pen, const Call& call) {
    if (call.algorithm == nullptr || call.protocol == nullptr) return recording::kNoSchedule;
    const std::pair names{call.algorithm, call.protocol};
    const auto known = std::find(schedules_.begin(), schedules_.end(), names);
    if (known != schedules_.end()) return known - schedules_.begin();
    if (schedules_.size() == kMostSchedules) return recording::kNoSchedule;
    const std::string text = std::string(call.algorithm) + "/" + call.protocol;
    schedules_.push_back(names);
    pen.append(recording::ScheduleEntry{}, std::span(text));
    return schedules_.size() - 1;
  }

  static constexpr size_t kMostSchedules = 256;

  Journal journal_;
  uint32_t seats_ = 0;
  uint64_t calls_ = 0;
  std::vector<std::pair<const char*, const char*>> schedules_;
};

class Recorder {
 public:
  explicit Recorder(const Communicator& communicator) : ranks_(communicator.ranks) {
    if (ranks_ == 0) {
      sdk::warn(
          "the record profiler records nothing: before version 4 of the ABI, no host tells it the ranks");
      return;
    }
    use_.emplace(recording_.writer());
    seat_ = recording_.add_seat(communicator);
  }

  uint64_t issue(const Call& call) { return use_ ? recording_.add_call(seat_, ranks_, call) : 0; }

  void end(const Call& call, uint64_t number) {
    if (use_) recording_.add_end(number, call);
  }

 private:
  Recording& recording_ = per_process<Recording>();
  std::optional<Writer::Use> use_;
  int ranks_;
  uint32_t seat_ = 0;
};

[[gnu::destructor]] void write_at_exit() {
  sdk::guard([] { per_process<Recording>().writer().before_exit(); });
}

}  // namespace
}  // namespace weft::profilers::record

WEFT_EXPORT_PROFILER(weft::profilers::CallProfiler<weft::profilers::record::Recorder>, "record");
