// Finds and opens plugin libraries of any kind.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace boost::dll {
class shared_library;
}

namespace weft::plugin {

// Stays mapped after this object goes, since plugins leave threads and exit handlers behind.
class Library {
 public:
  // Opens the first of the paths that loads; a bare name is looked for as dlopen does. Throws
  // ncclInvalidUsage with each path and its cause.
  static Library open(const std::vector<std::string>& paths);

  const std::string& path() const { return path_; }

  // Null if the library does not export it.
  const void* symbol(const std::string& name) const;

 private:
  explicit Library(const std::string& path);

  std::shared_ptr<boost::dll::shared_library> library_;
  std::string path_;
};

// A plugin to try, and the paths at which it may be.
struct Candidate {
  enum class Origin {
    named,     // By the user, who must be told if it cannot be used.
    implicit,  // The library that NCCL looks for when none is named; usually absent.
    bundled,
  };

  Origin origin;
  std::string name;
  std::vector<std::string> paths;
};

// What a setting such as NCCL_NET_PLUGIN asks for, by NCCL's rules. `kind` is the word in libnccl-KIND.so.
std::vector<Candidate> external_candidates(std::string_view kind, const std::optional<std::string>& setting);

// libnccl-KIND-NAME.so in the bundled folder.
Candidate bundled_candidate(std::string_view kind, std::string_view name);

}  // namespace weft::plugin
