// Turns a class into an env plugin of every ABI version. docs/plugins/env.md is the guide.
//
//   struct Mine {
//     Mine();                                                         // init; may throw
//     std::optional<weft::sdk::Setting> get(const std::string& name);  // nothing means unset
//     std::vector<std::string> names();                               // optional: those that it sets itself
//   };
//   WEFT_EXPORT_ENV(Mine, "mine");
//
// Calls never overlap, so the class needs no lock.
#pragma once

#include <weft/abi/env.h>

#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common.hpp"

namespace weft::sdk {

struct Setting {
  std::string value;
  std::string origin = {};  // For `weft config` and the log, such as a file and line. May stay empty.
};

// An env plugin takes the place of getenv. This is its answer for a name that it leaves alone.
WEFT_SDK_LOCAL inline std::optional<Setting> from_environment(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? std::optional(Setting{value}) : std::nullopt;
}

namespace detail {

template <typename Plugin>
class WEFT_SDK_LOCAL EnvExport {
 public:
  static ncclResult_t init_v1(uint8_t major, uint8_t minor, uint8_t patch, const char* suffix) noexcept {
    return init_v2(major, minor, patch, suffix, nullptr);
  }

  static ncclResult_t init_v2(uint8_t, uint8_t, uint8_t, const char*, ncclDebugLogger_t logger) noexcept {
    set_logger(logger);
    return guard([] {
      const std::lock_guard lock(mutex_);
      if (running_ == nullptr) running_ = std::make_unique<Running>().release();
      ++running_->hosts;
    });
  }

  static ncclResult_t finalize() noexcept {
    return guard([] {
      const std::lock_guard lock(mutex_);
      if (running_ != nullptr && --running_->hosts == 0) delete std::exchange(running_, nullptr);
    });
  }

  static const char* get(const char* name) noexcept {
    return answer([name](Running& running) -> const char* {
      if (name == nullptr) return nullptr;
      const std::optional<Setting> setting = running.plugin.get(name);
      running.origins[name] = setting && !setting->origin.empty() ? running.keep(setting->origin) : nullptr;
      return setting ? running.keep(setting->value) : nullptr;
    });
  }

  static const char* origin(const char* name) noexcept {
    return answer([name](Running& running) { return name != nullptr ? running.origins[name] : nullptr; });
  }

  static const char* name_at(size_t index) noexcept {
    return answer([index](Running& running) {
      if constexpr (requires { running.plugin.names(); }) {
        if (index == 0) running.names = running.plugin.names();
      }
      return index < running.names.size() ? running.keep(running.names[index]) : nullptr;
    });
  }

 private:
  struct Running {
    // Until finalize, since one thread may still be reading an answer while another asks again.
    const char* keep(const std::string& text) { return texts.insert(text).first->c_str(); }

    Plugin plugin;
    int hosts = 0;
    std::set<std::string> texts;
    std::map<std::string, const char*> origins;
    std::vector<std::string> names;
  };

  template <typename Question>
  static const char* answer(Question question) noexcept {
    const char* text = nullptr;
    guard([&] {
      const std::lock_guard lock(mutex_);
      if (running_ != nullptr) text = question(*running_);
    });
    return text;
  }

  static inline std::mutex mutex_;
  static inline Running* running_ = nullptr;  // No destructor: the host finalizes during exit.
};

}  // namespace detail
}  // namespace weft::sdk

#define WEFT_EXPORT_ENV(Class, name)                                              \
  using WeftEnvExport = ::weft::sdk::detail::EnvExport<Class>;                    \
  extern "C" WEFT_SDK_EXPORT const ncclEnv_v1_t ncclEnvPlugin_v1{                 \
      name, WeftEnvExport::init_v1, WeftEnvExport::finalize, WeftEnvExport::get}; \
  extern "C" WEFT_SDK_EXPORT const ncclEnv_v2_t ncclEnvPlugin_v2{                 \
      name, WeftEnvExport::init_v2, WeftEnvExport::finalize, WeftEnvExport::get}; \
  extern "C" WEFT_SDK_EXPORT const weftEnvExtension_t weftEnvExtension {          \
    sizeof(weftEnvExtension_t), WeftEnvExport::origin, WeftEnvExport::name_at     \
  }
