#include "config.h"

#include <nlohmann/json.hpp>

#include "base/param_list.h"
#include "output.h"
#include "plugin/env.h"

namespace weft::cli {
namespace {

void print_reference() {
  print_line("| Name | Default | Takes | Meaning |\n|---|---|---|---|");
  for (const Param* param : all_params()) {
    print_line("| `{}` | {} | {} | {} |", param->name(), param->default_text(), param->accepted(),
               param->help());
  }
}

std::string params_as_json() {
  using nlohmann::ordered_json;
  ordered_json all = ordered_json::object();
  for (const Param* param : all_params()) {
    const Param::Reading reading = param->read();
    all[param->name()] = {{"value", reading.text},
                          {"origin", reading.origin},
                          {"default", param->default_text()},
                          {"takes", param->accepted()},
                          {"help", param->help()}};
  }
  return all.dump(2, ' ', false, ordered_json::error_handler_t::replace);
}

}  // namespace

void print_config(const ConfigOptions& options) {
  if (options.markdown) return print_reference();
  plugin::open_env();
  print_line("{}", options.json ? params_as_json() : param_table());
}

}  // namespace weft::cli
