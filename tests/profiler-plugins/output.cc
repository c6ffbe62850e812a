#include "profiler-plugins/output.h"

#include <unistd.h>

#include <cinttypes>

#include "support/results.h"

namespace weft::test {

Job Output::for_job(const char* profilers, Job job) const {
  job.settings.insert(job.settings.begin(),
                      {{"NCCL_PROFILER_PLUGIN", profilers}, {"WEFT_OUTPUT_DIR", folder().c_str()}});
  return job;
}

std::vector<std::filesystem::path> Output::files(std::string_view extension) const {
  std::vector<std::filesystem::path> found;
  for (const auto& entry : std::filesystem::directory_iterator(folder())) {
    if (entry.path().extension() == extension) found.push_back(entry.path());
  }
  return found;
}

std::string Output::own_text(std::string_view extension) const {
  for (const auto& file : files(extension)) {
    if (file.stem().string().ends_with("-" + std::to_string(getpid()))) return text_of(file);
  }
  ADD_FAILURE() << "this process has no " << extension;
  return "";
}

std::vector<json> Output::events(std::string_view category) const {
  std::vector<json> found;
  for (const auto& file : files(".json")) {
    const json trace = json::parse(text_of(file));
    for (const json& event : trace.at("traceEvents")) {
      if (event.value("cat", "") == category) found.push_back(event);
    }
  }
  return found;
}

std::vector<json> Output::calls(int rank, const std::vector<std::string_view>& categories) const {
  std::vector<json> found;
  for (const std::string_view category : categories) {
    for (const json& event : events(category)) {
      if (event.at("args").at("rank") != rank) continue;
      json& call = found.emplace_back(event.at("args"));
      for (const char* field : {"name", "ts", "dur"}) call[field] = event.at(field);
    }
  }
  return found;
}

std::string text_of(const std::filesystem::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

std::string warnings_of(const std::function<void()>& body) {
  testing::internal::CaptureStderr();
  body();
  return testing::internal::GetCapturedStderr();
}

size_t occurrences(std::string_view part, std::string_view text) {
  size_t count = 0;
  for (size_t at = text.find(part); at != text.npos; at = text.find(part, at + 1)) ++count;
  return count;
}

void connect_as(Rank& me, const char* name) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.commName = name;
  EXPECT_OK(ncclCommInitRankConfig(&me.comm, me.size, me.share_id(), me.rank, &config));
}

std::string id_text(uint64_t id) {
  std::array<char, 19> text{};
  std::snprintf(text.data(), text.size(), "0x%016" PRIx64, id);
  return text.data();
}

std::vector<json> column(const std::vector<json>& rows, const char* field) {
  std::vector<json> values;
  values.reserve(rows.size());
  for (const json& row : rows) values.push_back(row.value(field, json()));
  return values;
}

void expect_fields(const json& object, const json& fields) {
  for (const auto& [name, value] : fields.items())
    EXPECT_EQ(object.value(name, json()), value) << name << " in " << object;
}

}  // namespace weft::test
