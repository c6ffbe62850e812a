#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "report/clocks.h"
#include "report/costs.h"
#include "report/job.h"
#include "report/lateness.h"

namespace weft::cli::report {

// A sentence, and the lines that bear it out.
struct Statement {
  std::string headline;
  std::vector<std::string> details;
};

// All that the summary and the page show. Texts are as users wrote them, not yet escaped.
struct Findings {
  std::string folder;
  Notes notes;
  size_t recordings = 0;
  bool are_recordings_whole = true;
  std::vector<Statement> divergences;  // The cause first.
  Job job;                             // The rest is empty unless this has calls.
  std::vector<Clock> clocks;
  Lateness lateness;
  std::vector<Cost> costs;
};

inline constexpr std::string_view kMergedFile = "report.trace.json";

// Reads the traces and the recordings in the folder. Only a folder that cannot be listed is an error.
Findings investigate(const std::filesystem::path& folder);

}  // namespace weft::cli::report
