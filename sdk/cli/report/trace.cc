#include "report/trace.h"

#include <fmt/core.h>

#include <charconv>
#include <limits>
#include <map>

#include "base/error.h"
#include "report/events.h"
#include "report/words.h"

namespace weft::cli::report {
namespace {

constexpr std::string_view kFormat = "weft-trace";
constexpr int64_t kVersion = 1;
constexpr Time kLatestEpoch = 4'000'000'000'000'000'000;

template <typename T>
std::optional<T> parse_whole(std::string_view text, int base) {
  T value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

int small_number(const Json& object, std::string_view key, int otherwise) {
  const auto value = field_or<int64_t>(object, key, otherwise);
  return value >= 0 && value < std::numeric_limits<int>::max() ? static_cast<int>(value) : otherwise;
}

class Reader {
 public:
  explicit Reader(Trace& trace) : trace_(trace) {}

  // False if it lacks what an event of its kind has.
  bool take(const Json& event) {
    const std::string_view category = text_of(event, "cat");
    const std::optional<Time> time = time_of(event["ts"]);
    if (time && (!has_time_ || *time < trace_.first_event)) trace_.first_event = *time;
    has_time_ |= time.has_value();
    const bool is_call = category == "collective" || category == "p2p";
    if (!is_call && category != "communicator" && category != "loss") return true;
    Json arguments;
    if (!time || event["args"].get(arguments) != simdjson::SUCCESS) return false;
    if (is_call) return take_call(event, arguments, *time);
    if (category == "communicator") return take_handle(arguments);
    dropped_ = field_or<uint64_t>(arguments, "calls", dropped_);
    return true;
  }

  uint64_t dropped() const { return dropped_; }

 private:
  bool take_handle(const Json& arguments) {
    Handle handle{.name = std::string(text_of(arguments, "comm")),
                  .instance = std::string(text_of(arguments, "instance")),
                  .parent = std::string(text_of(arguments, "parent")),
                  .rank = small_number(arguments, "rank", -1),
                  .size = small_number(arguments, "ranks", 0),
                  .device = small_number(arguments, "device", -1)};
    if (handle.rank < 0 || handle.instance.empty()) return false;
    int64_t member = 0;
    handle.rank_in_ancestor = arguments["members"].at(handle.rank).get(member) == simdjson::SUCCESS
                                  ? static_cast<int>(member)
                                  : handle.rank;
    handles_[field_or<int64_t>(arguments, "handle", -1)] = trace_.handles.size();
    trace_.handles.push_back(std::move(handle));
    return true;
  }

  bool take_call(const Json& event, const Json& arguments, Time began) {
    Call call{.began = began, .event = trace_.events};
    Numbers numbers;
    std::optional<uint64_t> id;
    for (const auto [key, value] : arguments) {
      if (key == "error") ++trace_.failed_calls;
      if (key == "error" || key == "captured") return true;
      if (key == "untimed") call.is_timed = false;
      if (std::string_view text;
          key == "id" && value.get(text) == simdjson::SUCCESS && text.starts_with("0x"))
        id = parse_whole<uint64_t>(text.substr(2), 16);
      if (int64_t number = 0; value.get(number) == simdjson::SUCCESS) numbers.take(key, number);
    }
    const std::optional<Time> duration = time_of(event["dur"]);
    const auto handle = handles_.find(numbers.handle);
    if (!duration || *duration < 0 || handle == handles_.end() || (!id && numbers.nth < 0)) return false;

    const std::string_view name = text_of(event, "name");
    call.collective = collective_named(name);
    call.communicator = handle->second;
    call.rank = trace_.handles[call.communicator].rank;
    call.bytes = std::max<int64_t>(numbers.bytes, 0);
    call.issued = began - std::clamp<Time>(numbers.queued, 0, kLatestEpoch / 10);
    call.ended = began + std::max<Time>(*duration, 1);
    call.is_root = name == "Send" || numbers.root == call.rank;
    call.id = id.value_or(numbers.nth);
    if (!id) {
      trace_.lacks_ids = true;
      const auto pair = [](uint64_t from, uint64_t to) { return (from + 1) << 32 | to; };
      call.strand = name == "Send"   ? pair(call.rank, numbers.peer)
                    : name == "Recv" ? pair(numbers.peer, call.rank)
                                     : call.collective - kCollectives.data();
    }
    trace_.calls.push_back(call);
    return true;
  }

  // A call's arguments, gathered in one pass: looking each up would take as long as the parsing.
  struct Numbers {
    int64_t handle = -1, nth = -1, bytes = 0, root = -1, peer = 0, queued = 0;

    void take(std::string_view key, int64_t value) {
      if (key == "handle") handle = value;
      if (key == "nth") nth = value;
      if (key == "bytes") bytes = value;
      if (key == "root") root = value;
      if (key == "peer") peer = value;
      if (key == "queued_ns") queued = value;
    }
  };

  Trace& trace_;
  std::map<int64_t, uint32_t> handles_;
  bool has_time_ = false;
  uint64_t dropped_ = 0;
};

std::optional<Trace> read_or_throw(const std::filesystem::path& path, Notes& notes) {
  const std::string file = path.string();
  if (std::error_code error; !std::filesystem::is_regular_file(path, error))
    fail(ncclInvalidArgument, "cannot read {}: {}", file, error ? error.message() : "it is not a plain file");
  if (std::filesystem::is_empty(path)) fail(ncclInvalidArgument, "{} is empty", file);
  EventStream stream(path);
  const std::optional<Json> header = stream.next();
  if (!header && !stream.is_whole())
    fail(ncclInvalidArgument, "{} is cut short before its first event", file);
  const std::string_view format = header ? text_of(*header, "format") : "";
  if (format == kMergedFormat) return std::nullopt;
  const auto version = header ? field_or<int64_t>(*header, "version", 0) : 0;
  if (format != kFormat || version < 1)
    fail(ncclInvalidArgument, "{} is not from Weft's trace profiler", file);
  if (version > kVersion)
    fail(ncclInvalidArgument, "{} has version {} of the format, which is newer than this weft's {}", file,
         version, kVersion);

  Trace trace{.path = path,
              .host = std::string(text_of(*header, "host")),
              .pid = field_or<int64_t>(*header, "pid", 0),
              .boot = std::string(text_of(*header, "clock")),
              .epoch = std::clamp(parse_whole<Time>(text_of(*header, "epoch_ns"), 10).value_or(0),
                                  -kLatestEpoch / 10, kLatestEpoch)};
  Reader reader(trace);
  size_t incomplete = 0;
  for (; const std::optional<Json> event = stream.next(); ++trace.events)
    incomplete += reader.take(*event) ? 0 : 1;

  if (!stream.is_whole())
    notes.push_back(fmt::format("{} is cut short; it is used up to there, {}", file,
                                count_of(trace.calls.size(), "call")));
  if (const size_t bad = stream.damaged() + incomplete; bad > 0)
    notes.push_back(fmt::format("{} has {}; the rest of it is used", file, count_of(bad, "damaged event")));
  if (reader.dropped() > 0)
    notes.push_back(
        fmt::format("{} lacks {} that the profiler dropped", file, count_of(reader.dropped(), "call")));
  return trace;
}

}  // namespace

std::optional<Trace> read_trace(const std::filesystem::path& path, Notes& notes) {
  try {
    return read_or_throw(path, notes);
  } catch (const Error& error) {
    notes.push_back(fmt::format("{}; it is left out", error.what()));
    return std::nullopt;
  }
}

}  // namespace weft::cli::report
