#include "tune/site.h"

#include <array>
#include <ctime>
#include <fstream>

#include "base/machine.h"
#include "base/params.h"
#include "bench/handles.h"
#include "output.h"

namespace weft::cli::tuning {
namespace {

std::string processor_name(const std::optional<gpu::Device>& gpu) {
  if (gpu) {
    gpu::DeviceInfo info{};
    gpu->call("ask for a description", &gpu::Module::describe, &info);
    return info.name;
  }
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string line; std::getline(cpuinfo, line);) {
    if (line.starts_with("model name")) return line.substr(line.find(':') + 2);
  }
  return "CPU";
}

std::string now_in_utc() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%F %R UTC", gmtime_r(&now, &parts));
  return text.data();
}

}  // namespace

std::string describe_site(const std::optional<gpu::Device>& gpu, int machines, int ranks) {
  std::string text =
      fmt::format("# Measured by weft tune " WEFT_VERSION " on {}, {}\n# {} ranks on {} machine{}: {}\n",
                  printable(this_placement().host_name), now_in_utc(), ranks, machines,
                  machines > 1 ? "s" : "", printable(processor_name(gpu)));
  for (const Param* param : std::initializer_list<const Param*>{
           &params::kAlgorithm, &params::kProtocol, &params::kBufferSize, &params::kDeterministic,
           &params::kNet, &params::kNetPlugin, &params::kP2pDisable, &params::kShmDisable}) {
    if (const std::string value = setting(*param); !value.empty())
      text += fmt::format("# {}={}\n", param->name(), printable(value));
  }
  return text;
}

}  // namespace weft::cli::tuning
