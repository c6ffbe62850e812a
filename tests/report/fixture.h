#pragma once

#include <fstream>
#include <sstream>

#include "cli/shell.h"
#include "report/outputs.h"
#include "report/simulation.h"

namespace weft::test {

using cli::report::Findings;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

class ReportTest : public ShellTest {
 protected:
  Findings investigate() const { return cli::report::investigate(folder_); }
  std::string verdict() const { return summarize(investigate()).at(0); }

  std::string read(const std::string& file) const {
    std::ostringstream text;
    text << std::ifstream(folder_ / file).rdbuf();
    return text.str();
  }

  void write(const std::string& file, const std::string& text) const {
    std::ofstream(folder_ / file) << text;
  }
};

inline std::string merged_trace(const Findings& findings) {
  std::ostringstream text;
  write_merged_trace(findings, text);
  return text.str();
}

inline std::string page(const Findings& findings) {
  std::ostringstream text;
  write_page(findings, text);
  return text.str();
}

}  // namespace weft::test
