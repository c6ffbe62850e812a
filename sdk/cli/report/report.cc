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
fs::path publish(const fs::path& path, const Findings& findings,
                 void (*write)(const Findings&, std::ostream&)) {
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
  return path;
}

std::vector<fs::path> write_files(const Findings& findings, const fs::path& folder) {
  std::error_code ignored;  // Writing there gives the better message.
  fs::create_directories(folder, ignored);
  std::vector<fs::path> files{publish(folder / kPageFile, findings, write_page)};
  if (!findings.job.traces.empty())
    files.push_back(publish(folder / kMergedFile, findings, write_merged_trace));
  return files;
}

void print_findings(const Findings& findings) {
  for (const std::string& line : summarize(findings)) print_line("{}", printable(line));
  for (const std::string& note : findings.notes) complain("{}", printable(note));
}

}  // namespace
}  // namespace report

int make_report(const ReportOptions& options) {
  const report::Findings findings = report::investigate(options.folder);
  if (findings.job.traces.empty() && findings.recordings == 0) {
    report::print_findings(findings);
    complain(
        "'{}' has no trace or recording that can be used. Run the job with NCCL_PROFILER_PLUGIN=trace,record "
        "and that folder as WEFT_OUTPUT_DIR",
        printable(options.folder));
    return EXIT_FAILURE;
  }
  // The files come first, since a pipe into `head` would end the command. The summary does not depend on
  // them.
  std::vector<std::filesystem::path> files;
  try {
    files = report::write_files(findings, options.output.empty() ? options.folder : options.output);
  } catch (const Error&) {
    report::print_findings(findings);
    throw;
  }
  report::print_findings(findings);
  for (const std::filesystem::path& file : files) print_line("Wrote {}", printable(file.string()));
  return EXIT_SUCCESS;
}

}  // namespace weft::cli
