#include "tune/table_file.h"

#include <unistd.h>

#include <cstdio>
#include <memory>

#include "base/error.h"

namespace weft::cli::tuning {
namespace {

namespace fs = std::filesystem;

// A file beside its destination, which goes away unless it is moved there.
class Draft {
 public:
  explicit Draft(const fs::path& destination)
      : destination_(destination),
        path_(fmt::format("{}.{}.new", destination.string(), getpid())),
        file_(std::fopen(path_.c_str(), "wxe"), std::fclose) {
    if (!file_) fail_to_write();
  }
  Draft(const Draft&) = delete;
  ~Draft() { unlink(path_.c_str()); }

  void write(const std::string& text) const {
    if (std::fputs(text.c_str(), file_.get()) < 0 || std::fflush(file_.get()) != 0 ||
        fsync(fileno(file_.get())) != 0) {
      fail_to_write();
    }
  }

  const fs::path& path() const { return path_; }

 private:
  [[noreturn]] void fail_to_write() const { fail_system("write " + destination_.string()); }

  fs::path destination_;
  fs::path path_;
  std::unique_ptr<FILE, int (*)(FILE*)> file_;
};

}  // namespace

TableFile::TableFile(const std::string& path) {
  if (fs::path(path).filename().empty() || (fs::exists(path) && !fs::is_regular_file(path)))
    fail(ncclInvalidArgument, "--output '{}' is not a plain file", path);
  path_ = fs::weakly_canonical(fs::absolute(path));
  if (fs::exists(path_) && access(path_.c_str(), R_OK | W_OK) != 0) fail_system("replace " + path);
  const Draft trial(path_);
}

std::optional<fs::path> TableFile::replace(const std::string& text) const {
  const Draft draft(path_);
  draft.write(text);
  std::optional<fs::path> old;
  if (fs::exists(path_)) {
    old = path_.string() + ".old";
    fs::remove(*old);
    fs::copy_file(path_, *old);
    fs::permissions(draft.path(), fs::status(path_).permissions());
  }
  fs::rename(draft.path(), path_);
  return old;
}

}  // namespace weft::cli::tuning
