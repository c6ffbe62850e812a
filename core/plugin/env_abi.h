#pragma once

#include <weft/abi/env.h>

#include <optional>
#include <string>
#include <vector>

#include "plugin/discovery.h"

namespace weft::plugin {

// An env plugin of any ABI version. Its caller keeps calls from overlapping.
class EnvPlugin {
 public:
  // Calls nothing in the plugin. Throws ncclInvalidUsage if the table cannot serve.
  explicit EnvPlugin(const Table& table);

  const std::string& name() const { return name_; }
  void init() const;
  void finalize() const noexcept;

  std::optional<std::string> value(const char* name) const;
  const char* borrow_value(const char* name) const { return get_(name); }  // Until that name is asked again.

  // These two are empty unless the plugin has Weft's extension.
  std::optional<std::string> origin(const char* name) const;
  std::vector<std::string> names() const;

 private:
  template <typename Abi>
  void adapt(const void* table);

  const void* table_;
  std::string name_;
  ncclResult_t (*init_)(const void* table) = nullptr;
  ncclResult_t (*finalize_)() = nullptr;
  const char* (*get_)(const char*) = nullptr;
  weftEnvExtension_t extension_{};
};

}  // namespace weft::plugin
