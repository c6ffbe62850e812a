#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

namespace weft::profilers {

struct Host {
  std::string name;
  std::string boot_id;  // Equal for processes whose clocks are the same. Empty if it is unknown.
  int64_t epoch_ns;     // Added to a call's times, it gives the wall clock's.
};
Host this_host();

// A new file in WEFT_OUTPUT_DIR, named KIND-HOST-PID and the extension, with a number if that is taken.
// Trouble with it is one warning, and never an exception.
class OutputFile {
 public:
  OutputFile(std::string_view kind, std::string_view extension);
  OutputFile(const OutputFile&) = delete;
  ~OutputFile() { close(); }

  const std::string& path() const { return path_; }
  bool is_open() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }

  // A process without communicators holds no descriptor.
  void close();
  void reopen();

  // Whether WEFT_OUTPUT_DIR has changed or the file has been taken away. A new one is then due.
  bool is_superseded() const;

  // Whether the limit on a file's size allows it. To go past that would raise SIGXFSZ.
  static bool may_grow_to(uint64_t bytes);

  // Returns whether all of it was written.
  bool write_at(uint64_t offset, std::string_view bytes);
  int try_write_at(uint64_t offset, std::string_view bytes) const;  // Gives 0 or an errno, and no warning.
  void cut_to(uint64_t bytes);

  // A reader finds the old content or the new. It needs no descriptor.
  void replace(std::string_view content);

  // `action` completes "cannot ...", and `error` is an errno.
  void warn_once(std::string_view action, int error);

 private:
  std::string kind_;
  std::string folder_;  // As the setting has it.
  std::string path_;
  int descriptor_ = -1;
  bool exists_ = false;
  std::atomic<bool> has_warned_ = false;
};

}  // namespace weft::profilers
