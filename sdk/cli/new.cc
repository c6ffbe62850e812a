#include "new.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <cctype>
#include <filesystem>
#include <fstream>
#include <map>

#include "check/rule.h"
#include "output.h"

namespace weft::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestName = 64;

const conformance::Suite& suite_named(const std::string& kind) {
  std::vector<std::string_view> kinds;
  for (const conformance::Suite& suite : conformance::suites()) {
    if (kind == suite.kind.word) return suite;
    kinds.emplace_back(suite.kind.word);
  }
  fail(ncclInvalidArgument, "there is no kind of plugin '{}'; there are {}", kind, fmt::join(kinds, ", "));
}

// It goes unquoted into file names, CMake, C++ strings, shell commands and comma lists.
void check_name(const std::string& name) {
  const auto is_alphanumeric = [](unsigned char c) { return std::isalnum(c) != 0; };
  const auto is_allowed = [&](char c) { return is_alphanumeric(c) || c == '_' || c == '-' || c == '.'; };
  if (name.size() > kLongestName || !is_alphanumeric(name[0]) ||
      !std::all_of(name.begin(), name.end(), is_allowed)) {
    fail(ncclInvalidArgument,
         "'{}' cannot name a plugin: use up to {} ASCII letters, digits, '_', '-' and '.', and begin with a "
         "letter or a digit",
         name, kLongestName);
  }
}

std::string read_file(const fs::path& path) {
  std::string text;
  if (!std::getline(std::ifstream(path), text, '\0')) fail_system("read " + path.string());
  return text;
}

void write_folder(const std::string& folder, const std::map<std::string, std::string>& files) {
  if (mkdir(folder.c_str(), ACCESSPERMS) != 0) {
    if (errno == EEXIST) fail(ncclInvalidArgument, "'{}' exists already", folder);
    fail_system(fmt::format("make the folder '{}'", folder));
  }
  for (const auto& [file, text] : files) {
    std::ofstream stream(fs::path(folder) / file);
    stream << text;
    stream.close();
    if (stream) continue;
    const int reason = errno;
    fs::remove_all(folder);
    fail_system(fmt::format("write '{}/{}'", folder, file), reason);
  }
}

}  // namespace

void write_plugin_project(const std::string& kind, const std::string& name) {
  const conformance::Suite& suite = suite_named(kind);
  check_name(name);
  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  const fs::path templates = prefix / "share/weft/templates";
  std::map<std::string, std::string> files{
      {"plugin.cc", read_file(templates / kind / "plugin.cc")},
      {"CMakeLists.txt", read_file(templates / "CMakeLists.txt.in")},
      {"README.md", read_file(templates / "README.md.in")},
  };
  for (auto& [file, text] : files) {
    boost::replace_all(text, "@NAME@", name);
    boost::replace_all(text, "@KIND@", kind);
    boost::replace_all(text, "@VARIABLE@", suite.variable);
    boost::replace_all(text, "@PREFIX@", prefix.string());  // Last, as it may hold anything.
  }
  write_folder(name, files);
  print_line("Wrote {0}/plugin.cc and its project. To build and test it:", name);
  print_line("  cmake -S {0} -B {0}/build\n  cmake --build {0}/build --target check", name);
}

}  // namespace weft::cli
