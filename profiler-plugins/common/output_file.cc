#include "common/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <utility>
#include <weft/detail/net_settings.hpp>

#include "common/call.h"

namespace weft::profilers {
namespace {

namespace fs = std::filesystem;

constexpr int kOpening = O_RDWR | O_CLOEXEC | O_NOFOLLOW;

int create_new(const std::string& path) { return open(path.c_str(), kOpening | O_CREAT | O_EXCL, 0666); }

// Gives 0, or an errno.
int write_all(int descriptor, uint64_t offset, std::string_view bytes) {
  if (!OutputFile::may_grow_to(offset + bytes.size())) return EFBIG;
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno != EINTR) return errno;
    if (written < 0) continue;
    bytes.remove_prefix(written);
    offset += written;
  }
  return 0;
}

std::string output_folder() { return weft::detail::setting("WEFT_OUTPUT_DIR"); }

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace

Host this_host() {
  Host host{.name = host_name()};
  std::ifstream("/proc/sys/kernel/random/boot_id") >> host.boot_id;
  host.epoch_ns = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count() -
                  static_cast<int64_t>(now());
  return host;
}

OutputFile::OutputFile(std::string_view kind, std::string_view extension)
    : kind_(kind), folder_(output_folder()) {
  std::error_code error;
  const fs::path folder = folder_.empty() ? fs::current_path(error) : fs::absolute(folder_, error);
  if (!error) fs::create_directories(folder, error);
  if (error) {
    path_ = folder_.empty() ? "." : folder_;
    warn_once("make the folder", error.value());
    return;
  }
  std::string host = host_name();
  std::replace(host.begin(), host.end(), '/', '_');
  const std::string stem = folder / fmt::format("{}-{}-{}", kind, host, getpid());
  for (int number = 1; !exists_; ++number) {
    path_ = number == 1 ? stem + std::string(extension) : fmt::format("{}-{}{}", stem, number, extension);
    descriptor_ = create_new(path_);
    exists_ = is_open();
    if (!exists_ && errno != EEXIST) {
      warn_once("create", errno);
      return;
    }
  }
  sdk::info(NCCL_INIT, fmt::format("the {} profiler writes {}", kind_, path_));
}

void OutputFile::close() {
  // NFS may tell of a full disk only now.
  if (is_open() && ::close(std::exchange(descriptor_, -1)) != 0) warn_once("write", errno);
}

void OutputFile::reopen() {
  if (is_open() || !exists_) return;
  descriptor_ = open(path_.c_str(), kOpening);
  if (!is_open()) warn_once("reopen", errno);
}

bool OutputFile::is_superseded() const {
  return output_folder() != folder_ || (exists_ && access(path_.c_str(), F_OK) != 0);
}

bool OutputFile::may_grow_to(uint64_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur;
}

bool OutputFile::write_at(uint64_t offset, std::string_view bytes) {
  if (!is_open()) return false;
  const int error = write_all(descriptor_, offset, bytes);
  if (error != 0) warn_once("write", error);
  return error == 0;
}

int OutputFile::try_write_at(uint64_t offset, std::string_view bytes) const {
  return write_all(descriptor_, offset, bytes);
}

void OutputFile::cut_to(uint64_t bytes) {
  if (is_open() && may_grow_to(bytes) && ftruncate(descriptor_, static_cast<off_t>(bytes)) != 0)
    warn_once("write", errno);
}

void OutputFile::replace(std::string_view content) {
  if (!exists_) return;
  const std::string draft = path_ + ".tmp";
  unlink(draft.c_str());
  const int descriptor = create_new(draft);
  int error = descriptor < 0 ? errno : write_all(descriptor, 0, content);
  if (descriptor >= 0 && ::close(descriptor) != 0 && error == 0) error = errno;
  if (error == 0 && rename(draft.c_str(), path_.c_str()) != 0) error = errno;
  if (error == 0) return;
  unlink(draft.c_str());
  warn_once("write", error);
}

void OutputFile::warn_once(std::string_view action, int error) {
  if (has_warned_.exchange(true)) return;
  sdk::warn(fmt::format("the {} profiler cannot {} {} (WEFT_OUTPUT_DIR): {}. The job goes on", kind_, action,
                        path_, std::generic_category().message(error)));
}

}  // namespace weft::profilers
