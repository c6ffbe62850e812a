// Where the table goes. What is there stays until the new one is whole, and is then kept as NAME.old.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace weft::cli::tuning {

class TableFile {
 public:
  // Fails if it cannot be written, so that a bad path costs no measurements.
  explicit TableFile(const std::string& path);

  // Returns where the table that it replaces is now.
  std::optional<std::filesystem::path> replace(const std::string& text) const;

 private:
  std::filesystem::path path_;  // With links followed.
};

}  // namespace weft::cli::tuning
