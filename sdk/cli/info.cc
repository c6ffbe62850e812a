#include "info.h"

#include "base/machine.h"
#include "host/kernels/fold.h"
#include "output.h"
#include "plugin/env.h"
#include "plugin/net.h"

namespace weft::cli {
namespace {

void print_net(const plugin::Finding& net) {
  print_line("  {}", net.library);
  if (!net.name.empty()) print_line("    {}, ABI v{}", net.name, net.table->version);
  for (const std::string& detail : net.details) print_line("    {}", detail);
  if (!net.problem.empty()) print_line("    not taken: {}", net.problem);
}

}  // namespace

void print_info() {
  plugin::refresh_settings();
  print_line("Version:          {} (NCCL API {}.{}.{})", WEFT_VERSION, NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH);
  print_line("Processor target: {}", host::kernel_target());
  print_line("Usable cores:     {}", usable_cores(this_placement()));
  print_line("Devices:          host (this build has no GPU module)");
  print_line("Net plugins, in the order they are tried:");
  for (const plugin::Finding& net : plugin::survey_nets()) print_net(net);
}

}  // namespace weft::cli
