#include <cstdlib>

#include "base/param_list.h"
#include "base/params.h"
#include "check/common_rules.h"
#include "plugin/env_abi.h"

namespace weft::cli::conformance {
namespace {

constexpr const char* kUnknownName = "NCCL_NOBODY_HAS_SET_THIS";

// There is no context, so a process starts the plugin once.
const plugin::EnvPlugin& started(Trial& trial) {
  static const plugin::EnvPlugin* env = nullptr;
  if (env == nullptr) {
    // Most plugins pass the environment on, and these give them something to return.
    setenv(params::kSocketFamily.name(), "AF_INET", 0);
    setenv(params::kSocketIfname.name(), "lo", 0);
    env = new plugin::EnvPlugin(trial.table());
    trial.doing("calling init");
    env->init();
  }
  trial.doing("calling getEnv");
  return *env;
}

using Settings = std::vector<std::pair<const char*, std::optional<std::string>>>;

Settings ask_all(const plugin::EnvPlugin& env) {
  Settings settings;
  for (const Param* param : all_params()) settings.emplace_back(param->name(), env.value(param->name()));
  return settings;
}

void start_env(Trial& trial) { started(trial); }

void ask_unknown_name(Trial& trial) {
  require(!started(trial).value(kUnknownName), "getEnv gave a text for {}", kUnknownName);
}

void ask_twice(Trial& trial) {
  const plugin::EnvPlugin& env = started(trial);
  for (const auto& [name, value] : ask_all(env)) {
    require(env.value(name) == value, "the value of {} changed from one call to the next", name);
  }
}

void hold_results(Trial& trial) {
  const plugin::EnvPlugin& env = started(trial);
  Settings settings = ask_all(env);
  std::erase_if(settings, [](const auto& setting) { return !setting.second; });
  if (settings.size() < 2) return trial.cannot_try("fewer than two of Weft's settings have a value");
  std::vector<const char*> results;
  for (const auto& [name, value] : settings) results.push_back(env.borrow_value(name));
  for (size_t i = 0; i < settings.size(); ++i) {
    require(results[i] != nullptr && results[i] == settings[i].second,
            "the result for {} changed when other names were asked for", settings[i].first);
  }
}

// No two threads share a name, as asking for one ends the life of its last result.
void ask_on_threads(Trial& trial) {
  const plugin::EnvPlugin& env = started(trial);
  const Settings settings = ask_all(env);
  on_threads(trial, [&](int thread) {
    for (int round = 0; round < 100; ++round) {
      for (size_t i = thread; i < settings.size(); i += kThreads) {
        const auto& [name, value] = settings[i];
        require(env.value(name) == value, "the value of {} changed among calls on other threads", name);
      }
    }
  });
}

void ask_again_and_again(Trial& trial) {
  require_no_leak(trial, [&] {
    for (int round = 0; round < 10; ++round) ask_all(started(trial));
  });
}

void finalize_env(Trial& trial) {
  const plugin::EnvPlugin& env = started(trial);
  trial.doing("calling finalize");
  env.finalize();
  require_clean_teardown();
  trial.exit();
}

}  // namespace

Suite env_suite() {
  return {
      plugin::kEnvKind,
      "NCCL_ENV_PLUGIN",
      {
          {"init", kWeft, "", kOneProcess, start_env, "It starts, and has getEnv"},
          {"unset", kBoth, "init", kOneProcess, ask_unknown_name, "A name that nobody has set gives null"},
          {"values", kBoth, "init", kOneProcess, ask_twice,
           "Each of Weft's settings gives the same answer twice"},
          {"lifetime", kContract, "values", kOneProcess, hold_results,
           "A result lasts while other names are asked for"},
          {"concurrency", kContract, "values", kOneProcess, ask_on_threads, "Four threads ask at once"},
          {"leaks", kContract, "values", kOneProcess, ask_again_and_again,
           "Asking again leaves no descriptor, thread or memory behind"},
          {"finalize", kBoth, "init", kSpendsThem, finalize_env,
           "finalize succeeds, and the process exits cleanly"},
          job_rule("values"),
      }};
}

}  // namespace weft::cli::conformance
