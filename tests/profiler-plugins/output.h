// Runs jobs under the bundled profilers, and reads what they write.
#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/scoped.h"
#include "support/ranks.h"

namespace weft::test {

using nlohmann::json;

inline constexpr const char* kOddName = "tp \"0\"\\é</script>";

class Output {
 public:
  Job for_job(const char* profilers, Job job = {}) const;

  const std::filesystem::path& folder() const { return scratch_.path(); }
  std::vector<std::filesystem::path> files(std::string_view extension) const;

  // Of the calling process, which must have just one.
  std::string own_text(std::string_view extension) const;

  // The events of a category from all traces, in the order of their writing.
  std::vector<json> events(std::string_view category) const;

  // One rank's calls of some categories. Each is its event's arguments, with "name", "ts" and "dur".
  std::vector<json> calls(int rank, const std::vector<std::string_view>& categories) const;

 private:
  ScratchFolder scratch_;
};

std::string text_of(const std::filesystem::path& file);
std::string warnings_of(const std::function<void()>& body);
size_t occurrences(std::string_view part, std::string_view text);

// Rank::comm becomes a communicator of that name.
void connect_as(Rank& me, const char* name);

std::string id_text(uint64_t id);
std::vector<json> column(const std::vector<json>& rows, const char* field);

// The object has each of those fields with that value, and none of those that are null.
void expect_fields(const json& object, const json& fields);

}  // namespace weft::test
