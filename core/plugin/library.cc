#include "plugin/library.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <link.h>

#include <boost/dll/runtime_symbol_info.hpp>
#include <boost/dll/shared_library.hpp>
#include <cstring>
#include <fstream>
#include <span>
#include <sstream>

#include <weft/detail/per_process.hpp>
#include "base/open_files.h"

namespace weft::plugin {
namespace {

namespace dll = boost::dll;
namespace fs = std::filesystem;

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

// Where the loader looks for a file name, but for its cache. The working directory is ".".
std::vector<fs::path> loaders_folders() {
  void* const program = dlopen(nullptr, RTLD_LAZY);
  Dl_serinfo sizes{};
  dlinfo(program, RTLD_DI_SERINFOSIZE, &sizes);
  std::vector<Dl_serinfo> room(sizes.dls_size / sizeof sizes + 1, sizes);
  dlinfo(program, RTLD_DI_SERINFO, room.data());
  std::vector<fs::path> folders;
  for (const Dl_serpath& folder : std::span(room[0].dls_serpath, sizes.dls_cnt))
    folders.emplace_back(folder.dls_name);
  return folders;
}

bool is_bare(const std::string& path) { return path.find('/') == std::string::npos; }

// An empty entry in LD_LIBRARY_PATH, which is an easy slip, has the loader search the working directory. If
// that would matter, its other folders are tried one by one.
std::vector<std::string> outside_working_directory(const std::string& path) {
  std::error_code unreadable;
  if (!is_bare(path) || !fs::exists(path, unreadable)) return {path};
  const std::vector<fs::path> folders = loaders_folders();
  std::vector<std::string> paths;
  for (const fs::path& folder : folders) {
    if (folder.is_absolute()) paths.push_back(folder / path);
  }
  return paths.size() < folders.size() ? paths : std::vector{path};
}

// The loader maps a half-copied library without a word, and the process then dies of SIGBUS.
void expect_whole(const std::string& path) {
  for (const fs::path& folder : is_bare(path) ? loaders_folders() : std::vector<fs::path>(1)) {
    const fs::path file = folder / path;
    ElfW(Ehdr) header{};
    if (!std::ifstream(file).read(reinterpret_cast<char*>(&header), sizeof header)) continue;
    const uintmax_t expected = header.e_shoff + uintmax_t{header.e_shnum} * header.e_shentsize;
    std::error_code unreadable;
    const uintmax_t found = fs::file_size(file, unreadable);
    const bool is_native =
        std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_ehsize == sizeof header;
    if (is_native && found < expected)
      fail(ncclInvalidUsage, "{}: the file is cut short, at {} of {} bytes", file.string(), found, expected);
    return;
  }
}

struct Loading {
  std::mutex mutex;
};

}  // namespace

Library::Library(const std::string& path) : library_(std::make_shared<dll::shared_library>()), path_(path) {
  expect_whole(path);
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
  std::vector<std::string> absent;
  for (const std::string& given : paths) {
    for (const std::string& path : outside_working_directory(given)) {
      try {
        return Library(path);
      } catch (const Error& error) {
        // Without a descriptor there is no telling whether the file exists.
        if (const Error named = naming_file_limit(error); named.code() == ncclSystemError) throw Error(named);
        // The loader begins with the file that it missed, which may be one that the plugin needs.
        const std::string cause = error.what();
        const bool is_about_path = cause.starts_with(path + ":");
        if (is_about_path && cause.ends_with(std::generic_category().message(ENOENT))) {
          absent.push_back(path);
        } else {
          causes.push_back(is_about_path ? cause : fmt::format("{}: {}", path, cause));
        }
      }
    }
  }
  const std::string missing = fmt::format("no such file: {}", fmt::join(absent, ", "));
  if (causes.empty()) throw Absent(ncclInvalidUsage, missing);
  if (!absent.empty()) causes.push_back(missing);
  fail(ncclInvalidUsage, "{}", fmt::join(causes, "; "));
}

// PREFIX/lib/libweft.so has the folder beside it; PREFIX/bin/weft reaches it through the prefix.
fs::path Library::bundled_folder() {
  static const fs::path& home = *new fs::path(own_file().parent_path());  // Usable during exit too.
  std::error_code unreadable;
  return fs::is_directory(home / "weft", unreadable) ? home / "weft" : home.parent_path() / "lib/weft";
}

const void* Library::symbol(const std::string& name) const {
  return library_->has(name) ? &library_->get<const std::byte>(name) : nullptr;
}

}  // namespace weft::plugin
