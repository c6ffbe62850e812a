#include "report/events.h"

#include <algorithm>

#include "base/error.h"

namespace weft::cli::report {
namespace {

constexpr size_t kReadAtOnce = size_t{256} << 10;
constexpr size_t kLongestEvent = size_t{16} << 20;
constexpr int kDepthOfEvents = 2;

}  // namespace

EventStream::EventStream(const std::filesystem::path& path) : path_(path), file_(path, std::ios::binary) {
  if (!file_) fail_system("read " + path.string());
}

std::optional<Json> EventStream::next() {
  while (const auto text = next_text()) {
    Json event;
    if (parser_.parse(text->data(), text->size(), false).get(event) == simdjson::SUCCESS) return event;
    ++damaged_;
  }
  return std::nullopt;
}

std::optional<std::string_view> EventStream::next_text() {
  do {
    const char* const text = buffer_.data();
    for (size_t at = at_; at < end_; ++at) {
      if (is_in_string_) {
        while (at < end_ && text[at] != '"' && text[at] != '\n') at += text[at] == '\\' ? 2 : 1;
        is_in_string_ = at >= end_;
        at_ = at;
      } else if (text[at] == '"') {
        is_in_string_ = true;
      } else if (text[at] == '{') {
        // The profiler begins each event's line with a comma, which shows where to go on after damage.
        if (depth_ != kDepthOfEvents - 1 && at >= 2 && text[at - 1] == ',' && text[at - 2] == '\n') {
          depth_ = kDepthOfEvents - 1;
          ++damaged_;
        }
        if (++depth_ == kDepthOfEvents) start_ = at;
      } else if (text[at] == '}' && depth_-- == kDepthOfEvents) {
        at_ = at + 1;
        return std::string_view(text + start_, at_ - start_);
      }
    }
    at_ = std::max(at_, end_);  // It is one more if an escape was cut in two.
  } while (read_more());
  return std::nullopt;
}

bool EventStream::read_more() {
  const size_t done = depth_ >= kDepthOfEvents ? start_ : end_;
  if (end_ - done > kLongestEvent) return false;
  buffer_.erase(0, done);
  start_ = 0;
  at_ -= done;
  end_ -= done;
  buffer_.resize(end_ + kReadAtOnce + simdjson::SIMDJSON_PADDING);
  file_.read(buffer_.data() + end_, kReadAtOnce);
  if (file_.bad()) fail_system("read " + path_.string());
  end_ += file_.gcount();
  return file_.gcount() > 0;
}

}  // namespace weft::cli::report
