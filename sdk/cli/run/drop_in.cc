#include "run/drop_in.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "base/error.h"

namespace weft::cli {
namespace {

void extend_list(const char* variable, const std::string& entry, bool in_front) {
  const char* old = std::getenv(variable);
  std::string list = entry;
  if (old != nullptr && *old != '\0') list = in_front ? entry + ":" + old : old + (":" + entry);
  if (setenv(variable, list.c_str(), 1) != 0) fail_system("set the ranks' environment");
}

}  // namespace

// A search path is not enough, since a program's own, such as PyTorch's, comes first.
void select_drop_in() {
  const auto prefix = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  const std::string folder = prefix / "lib/weft/drop-in/lib";
  if (folder.find_first_of(":;") != std::string::npos)
    fail(ncclInvalidUsage, "--drop-in cannot name {} to the loader, as it has a ':' or a ';'", folder);
  extend_list("LD_LIBRARY_PATH", folder, /*in_front=*/true);
  for (const std::string file : {"libnccl.so.2", "librccl.so.1"}) {
    const std::string path = std::filesystem::path(folder) / file;
    if (access(path.c_str(), R_OK) != 0) fail_system("read " + path);
    // A blank would end the entry. Interposers and sanitizers that are there already must stay in front.
    extend_list("LD_PRELOAD", path.find(' ') == std::string::npos ? path : file, /*in_front=*/false);
  }
}

}  // namespace weft::cli
