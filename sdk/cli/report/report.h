#pragma once

#include <string>

namespace weft::cli {

struct ReportOptions {
  std::string folder;
  std::string output;  // Empty for the same folder.
};

// Returns the exit status.
int make_report(const ReportOptions& options);

}  // namespace weft::cli
