#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "report/findings.h"

namespace weft::cli::report {

std::vector<std::string> summarize(const Findings& findings);
void write_page(const Findings& findings, std::ostream& out);
// Reads the job's traces again, and holds none of them in memory.
void write_merged_trace(const Findings& findings, std::ostream& out);

}  // namespace weft::cli::report
