// The `file` env plugin: NCCL's and RCCL's settings files. It puts their entries into the process's
// environment, since other plugins call getenv.
#include <pwd.h>
#include <unistd.h>

#include <weft/sdk/env.hpp>

#include "line.h"

namespace weft::env {
namespace {

std::string variable(const char* name, const std::string& fallback = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

std::string home_folder() {
  if (std::string home = variable("HOME"); !home.empty()) return home;
  passwd user{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  getpwuid_r(getuid(), &user, strings.data(), strings.size(), &found);
  return found != nullptr ? user.pw_dir : "";
}

class Files {
 public:
  // The environment wins, and then the first file to set a name.
  Files() {
    const std::string system = variable("WEFT_SYSTEM_CONF_DIR", "/etc");
    if (const std::string named = variable("NCCL_CONF_FILE"); !named.empty()) {
      read(named, /*optional=*/false);
    } else if (const std::string home = home_folder(); !home.empty()) {
      read(home + "/.nccl.conf");
      read(home + "/.rccl.conf");
    }
    read(system + "/nccl.conf");
    read(system + "/rccl.conf");
  }

  std::optional<sdk::Setting> get(const std::string& name) const {
    std::optional<sdk::Setting> now = sdk::from_environment(name);
    const auto ours = exported_.find(name);
    if (now && ours != exported_.end() && ours->second.value == now->value) return ours->second;
    return now;
  }

 private:
  void read(const std::string& path, bool optional = true) {
    try {
      export_lines(path, detail::read_lines(path));
    } catch (const Unreadable& error) {
      if (!optional || !error.absent) sdk::warn("settings file " + path + " is ignored: " + error.what());
    }
  }

  void export_lines(const std::string& path, const std::vector<std::string>& lines) {
    std::map<std::string, std::string> seen;
    for (size_t i = 0; i < lines.size(); ++i) {
      const std::string place = path + ":" + std::to_string(i + 1);
      try {
        const std::optional<Entry> entry = parse_line(lines[i]);
        if (!entry) continue;
        // A shell would take the last, so NCCL's rule must not apply in silence.
        if (seen.emplace(entry->name, entry->value).first->second != entry->value) {
          throw Unreadable("an earlier line sets " + entry->name);
        }
        export_entry(*entry, place);
      } catch (const Unreadable& error) {
        sdk::warn(place + " is ignored: " + error.what());
      }
    }
  }

  void export_entry(const Entry& entry, const std::string& place) {
    if (sdk::from_environment(entry.name)) return;
    if (setenv(entry.name.c_str(), entry.value.c_str(), 0) != 0) throw Unreadable(errno);
    exported_[entry.name] = {entry.value, place};
  }

  std::map<std::string, sdk::Setting> exported_;
};

}  // namespace
}  // namespace weft::env

WEFT_EXPORT_ENV(weft::env::Files, "file");
