#include "plugin/env_abi.h"

#include <algorithm>
#include <cstring>

#include "base/log.h"
#include "plugin/call.h"

namespace weft::plugin {
namespace {

template <typename Abi>
constexpr bool kHasNcclsLayout = sizeof(Abi) == 32 && offsetof(Abi, name) == 0 && offsetof(Abi, init) == 8 &&
                                 offsetof(Abi, finalize) == 16 && offsetof(Abi, getEnv) == 24;
static_assert(kHasNcclsLayout<ncclEnv_v1_t> && kHasNcclsLayout<ncclEnv_v2_t>);
static_assert(offsetof(weftEnvExtension_t, getOrigin) == 8 && offsetof(weftEnvExtension_t, getName) == 16);

ncclResult_t start_env(const ncclEnv_v1_t& table) {
  return table.init(NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH, NCCL_SUFFIX);
}

ncclResult_t start_env(const ncclEnv_v2_t& table) {
  return table.init(NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH, NCCL_SUFFIX, log::notices_from_plugin);
}

// The members that lie wholly within the plugin's stated size. The others are null.
weftEnvExtension_t env_extension_of(const Library& library) {
  weftEnvExtension_t extension{};
  if (const void* exported = library.symbol("weftEnvExtension")) {
    const size_t size = *static_cast<const size_t*>(exported);
    std::memcpy(&extension, exported, std::min(size - size % sizeof(void*), sizeof extension));
  }
  return extension;
}

std::optional<std::string> copy_of(const char* text) {
  return text != nullptr ? std::optional<std::string>(text) : std::nullopt;
}

}  // namespace

template <typename Abi>
void EnvPlugin::adapt(const void* table) {
  const auto& abi = *static_cast<const Abi*>(table);
  if (abi.name != nullptr) name_ = abi.name;
  if (abi.init != nullptr) init_ = [](const void* own) { return start_env(*static_cast<const Abi*>(own)); };
  finalize_ = abi.finalize;
  get_ = abi.getEnv;
}

EnvPlugin::EnvPlugin(const Table& table)
    : table_(table.address), name_(table.library.path()), extension_(env_extension_of(table.library)) {
  table.version == 1 ? adapt<ncclEnv_v1_t>(table_) : adapt<ncclEnv_v2_t>(table_);
  if (get_ == nullptr) fail(ncclInvalidUsage, "its table has no getEnv");
}

void EnvPlugin::init() const {
  log::take_plugin_warning();  // An earlier warning is no reason for a later failure.
  if (init_ != nullptr) check_call(name_, "init", init_(table_));
}

void EnvPlugin::finalize() const noexcept {
  if (finalize_ != nullptr) note_call(name_, "finalize", finalize_());
}

std::optional<std::string> EnvPlugin::value(const char* name) const { return copy_of(get_(name)); }

std::optional<std::string> EnvPlugin::origin(const char* name) const {
  return extension_.getOrigin != nullptr ? copy_of(extension_.getOrigin(name)) : std::nullopt;
}

std::vector<std::string> EnvPlugin::names() const {
  constexpr size_t kMostNames = 10'000;  // The list may have no end.
  std::vector<std::string> names;
  while (extension_.getName != nullptr && names.size() < kMostNames) {
    const char* name = extension_.getName(names.size());
    if (name == nullptr) break;
    names.emplace_back(name);
  }
  return names;
}

}  // namespace weft::plugin
