#include "info.h"

#include <fmt/format.h>

#include "base/machine.h"
#include "host/kernels/fold.h"
#include "output.h"
#include "plugin/env.h"
#include "plugin/net.h"
#include "plugin/profiler.h"
#include "plugin/tuner.h"

namespace weft::cli {
namespace {

void print_findings(const char* title, const std::vector<plugin::Finding>& findings) {
  print_line("{} plugins, in the order they are tried:", title);
  if (findings.empty()) print_line("  none");
  for (const plugin::Finding& finding : findings) {
    print_line("  {}", finding.library);
    if (finding.table) {
      print_line("    {}, ABI v{} (exports v{})",
                 finding.name.empty() ? plugin::table_name(*finding.table) : finding.name,
                 finding.table->version, fmt::join(finding.versions, ", v"));
    }
    for (const std::string& detail : finding.details) print_line("    {}", detail);
    print_line("    {}", finding.problem.empty() ? "taken" : "not taken: " + finding.problem);
  }
}

}  // namespace

void print_info() {
  plugin::refresh_settings();
  const std::vector<plugin::Finding> envs = plugin::survey_envs();
  print_line("Version:          {} (NCCL API {}.{}.{})", WEFT_VERSION, NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH);
  print_line("Processor target: {}", host::kernel_target());
  print_line("Usable cores:     {}", usable_cores(this_placement()));
  print_line("Devices:          host (this build has no GPU module)");
  print_findings("Env", envs);
  const std::vector<plugin::Finding> nets = plugin::survey_nets();
  print_findings("Net", nets);
  const plugin::Library* net_library = nullptr;
  for (const plugin::Finding& net : nets) {
    if (net.problem.empty()) net_library = &net.table->library;
  }
  print_findings("Tuner", plugin::survey_tuners(net_library));
  print_findings("Profiler", plugin::survey_profilers(net_library));
}

}  // namespace weft::cli
