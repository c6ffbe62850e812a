// Changes to a test's surroundings that undo themselves.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <system_error>

namespace weft::test {

class ScopedSetting {
 public:
  ScopedSetting(const char* name, const std::string& value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    setenv(name, value.c_str(), 1);
  }
  ScopedSetting(const ScopedSetting&) = delete;
  ~ScopedSetting() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> before_;
};

class ScratchFolder {
 public:
  explicit ScratchFolder(const std::filesystem::path& parent = testing::TempDir()) {
    std::string name = parent / "weft-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category(), name);
    path_ = name;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

  // The path for a new file, whose folders now exist.
  std::filesystem::path place(const std::filesystem::path& file) const {
    std::filesystem::create_directories((path_ / file).parent_path());
    return path_ / file;
  }

  void write(const std::filesystem::path& file, const std::string& text) const {
    std::ofstream(place(file)) << text << '\n';
  }

 private:
  std::filesystem::path path_;
};

}  // namespace weft::test
