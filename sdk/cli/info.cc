#include "info.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/machine.h"
#include "gpu/device.h"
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

void print_gpus(params::DeviceKind kind) {
  print_line("GPUs through {}:", params::kDeviceWords[static_cast<size_t>(kind)]);
  try {
    const gpu::Device first = gpu::Device::open(kind, 0);
    if (Dl_info module{}; dladdr(&first.module(), &module) != 0) print_line("  {}", module.dli_fname);
    for (int number = 0; number < first.count(); ++number) {
      gpu::DeviceInfo info{};
      gpu::Device::open(kind, number).call("ask for a description", &gpu::Module::describe, &info);
      print_line("    {}: {} ({}), {} multiprocessors, {:.1f} GiB, at {}", number, info.name,
                 info.architecture, info.multiprocessors, info.memory_bytes / 0x1p30, info.bus_id);
    }
  } catch (const Error& error) {
    print_line("  none: {}", error.what());
  }
}

}  // namespace

void print_info() {
  plugin::refresh_settings();
  const std::vector<plugin::Finding> envs = plugin::survey_envs();
  print_line("Version:          {} (NCCL API {}.{}.{})", WEFT_VERSION, NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH);
  print_line("Processor target: {}", host::kernel_target());
  print_line("Usable cores:     {}", usable_cores(this_placement()));
  print_line("Devices:          host, and the GPUs below");
  for (const auto kind : {params::DeviceKind::hip, params::DeviceKind::cuda}) print_gpus(kind);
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
