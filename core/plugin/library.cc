#include "plugin/library.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <boost/algorithm/string/trim.hpp>
#include <boost/dll/runtime_symbol_info.hpp>
#include <boost/dll/shared_library.hpp>
#include <fstream>
#include <sstream>

#include "base/error.h"
#include "base/param.h"
#include "base/per_process.h"

namespace weft::plugin {
namespace {

namespace dll = boost::dll;
namespace fs = std::filesystem;

// NCCL's word for a plugin that is linked into the program.
constexpr std::string_view kInProgram = "STATIC_PLUGIN";

// The file that holds this code. The loader's name for it will not do: that may be relative to a working
// directory that the program has since left, or a link from outside the tree.
fs::path own_file() {
  const auto here = reinterpret_cast<uintptr_t>(&own_file);
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);) {
    uintptr_t begin = 0;
    uintptr_t end = 0;
    char dash = 0;
    std::istringstream(line) >> std::hex >> begin >> dash >> end;
    if (const size_t path = line.find('/'); begin <= here && here < end && path != std::string::npos) {
      return line.substr(path);
    }
  }
  return fs::weakly_canonical(dll::symbol_location(own_file));  // There is no /proc.
}

// PREFIX/lib/libweft.so has the folder beside it; PREFIX/bin/weft reaches it through the prefix.
fs::path bundled_folder() {
  const fs::path home = own_file().parent_path();
  std::error_code unreadable;
  return fs::is_directory(home / "weft", unreadable) ? home / "weft" : home.parent_path() / "lib/weft";
}

std::string file_name(std::string_view kind, std::string_view name) {
  return fmt::format("libnccl-{}-{}.so", kind, name);
}

std::vector<std::string> paths_for(std::string_view kind, const std::string& entry) {
  if (same_word(entry, kInProgram)) return {std::string(kInProgram)};
  if (entry.find('/') != std::string::npos) return {entry};
  const bool whole_name = entry.starts_with("lib") && entry.ends_with(".so");
  const std::string file = whole_name ? entry : file_name(kind, entry);
  std::vector<std::string> paths{file, bundled_folder() / file};
  if (!whole_name) paths.insert(paths.begin(), entry);
  return paths;
}

struct Loading {
  std::mutex mutex;
};

}  // namespace

Library::Library(const std::string& path) : library_(std::make_shared<dll::shared_library>()), path_(path) {
  // Boost reads the loader's records, which another thread's dlopen may have just written, without its lock.
  const std::lock_guard lock(per_process<Loading>().mutex);
  // Without search_system_folders, Boost would take a bare name from the working directory.
  const auto mode = dll::load_mode::rtld_now | dll::load_mode::rtld_local |
                    dll::load_mode::search_system_folders | static_cast<dll::load_mode::type>(RTLD_NODELETE);
  std::error_code failed;
  library_->load(path == kInProgram ? dll::program_location() : fs::path(path), mode, failed);
  if (failed) {
    const char* cause = dlerror();  // Boost's own code is the same for every failure.
    throw Error(ncclInvalidUsage, cause != nullptr ? cause : failed.message());
  }
  if (path != kInProgram) path_ = library_->location();
}

Library Library::open(const std::vector<std::string>& paths) {
  std::vector<std::string> causes;
  for (const std::string& path : paths) {
    try {
      return Library(path);
    } catch (const Error& error) {
      const std::string cause = error.what();
      causes.push_back(cause.starts_with(path + ":") ? cause : fmt::format("{}: {}", path, cause));
    }
  }
  fail(ncclInvalidUsage, "{}", fmt::join(causes, "; "));
}

const void* Library::symbol(const std::string& name) const {
  return library_->has(name) ? &library_->get<const std::byte>(name) : nullptr;
}

std::vector<Candidate> external_candidates(std::string_view kind, const std::optional<std::string>& setting) {
  if (!setting) {
    const std::string file = fmt::format("libnccl-{}.so", kind);
    return {{Candidate::Origin::implicit, file, {file}}};
  }
  std::vector<Candidate> candidates;
  std::istringstream list(*setting);
  for (std::string entry; std::getline(list, entry, ',');) {
    boost::algorithm::trim(entry);
    if (entry.empty() || same_word(entry, "none")) continue;
    candidates.push_back({Candidate::Origin::named, entry, paths_for(kind, entry)});
  }
  return candidates;
}

Candidate bundled_candidate(std::string_view kind, std::string_view name) {
  const std::string file = file_name(kind, name);
  return {Candidate::Origin::bundled, file, {bundled_folder() / file}};
}

}  // namespace weft::plugin
