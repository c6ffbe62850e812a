#include "cli/shell.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <system_error>

namespace weft::test {
namespace {

constexpr const char* kPrelude = R"sh(
  exec 2>&1 </dev/null
  cd "$TEST_FOLDER" || exit
  PATH=$TEST_BIN:$PATH
  unset RANK WORLD_SIZE "${!OMPI_@}" "${!PMI@}" "${!SLURM_@}"
  await() { for file; do until [[ -s $file ]]; do sleep 0.01; done; done; }
  ended() { for pid in $(cat "$@"); do while grep -qs '^State:.[^Z]' /proc/$pid/status; do sleep 0.01; done; done; }
  export -f await ended
)sh";

std::filesystem::path make_folder() {
  std::string path = testing::TempDir() + "weft-cli-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) throw std::system_error(errno, std::generic_category(), path);
  return path;
}

}  // namespace

std::vector<std::string> Outcome::lines() const {
  std::vector<std::string> lines;
  std::istringstream stream(output);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

ShellTest::ShellTest() : folder_(make_folder()) {}

ShellTest::~ShellTest() { std::filesystem::remove_all(folder_); }

Outcome ShellTest::shell(const std::string& script) const {
  setenv("TEST_FOLDER", folder_.c_str(), 1);
  setenv("TEST_BIN", WEFT_BIN_DIRECTORY, 1);
  setenv("TEST_SCRIPT", (kPrelude + script).c_str(), 1);
  FILE* pipe = popen(R"(timeout -k 5 120 env --default-signal bash -c "$TEST_SCRIPT")", "r");
  if (pipe == nullptr) throw std::system_error(errno, std::generic_category(), "popen");
  Outcome outcome;
  for (int c = 0; (c = std::fgetc(pipe)) != EOF;) outcome.output += static_cast<char>(c);
  const int wait_status = pclose(pipe);
  outcome.status = WEXITSTATUS(wait_status);
  return outcome;
}

}  // namespace weft::test
