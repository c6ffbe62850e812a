// Runs the real `weft` command the way a user does: from a shell.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <string>
#include <vector>

namespace weft::test {

struct Outcome {
  int status = 0;
  std::string output;  // Standard output and error together.

  std::vector<std::string> lines() const;
};

class ShellTest : public testing::Test {
 protected:
  ShellTest();
  ~ShellTest() override;

  // Runs bash in an empty folder, with `weft` on its PATH and no launcher's variables. In the script,
  // `await FILE...` waits until files have content, and `ended FILE...` until the pids in them are dead.
  Outcome shell(const std::string& script) const;

  const std::filesystem::path folder_;
};

}  // namespace weft::test
