// Jobs on several machines: the hierarchical schedule, and what crosses the network.
#include <gmock/gmock.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <weft.h>

#include <cstring>
#include <fstream>

#include "support/cluster.h"
#include "support/driver.h"
#include "support/process.h"
#include "support/results.h"

namespace weft::test {
namespace {

constexpr Setting kHierarchical{"NCCL_ALGO", "NVLSTree"};

std::string explanation_of_all_reduce(const Member& me, size_t count) {
  weftSchedule_t schedule = WEFT_SCHEDULE_INITIALIZER;
  EXPECT_OK(weftCommGetSchedule(me.comm, "AllReduce", count, ncclFloat32, &schedule));
  return schedule.explanation != nullptr ? schedule.explanation : "";
}

// Each letter is the machine of one rank.
Job on_machines(const std::string& letters, std::vector<Setting> settings) {
  return {.ranks = static_cast<int>(letters.size()),
          .settings = std::move(settings),
          .prepare = [letters](int rank) { setenv("NCCL_HOSTID", letters.substr(rank, 1).c_str(), 1); }};
}

TEST(Briefly, EveryCollectiveOnUnequalMachines) {
  run(on_machines("ababa", {kHierarchical, {"NCCL_BUFFSIZE", "16K"}}), [](Rank& me) {
    check_every_collective(me, {1, 9001});
    check_every_collective(me, {20'011}, Memory::registered, 1);
  });
}

TEST(Hierarchical, IsRightInEveryWayAcrossAndWithEveryOperator) {
  run(on_machines("abcdacdcdb", {kHierarchical, {"NCCL_BUFFSIZE", "64K"}}), [](Rank& me) {
    EXPECT_THAT(explanation_of_all_reduce(me, 1),
                testing::HasSubstr("across: LogStep among 4 machines, on 2 rails"));
    EXPECT_THAT(explanation_of_all_reduce(me, 130'001), testing::HasSubstr("across: Ring"));
    check_every_collective(me, {3, 130'001}, Memory::unaligned);
    uint64_t seed = 0;
    for (const ncclRedOp_t op : kOperators) {
      for (const Kind kind : kReductions) {
        for (const ncclDataType_t type : {ncclInt32, ncclBfloat16}) {
          ++seed;
          check(me, {.kind = kind,
                     .count = 700,
                     .type = type,
                     .op = op,
                     .root = static_cast<int>(seed % me.size),
                     .seed = seed});
        }
      }
    }
  });
}

// hwloc is told that each processor is a socket, and the ranks take two of them in turn.
TEST(OnHostSockets, AreALevelOfTheirOwn) {
  cpu_set_t allowed;
  ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE && cpus.size() < 2; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  ASSERT_EQ(cpus.size(), 2U) << "this test needs two processors";
  const std::string topology = "pack:" + std::to_string(cpus.back() + 1) + " pu:1";
  for (const int machines : {1, 2}) {
    const auto prepare = [&](int rank) {
      cpu_set_t own{};
      CPU_SET(cpus[rank % 2], &own);
      ASSERT_EQ(sched_setaffinity(0, sizeof own, &own), 0);
      setenv("NCCL_HOSTID", rank < 5 ? "a" : "b", 1);
    };
    run({.ranks = 5 * machines,
         .device = Device::host,
         .settings = {kHierarchical, {"HWLOC_SYNTHETIC", topology.c_str()}},
         .prepare = prepare},
        [&](Rank& me) {
          // Sockets of three and two ranks have room for four rails.
          EXPECT_THAT(explanation_of_all_reduce(me, 1),
                      testing::HasSubstr(machines == 1 ? "2 sockets, on 2 rails" : "2 machines, on 4 rails"));
          check_every_collective(me, {40'001}, Memory::registered);
        });
  }
}

// By this machine, with all headers.
size_t bytes_sent_on_eth0() {
  constexpr int kColumnsOfReceiving = 8;
  std::ifstream table("/proc/thread-self/net/dev");
  for (std::string word; table >> word && word != "eth0:";) continue;
  size_t number = 0;
  for (int column = 0; column <= kColumnsOfReceiving; ++column) table >> number;
  EXPECT_TRUE(table);
  return number;
}

// ThreadSanitizer would shadow 256 MiB, and see nothing that the other tests do not show it.
#ifndef __SANITIZE_THREAD__
TEST(OnHostCluster, AnAllReduceSendsWithin5PercentOfTheLeastPossible) {
  constexpr int kMachines = 4;
  constexpr size_t kBytes = 16 << 20;
  const Cluster cluster(kMachines);
  run({.ranks = 4 * kMachines, .device = Device::host, .prepare = [&](int rank) { cluster.enter(rank / 4); }},
      [&](Rank& me) {
        std::vector<int> values(kBytes / sizeof(int), me.rank);
        const size_t before = bytes_sent_on_eth0();
        me.meet();
        ASSERT_OK(
            ncclAllReduce(values.data(), values.data(), values.size(), ncclInt32, ncclSum, me.comm, nullptr));
        me.meet();
        size_t sent = me.rank % 4 == 0 ? bytes_sent_on_eth0() - before : 0;
        EXPECT_TRUE(values.front() == 120 &&
                    std::memcmp(values.data(), &values[1], kBytes - sizeof(int)) == 0);
        me.meet();
        ASSERT_OK(ncclAllReduce(&sent, &sent, 1, ncclUint64, ncclSum, me.comm, nullptr));
        if (me.rank > 0) return;
        // Each element must leave all machines but one, and its sum must reach all but one.
        constexpr size_t kLeast = kBytes * 2 * (kMachines - 1);
        std::cout << sent << " bytes crossed the network; the least possible is " << kLeast << "\n";
        EXPECT_THAT(sent, testing::AllOf(testing::Ge(kLeast), testing::Le(kLeast + kLeast / 20)));
      });
}
#endif

// Like containers that are given their host's name.
TEST(OnHostCluster, RanksOfOneNameThatCannotShareMemoryTakeTheNetwork) {
  const Cluster cluster(2);
  const auto prepare = [&](int rank) {
    cluster.enter(rank % 2);
    unsetenv("NCCL_HOSTID");
    ASSERT_EQ(sethostname("twin", 4), 0);
  };
  for (const Device device : {Device::host, Device::emulated}) {
    run({.ranks = 4, .device = device, .prepare = prepare}, [](Rank& me) {
      const size_t before = bytes_sent_on_eth0();
      me.meet();
      EXPECT_THAT(explanation_of_all_reduce(me, 1 << 24), testing::HasSubstr("among 2 machines, on 2 rails"));
      check(me, {.count = 30'000});
      me.meet();
      EXPECT_GT(bytes_sent_on_eth0() - before, 100'000U);
      if (!on_gpu()) check_every_collective(me, {1, 30'000});
    });
  }
}

TEST(OnHostHierarchical, IsRightWhereMemoryTurnsOutNotToBeShared) {
  run(on_machines("aabb", {kHierarchical}), [](Rank& me) {
    forbid_system_call(SYS_memfd_create);
    check_every_collective(me, {1, 30'000});
    EXPECT_EQ(link_memory_bytes(), 0U);
  });
}

}  // namespace
}  // namespace weft::test
