#include "plugin/net_devices.h"

#include <gmock/gmock.h>

#include "base/scoped.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

class NetDevices : public testing::Test {
 protected:
  static plugin::NetDevice at(const std::string& bus_id) {
    return {.megabits_per_second = 100'000, .pci_path = "/sys/devices/pci0000:00/0000:00:01.0/" + bus_id};
  }

  std::vector<int> for_cpus(uint64_t mask) const { return plugin::choose_devices(devices, {{mask}}); }
  std::vector<int> for_gpu(const char* bus_id) const {
    return plugin::choose_devices(devices, {{1}, bus_id});
  }

  const ScopedSetting machine{"HWLOC_XMLFILE", TWO_SOCKETS};
  std::vector<plugin::NetDevice> devices{
      at("0000:01:01.0"), at("0000:02:01.0"), at("0000:81:01.0/virtio2"), {}};
};

TEST_F(NetDevices, AreThoseOfTheRanksSocket) {
  EXPECT_THAT(for_cpus(0b0001), ElementsAre(0, 1));
  EXPECT_THAT(for_cpus(0b1100), ElementsAre(2));
}

TEST_F(NetDevices, AreAllTheFastestForARankThatSpansSockets) {
  EXPECT_THAT(for_cpus(0b0110), ElementsAre(0, 1, 2));
  devices[0].megabits_per_second = 1000;
  EXPECT_THAT(for_cpus(0b1111), ElementsAre(1, 2));
}

TEST_F(NetDevices, AreThoseBehindTheGpusSwitchWhereverItsRankRuns) {
  EXPECT_THAT(for_gpu("0000:02:00.0"), ElementsAre(1));
  EXPECT_THAT(for_gpu("0000:8A:00.0"), ElementsAre(2));
  EXPECT_THAT(for_gpu("unknown"), ElementsAre(0, 1));
}

TEST_F(NetDevices, AreAlikeAndDrivenByTheHost) {
  devices[2].host_driven = false;
  EXPECT_THAT(for_cpus(0b1000), ElementsAre(0, 1));
  devices[1].memory_kinds = NCCL_PTR_HOST | NCCL_PTR_CUDA;
  EXPECT_THAT(for_cpus(0b0001), ElementsAre(1));
}

}  // namespace
}  // namespace weft::test
