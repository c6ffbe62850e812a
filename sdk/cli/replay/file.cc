#include "replay/file.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <system_error>

#include "base/error.h"
#include "record/format.h"

namespace weft::cli::recorded {
namespace {

namespace format = weft::recording;

constexpr int kMostRanks = 262'144;
constexpr uint32_t kLongestEntry = 16 << 20;

class Parser {
 public:
  Parser(Process& process, int64_t epoch) : process_(process), epoch_(epoch) {}

  // False if no recorder writes such an entry.
  bool take(format::Kind kind, std::string_view entry) {
    rest_ = entry;
    switch (kind) {
      case format::Kind::seat:
        return take_seat();
      case format::Kind::schedule:
        return take_schedule();
      case format::Kind::call:
        return take_call();
      case format::Kind::end:
        return take_end();
    }
    return false;
  }

 private:
  template <typename T>
  bool next(T* values, size_t count = 1) {
    if (rest_.size() / sizeof(T) < count) return false;
    std::copy_n(rest_.begin(), count * sizeof(T), reinterpret_cast<char*>(values));
    rest_.remove_prefix(count * sizeof(T));
    return true;
  }

  bool take_seat() {
    format::SeatEntry entry;
    if (!next(&entry) || entry.ranks > kMostRanks || entry.rank < 0 || entry.rank >= entry.ranks)
      return false;
    if (entry.members != 0 && entry.members != static_cast<uint32_t>(entry.ranks)) return false;
    std::vector<int> members(entry.members);
    if (!next(members.data(), members.size())) return false;
    process_.seats.push_back({&process_, nullptr, entry.instance, entry.parent, entry.ranks, entry.rank,
                              entry.machines, std::move(members), std::string(rest_)});
    return true;
  }

  bool take_schedule() {
    process_.schedules.emplace_back(rest_.substr(sizeof(format::ScheduleEntry)));
    return true;
  }

  bool take_call() {
    format::CallEntry entry;
    if (!next(&entry) || entry.seat >= process_.seats.size()) return false;
    Call call{.seat = &process_.seats[entry.seat],
              .count = entry.count,
              .issued = time(entry.issued),
              .group = entry.group,
              .peer = entry.peer,
              .func = entry.func,
              .type = entry.type,
              .op = entry.op,
              .in_place = (entry.flags & format::kInPlace) != 0,
              .async = (entry.flags & format::kAsync) != 0,
              .captured = (entry.flags & format::kCaptured) != 0};
    const int ranks = call.seat->ranks;
    const bool has_peer = call.is_rooted() || call.func == weftFuncSend || call.func == weftFuncRecv;
    if (has_peer && (call.peer < 0 || call.peer >= ranks)) return false;
    if (call.type < -1 || call.type >= ncclNumTypes || call.op < -1 || call.op > ncclNumOps) return false;
    if (call.func == weftFuncBarrier && call.count != 0) return false;
    if (entry.schedule != format::kNoSchedule) {
      if (entry.schedule >= process_.schedules.size()) return false;
      call.schedule = &process_.schedules[entry.schedule];
    }
    if (call.func == weftFuncAlltoAllv && !rest_.empty()) {
      std::vector<uint64_t>& counts = process_.counts.emplace_back(2 * ranks);
      if (!next(counts.data(), counts.size())) return false;
      call.counts = counts.data();
    }
    process_.calls.push_back(call);
    return true;
  }

  bool take_end() {
    format::EndEntry entry;
    if (!next(&entry) || entry.call >= process_.calls.size() || entry.result >= ncclNumResults) return false;
    Call& call = process_.calls[entry.call];
    call.result = entry.result;
    if (entry.started != 0 && entry.started <= entry.ended) {
      call.started = time(entry.started);
      call.ended = time(entry.ended);
    }
    return true;
  }

  // Never negative, so that any two can be subtracted.
  int64_t time(uint64_t monotonic) const { return static_cast<int64_t>((monotonic + epoch_) & INT64_MAX); }

  Process& process_;
  int64_t epoch_;
  std::string_view rest_;
};

format::Header read_header(std::istream& file) {
  format::Header header{.magic = {}};
  file.read(reinterpret_cast<char*>(&header), sizeof header);
  const auto got = static_cast<size_t>(file.gcount());
  if (std::memcmp(header.magic.data(), format::kMagic.data(), std::min(got, format::kMagic.size())) != 0)
    fail(ncclInvalidArgument, "it is not a recording");
  if (got >= offsetof(format::Header, error) && header.version > format::kVersion) {
    fail(ncclInvalidArgument, "it has version {}, which is newer than the {} that this weft reads",
         header.version, format::kVersion);
  }
  if (got < sizeof header) fail(ncclInvalidArgument, "it is cut short after {} bytes", got);
  if (header.version == 0 || header.bytes < sizeof header) fail(ncclInvalidArgument, "its header is damaged");
  return header;
}

void read_into(Process& process) {
  if (!std::filesystem::is_regular_file(process.path)) {
    fail(ncclInvalidArgument, "{}", exists(process.path) ? "it is not a file" : "it does not exist");
  }
  std::ifstream file(process.path, std::ios::binary);
  if (!file) fail_system("open it");
  const format::Header header = read_header(file);
  process.host.assign(header.host.data(), strnlen(header.host.data(), header.host.size()));
  process.pid = header.pid;
  process.lag_ms = header.lag_ms;

  Parser parser(process, header.epoch);
  std::string bytes;
  format::Entry entry{0, format::Kind::seat};
  for (uint64_t at = sizeof header; at < header.bytes; at += entry.bytes) {
    const auto read = [&](size_t from, size_t to) {
      bytes.resize(to);
      if (!file.read(bytes.data() + from, to - from))
        fail(ncclInvalidArgument, "it is cut short after {} of {} bytes", at + from + file.gcount(),
             header.bytes);
    };
    read(0, sizeof entry);
    std::memcpy(&entry, bytes.data(), sizeof entry);
    const bool fits =
        entry.bytes >= sizeof entry && entry.bytes <= kLongestEntry && entry.bytes <= header.bytes - at;
    if (fits) read(sizeof entry, entry.bytes);
    if (!fits || !parser.take(entry.kind, bytes)) fail(ncclInvalidArgument, "it is damaged at byte {}", at);
  }
  if (header.error != 0) {
    fail(ncclSystemError, "its process could not write the rest: {}",
         std::generic_category().message(header.error));
  }
  if (process.calls.empty()) fail(ncclInvalidArgument, "it holds no call");
}

}  // namespace

std::unique_ptr<Process> read_file(const std::filesystem::path& path, std::vector<std::string>& warnings) {
  auto process = std::make_unique<Process>();
  process->path = path;
  try {
    read_into(*process);
  } catch (const std::exception& error) {
    process->is_whole = false;
    const size_t calls = process->calls.size();
    warnings.push_back(
        fmt::format("{}: {}; {}", path.string(), error.what(),
                    calls == 0 ? "it is left out" : fmt::format("its first {} calls are used", calls)));
  }
  return process->calls.empty() ? nullptr : std::move(process);
}

}  // namespace weft::cli::recorded
