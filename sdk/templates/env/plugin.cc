// An env plugin: it gives a site's defaults for the settings that a job leaves unset.
#include <map>
#include <string>
#include <vector>
#include <weft/sdk/env.hpp>

namespace {

class SiteDefaults {
 public:
  // Runs once, before the first setting is read. An exception fails the call that loaded the plugin.
  SiteDefaults() {
    defaults_["WEFT_TIMEOUT"] = "1800";
    defaults_["NCCL_DEBUG_SUBSYS"] = "INIT,ENV,NET,TUNING";
    weft::sdk::info(NCCL_ENV, "@NAME@ has " + std::to_string(defaults_.size()) + " defaults");
  }

  // Takes the place of getenv, so the environment counts only if it is asked here.
  std::optional<weft::sdk::Setting> get(const std::string& name) const {
    if (auto own = weft::sdk::from_environment(name)) return own;
    const auto found = defaults_.find(name);
    if (found == defaults_.end()) return std::nullopt;
    return weft::sdk::Setting{.value = found->second, .origin = "site default"};
  }

  // Optional. It lets Weft warn of a misspelt name.
  std::vector<std::string> names() const {
    std::vector<std::string> all;
    all.reserve(defaults_.size());
    for (const auto& entry : defaults_) all.push_back(entry.first);
    return all;
  }

 private:
  std::map<std::string, std::string> defaults_;
};

}  // namespace

WEFT_EXPORT_ENV(SiteDefaults, "@NAME@");
