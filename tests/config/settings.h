// What the tests of settings share. They enter Weft only in child processes, since it reads settings once.
#pragma once

#include <gmock/gmock.h>
#include <nccl.h>

#include <cstdlib>
#include <fstream>
#include <functional>
#include <sstream>
#include <string>

#include "base/scoped.h"
#include "cli/shell.h"
#include "support/driver.h"
#include "support/ranks.h"
#include "support/results.h"

namespace weft::test {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;

inline void set(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

inline std::string parameter(const char* key) {
  const char* value = "";
  int length = 0;
  EXPECT_OK(ncclParamGetParameter(key, &value, &length));
  return {value, static_cast<size_t>(length)};
}

inline std::string contents(const std::filesystem::path& file) {
  return (std::ostringstream() << std::ifstream(file).rdbuf()).str();
}

struct Printed {
  std::string out, err;
};

inline Printed printed_by(const std::function<void()>& body) {
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  body();
  return {testing::internal::GetCapturedStdout(), testing::internal::GetCapturedStderr()};
}

inline void make_a_communicator(ncclConfig_t* config = nullptr) {
  ncclUniqueId id{};
  ncclComm_t comm = nullptr;
  ASSERT_OK(ncclGetUniqueId(&id));
  ASSERT_OK(ncclCommInitRankConfig(&comm, 1, id, 0, config));
  EXPECT_OK(ncclCommDestroy(comm));
}

class WeftConfig : public ShellTest {
 protected:
  void save(const std::string& file, const std::string& bytes) const {
    std::filesystem::create_directories((folder_ / file).parent_path());
    std::ofstream(folder_ / file) << bytes;
  }

  // The warnings of `SETTINGS weft config`, then its rows that match `names`, with blanks squeezed.
  std::string config(const std::string& settings, const std::string& names) const {
    const Outcome outcome =
        shell("set -o pipefail; export WEFT_PLUGIN_PATH=" FAKES "; " + settings +
              " weft config 2>warnings >rows; status=$?; sed 's/.*NCCL WARN //' warnings;" + "grep -E '^(" +
              names + ") ' rows | tr -s ' '; exit $status");
    return outcome.output + (outcome.status != 0 ? "exit " + std::to_string(outcome.status) : "");
  }
};

}  // namespace weft::test
