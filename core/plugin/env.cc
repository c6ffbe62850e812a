#include "plugin/env.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <map>

#include <weft/detail/per_process.hpp>
#include "base/log.h"
#include "base/param_list.h"
#include "base/params.h"
#include "plugin/env_abi.h"

namespace weft::plugin {
namespace {

struct EnvLayers {
  std::optional<EnvPlugin> files, external;
  std::map<std::string, Assignment> exported;  // What the layers put into the environment.
  std::vector<Finding> findings;
  std::optional<Error> failure;
  pid_t owner = getpid();
};
constinit std::atomic<EnvLayers*> env_layers = nullptr;

// Recursive, since a plugin may call the library or exit.
struct EnvLocks {
  std::recursive_mutex loading;
  bool entered = false;
  std::recursive_mutex calling;
};

std::vector<std::string> names_in_environment() {
  std::vector<std::string> names;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    names.emplace_back(*entry, std::strcspn(*entry, "="));
  }
  return names;
}

// The environment's value, with the origin that it had before it got there.
std::optional<Assignment> traced(const EnvLayers& layers, const std::string& name) {
  const std::optional<Assignment> found = from_environment(name.c_str());
  const auto ours = layers.exported.find(name);
  return found && ours != layers.exported.end() && ours->second.text == found->text ? ours->second : found;
}

bool precedes_the_plugin(std::string_view name) {
  return name == params::kConfFile.name() || name == params::kSystemConfDir.name() ||
         name == params::kEnvPlugin.name() || name == params::kConfDir.name();
}

std::optional<Assignment> from_layers(const char* name) {
  const std::lock_guard lock(per_process<EnvLocks>().calling);
  const EnvLayers& layers = *env_layers;
  std::optional<Assignment> below = traced(layers, name);
  if (!layers.external || precedes_the_plugin(name)) return below;

  const EnvPlugin& plugin = *layers.external;
  const std::optional<std::string> text = plugin.value(name);
  if (!text) return std::nullopt;
  if (const auto place = plugin.origin(name)) {
    return Assignment{*text, fmt::format("plugin {}: {}", plugin.name(), *place)};
  }
  if (below && below->text == *text) return below;
  return Assignment{*text, "plugin " + plugin.name()};
}

void finalize_layers() {
  EnvLayers& layers = *env_layers;
  if (layers.owner != getpid()) return;  // Each init has one finalize.
  const std::lock_guard lock(per_process<EnvLocks>().calling);
  for (std::optional<EnvPlugin>* layer : {&layers.external, &layers.files}) {
    if (!*layer) continue;
    const EnvPlugin plugin = **layer;
    layer->reset();  // First, since its finalize may read settings.
    plugin.finalize();
  }
}

// Nothing if the plugin is passed over.
std::optional<EnvPlugin> start_layer(Finding& finding) {
  std::optional<EnvPlugin> plugin;
  try {
    if (finding.problem.empty()) finding.name = plugin.emplace(*finding.table).name();
  } catch (const Error& error) {
    finding.problem = error.what();
  }
  if (!plugin) {
    refuse(kEnvKind, finding, params::kEnvPlugin.name());
    return std::nullopt;
  }
  try {
    plugin->init();
  } catch (const Error& error) {
    finding.problem = error.what();
    fail(error.code(), "env plugin {} (ABI v{}) cannot be used: {} ({})", finding.library,
         finding.table->version, finding.problem, describe_versions(kEnvKind, finding.table->library));
  }
  log::info(NCCL_ENV, "using env plugin {} (ABI v{}) from {}", finding.name, finding.table->version,
            finding.library);
  return plugin;
}

void note_exports(EnvLayers& layers, const EnvPlugin& files) {
  for (const std::string& name : names_in_environment()) {
    const auto text = files.value(name.c_str());
    const auto place = files.origin(name.c_str());
    if (text && place) layers.exported[name] = {*text, "file " + *place};
  }
}

void start_layers(EnvLayers& layers) {
  layers.files =
      start_layer(layers.findings.emplace_back(examine(kEnvKind, bundled_candidate(kEnvKind, "file"))));
  if (layers.files) note_exports(layers, *layers.files);
  const void* files_table = layers.files ? layers.findings.front().table->address : nullptr;
  log::configure();  // By the files too, so that the next plugin's init can be watched.

  for (Finding& found : discover(kEnvKind, params::kEnvPlugin.text())) {
    if (found.table && found.table->address == files_table) continue;
    if (layers.external) found.problem = "only one env plugin can be used at a time";
    layers.external = start_layer(layers.findings.emplace_back(std::move(found)));
  }
}

// NCCL's own socket transport sees an env plugin's values. Ours is a plugin, and has only getenv.
void pass_on_socket_settings(EnvLayers& layers) {
  for (const char* name :
       {params::kSocketIfname.name(), params::kSocketFamily.name(), params::kCommId.name()}) {
    const std::optional<Assignment> given = from_layers(name);
    const std::optional<Assignment> present = from_environment(name);
    if (!given || (present && present->text == given->text)) continue;
    if (setenv(name, given->text.c_str(), 1) == 0) layers.exported[name] = *given;
  }
}

void warn_of_unknown_names(const EnvLayers& layers) {
  std::map<std::string, std::string> origins;
  for (const std::string& name : names_in_environment()) {
    if (const auto given = traced(layers, name)) origins[name] = given->origin;
  }
  if (layers.external) {
    for (const std::string& name : layers.external->names())
      origins[name] = "plugin " + layers.external->name();
  }
  for (const auto& [name, origin] : origins) warn_if_unknown(name, origin);
}

void load_layers() {
  EnvLayers& layers = *(env_layers = new EnvLayers);  // Never freed: threads may read settings during exit.
  try {
    start_layers(layers);
  } catch (...) {
    layers.failure = current_error();
  }
  std::atexit(finalize_layers);
  pass_on_socket_settings(layers);
  warn_of_unknown_names(layers);
  read_params_from(from_layers);
}

const EnvLayers& loaded_layers() {
  auto& locks = per_process<EnvLocks>();
  const std::lock_guard lock(locks.loading);
  if (!std::exchange(locks.entered, true)) {
    log::configure();
    if (env_layers == nullptr) load_layers();
    log::configure();
  }
  return *env_layers;
}

}  // namespace

void open_env() {
  if (const auto& failure = loaded_layers().failure) throw Error(*failure);
}

void refresh_settings() {
  forget_texts();
  loaded_layers();
  log::configure();
}

std::vector<Finding> survey_envs() { return loaded_layers().findings; }

}  // namespace weft::plugin
