#include "devices.h"

#include <endian.h>

#include <filesystem>
#include <weft/detail/net_settings.hpp>

#include "adapter.h"

namespace weft::verbs {
namespace {

// Each attribute is one bit, whose place is the index here.
int megabits_per_second(const ibv_port_attr& port) {
  constexpr std::array kLanes{1, 4, 8, 12, 2};
  constexpr std::array kLaneSpeeds{2'500, 5'000, 10'000, 10'000, 14'000, 25'000, 50'000, 100'000};
  const auto look_up = [](const auto& values, uint8_t bit) {
    const size_t index = std::countr_zero(bit);
    return index < values.size() ? values[index] : values[0];
  };
  return look_up(kLanes, port.active_width) * look_up(kLaneSpeeds, port.active_speed);
}

// These kernel modules let ibv_reg_mr take a GPU's addresses.
bool has_peer_memory() {
  const std::array modules{"/sys/module/nvidia_peermem", "/sys/kernel/mm/memory_peers/nv_mem",
                           "/sys/kernel/mm/memory_peers/nv_mem_nc", "/sys/kernel/mm/memory_peers/amdkfd"};
  return std::any_of(modules.begin(), modules.end(),
                     [](const char* path) { return access(path, F_OK) == 0; });
}

Device describe(const Adapter& adapter, const PortAddress& address, const Settings& settings) {
  const ibv_port_attr attributes = adapter.port_attributes(address.port);
  std::error_code is_virtual;
  const std::filesystem::path folder = adapter.context()->device->ibdev_path;
  return {{.name = adapter.name(),
           .megabits_per_second = megabits_per_second(attributes),
           .pci_path = std::filesystem::canonical(folder / "device", is_virtual),
           .guid = be64toh(adapter.attributes().sys_image_guid),
           .port = address.port,
           .most_connections = std::max(adapter.attributes().max_qp / settings.queue_pairs, 1),
           .largest_message = attributes.max_msg_sz,
           .largest_group = sdk::kLargestNetGroup,
           .memory_kinds = NCCL_PTR_HOST | (has_peer_memory() ? NCCL_PTR_CUDA : 0) |
                           (adapter.takes_dma_buf() ? NCCL_PTR_DMABUF : 0),
           .registrations_are_shared = true},
          settings,
          address};
}

struct Survey {
  void add(const std::string& name, const Settings& settings) {
    const std::shared_ptr<Adapter> adapter = Adapter::open(name);
    for (int port = 1; port <= adapter->attributes().phys_port_cnt; ++port) {
      if (!settings.filter.accepts(name, port)) {
        pass_over(name + " port " + std::to_string(port) + " is not selected");
        continue;
      }
      try {
        const PortAddress address = adapter->address_of(port, settings.gid_index);
        usable.push_back(describe(*adapter, address, settings));
        sdk::info(NCCL_NET, "found " + address.text() + " at GID index " + std::to_string(address.gid_index));
      } catch (const Error& error) {
        pass_over(error.what());
      } catch (const std::invalid_argument& error) {
        pass_over(error.what());
        lacks_the_gid = true;
      }
    }
  }

  void pass_over(const std::string& reason) {
    sdk::info(NCCL_NET, reason);
    others.append(others.empty() ? "" : "; ").append(reason);
  }

  std::vector<Device> usable;
  std::string others;
  bool lacks_the_gid = false;
};

void put_best_first(std::vector<Device>& devices) {
  const auto merits = [](const Device& device) {
    return std::tuple(device.address.is_routable(), device.megabits_per_second, !device.address.is_roce());
  };
  std::stable_sort(devices.begin(), devices.end(),
                   [&](const Device& a, const Device& b) { return merits(a) > merits(b); });
}

// A host may pair any device with any of the peer's, and many InfiniBand machines have an Ethernet port too.
void keep_one_kind(std::vector<Device>& devices) {
  std::erase_if(devices, [best = devices.front().address](const Device& device) {
    if (device.address.is_of_a_kind_with(best) && device.address.is_routable() == best.is_routable())
      return false;
    sdk::info(NCCL_NET, "passing over " + device.address.text() + ", which is unlike " + best.text());
    return true;
  });
}

std::vector<Device> step_aside(const std::string& reason) {
  sdk::warn(reason);
  return {};
}

}  // namespace

std::vector<Device> find_devices() {
  if (Settings::plugin_is_disabled()) return step_aside("NCCL_IB_DISABLE is set");
  std::vector<std::string> names;
  try {
    names = Adapter::names();
  } catch (const Error& error) {
    return step_aside(error.what() + std::string("; are the kernel's RDMA modules loaded?"));
  }
  if (names.empty())
    return step_aside(
        "libibverbs sees no InfiniBand or RoCE device; it needs /dev/infiniband and its providers");

  const Settings settings = Settings::from_environment();
  Survey survey;
  for (const std::string& name : names) {
    try {
      survey.add(name, settings);
    } catch (const Error& error) {
      survey.pass_over(error.what());
    }
  }
  std::vector<Device>& devices = survey.usable;
  if (devices.empty() && settings.filter.demands())
    throw std::invalid_argument("no usable port matches NCCL_IB_HCA=" + settings.filter.text() +
                                "; seen: " + survey.others);
  if (devices.empty() && survey.lacks_the_gid) throw std::invalid_argument(survey.others);
  if (devices.empty()) return step_aside(survey.others);

  const detail::Addresses own = detail::interfaces_from_settings().front().addresses();
  for (Device& device : devices) device.meeting_addresses = own;
  put_best_first(devices);
  if (!settings.filter.demands()) keep_one_kind(devices);
  return std::move(devices);
}

}  // namespace weft::verbs
