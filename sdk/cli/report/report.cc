#include "report/report.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "output.h"
#include "report/outputs.h"

namespace weft::cli {
namespace report {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPageFile = "report.html";

// The file appears whole or not at all.
void publish(const fs::path& path, const Findings& findings, void (*write)(const Findings&, std::ostream&)) {
  struct Draft {
    fs::path path;
    ~Draft() { unlink(path.c_str()); }
  } const draft{fmt::format("{}.{}.part", path.string(), getpid())};
  std::ofstream out(draft.path, std::ios::binary);
  if (out) write(findings, out);
  if (out) out.close();
  if (!out || std::rename(draft.path.c_str(), path.c_str()) != 0) {
    fail(ncclSystemError, "cannot write '{}': {}; --output names another folder", printable(path.string()),
         std::generic_category().message(errno));
  }
  print_line("Wrote {}", printable(path.string()));
}

}  // namespace
}  // namespace report

int make_report(const ReportOptions& options) {
  using namespace report;
  const Findings findings = investigate(options.folder);
  for (const std::string& line : summarize(findings)) print_line("{}", printable(line));
  for (const std::string& note : findings.notes) complain("{}", printable(note));
  if (findings.job.traces.empty() && findings.recordings == 0) {
    complain(
        "'{}' has no trace or recording that can be used. Run the job with NCCL_PROFILER_PLUGIN=trace,record "
        "and that folder as WEFT_OUTPUT_DIR",
        printable(options.folder));
    return EXIT_FAILURE;
  }
  const fs::path output = options.output.empty() ? options.folder : options.output;
  std::error_code ignored;  // Writing there gives the better message.
  fs::create_directories(output, ignored);
  publish(output / kPageFile, findings, write_page);
  if (!findings.job.traces.empty()) publish(output / kMergedFile, findings, write_merged_trace);
  return EXIT_SUCCESS;
}

}  // namespace weft::cli
