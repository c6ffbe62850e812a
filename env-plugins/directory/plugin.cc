// The `directory` env plugin: one file for each setting, as Kubernetes mounts a ConfigMap or a Secret.
#include <filesystem>
#include <weft/detail/text_file.hpp>
#include <weft/sdk/env.hpp>

namespace weft::env {
namespace {

using detail::read_lines;
using detail::Unreadable;

std::string read_value(const std::string& path) {
  std::vector<std::string> lines = read_lines(path);
  std::erase(lines, "");
  if (lines.size() > 1) throw Unreadable("it has more than one line");
  const std::string value = lines.empty() ? "" : lines.front();
  // `kubectl create configmap --from-env-file` leaves the quotes in.
  const bool quoted =
      value.size() > 1 && value.front() == value.back() && (value[0] == '"' || value[0] == '\'');
  return quoted ? value.substr(1, value.size() - 2) : value;
}

class Directory {
 public:
  Directory() {
    const std::string folder = sdk::from_environment("WEFT_CONF_DIR").value_or(sdk::Setting{}).value;
    if (folder.empty()) throw sdk::Error(ncclInvalidUsage, "WEFT_CONF_DIR must name the folder of settings");
    folder_ = std::filesystem::absolute(folder);
    names();  // Fails if the folder cannot be read.
  }

  // Opens the file anew each time, since an update of a ConfigMap swaps the link through which it is reached.
  std::optional<sdk::Setting> get(const std::string& name) {
    if (name.empty() || name.starts_with('.') || name.find('/') != std::string::npos) return std::nullopt;
    const std::string path = folder_ / name;
    try {
      return sdk::Setting{read_value(path), path};
    } catch (const Unreadable& error) {
      if (!error.absent && reported_.insert(path).second) sdk::warn(path + " is ignored: " + error.what());
      return sdk::from_environment(name);
    }
  }

  std::vector<std::string> names() const {
    std::error_code error;
    const std::filesystem::directory_iterator files(folder_, error);
    if (error)
      throw sdk::Error(ncclInvalidUsage,
                       "cannot read WEFT_CONF_DIR " + folder_.string() + ": " + error.message());
    std::vector<std::string> found;
    for (const auto& file : files) {
      if (std::string name = file.path().filename(); !name.starts_with('.')) found.push_back(std::move(name));
    }
    return found;
  }

 private:
  std::filesystem::path folder_;
  std::set<std::string> reported_;
};

}  // namespace
}  // namespace weft::env

WEFT_EXPORT_ENV(weft::env::Directory, "directory");
