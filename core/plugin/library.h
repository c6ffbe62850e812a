#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"

namespace boost::dll {
class shared_library;
}

namespace weft::plugin {

// A plugin's shared library. It stays mapped after this object goes, since plugins leave threads and exit
// handlers behind.
class Library {
 public:
  // NCCL's word for a plugin that is linked into the program.
  static constexpr const char* kInProgram = "STATIC_PLUGIN";

  // There is no file at any of the paths.
  struct Absent : Error {
    using Error::Error;
  };

  // Opens the first of the paths that loads. A bare name is looked for as dlopen does, but never in the
  // working directory. Throws ncclInvalidUsage with each path and its cause.
  static Library open(const std::vector<std::string>& paths);

  // Where Weft's own plugins are.
  static std::filesystem::path bundled_folder();

  const std::string& path() const { return path_; }

  // Null if the library does not export it.
  const void* symbol(const std::string& name) const;

 private:
  explicit Library(const std::string& path);

  std::shared_ptr<boost::dll::shared_library> library_;
  std::string path_;
};

}  // namespace weft::plugin
