#include "base/machine.h"

#include <gtest/gtest.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>

#include <thread>

#include "base/cgroup.h"
#include "base/memory.h"
#include "base/scoped.h"
#include "base/topology.h"

namespace weft::test {
namespace {

using Flags = std::vector<bool>;

constexpr const char* kUnifiedMount = "30 20 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw";

TEST(Cgroup, TakesTheTightestQuotaOnTheWayUp) {
  const ScratchFolder root;
  root.write("proc/self/mountinfo", kUnifiedMount);
  root.write("sys/fs/cgroup/job/cpu.max", "250000 100000");
  root.write("sys/fs/cgroup/job/wide/cpu.max", "400000 100000");
  root.write("sys/fs/cgroup/job/equal/cpu.max", "125000 50000");
  root.write("sys/fs/cgroup/job/free/cpu.max", "max 100000");
  root.write("sys/fs/cgroup/job/a:b/cpu.max", "50000 100000");
  const auto quota_in = [&](const std::string& cgroup) {
    root.write("proc/self/cgroup", "0::" + cgroup);
    return tightest_cpu_quota(root.path());
  };

  const CpuQuota job = quota_in("/job");
  for (const char* cgroup : {"/job/wide", "/job/equal", "/job/free"}) {
    EXPECT_EQ(quota_in(cgroup).millicores, 2500U) << cgroup;
    EXPECT_EQ(quota_in(cgroup).group, job.group) << cgroup;
  }
  EXPECT_EQ(quota_in("/job/a:b").millicores, 500U);
  EXPECT_NE(quota_in("/job/a:b").group, job.group);
  EXPECT_EQ(quota_in("/").millicores, 0U);
}

TEST(Cgroup, ReadsAContainersOwnRoot) {
  const ScratchFolder root;
  root.write("proc/self/mountinfo", kUnifiedMount);
  root.write("proc/self/cgroup", "0::/");
  root.write("sys/fs/cgroup/cpu.max", "200000 100000");
  EXPECT_EQ(tightest_cpu_quota(root.path()).millicores, 2000U);

  root.write("proc/self/cgroup", "0::/../outside");
  EXPECT_EQ(tightest_cpu_quota(root.path()).millicores, 0U);
}

TEST(Cgroup, ReadsVersionOneThroughAMountThatStartsBelowTheTop) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "0::/\n5:cpuset:/other\n3:cpu,cpuacct:/docker/abc/task");
  root.write("proc/self/mountinfo",
             "30 20 0:26 / /unified rw - cgroup2 cgroup2 rw\n"
             "31 20 0:27 / /cpuset rw - cgroup cgroup rw,cpuset\n"
             "32 20 0:28 /docker/ab /neighbour rw - cgroup cgroup rw,cpu,cpuacct\n"
             "33 20 0:28 /docker/abc /my\\040cpu rw - cgroup cgroup rw,cpu,cpuacct");
  for (const auto& [folder, quota] : {std::pair{"cpuset/", "1000"},
                                      {"neighbour/", "1000"},
                                      {"my cpu/", "150000"},
                                      {"my cpu/task/", "-1"}}) {
    root.write(std::string(folder) + "cpu.cfs_quota_us", quota);
    root.write(std::string(folder) + "cpu.cfs_period_us", "100000");
  }
  EXPECT_EQ(tightest_cpu_quota(root.path()).millicores, 1500U);
}

TEST(Cgroup, WhatCannotBeReadSetsNoLimit) {
  const ScratchFolder root;
  EXPECT_EQ(tightest_cpu_quota(root.path()).millicores, 0U);
  root.write("proc/self/mountinfo", kUnifiedMount);
  root.write("proc/self/cgroup", "0::/");
  for (const char* text : {"", "100000", "100000 0", "some words"}) {
    root.write("sys/fs/cgroup/cpu.max", text);
    EXPECT_EQ(tightest_cpu_quota(root.path()).millicores, 0U) << text;
  }
}

TEST(Topology, KnowsEachProcessorsNodeAndCache) {
  const Topology two_sockets("pack:2 [numa] l3:2(size=33554432) l2:2(size=1048576) pu:2");
  EXPECT_EQ(two_sockets.common_node(std::vector{0, 7}), 0);
  EXPECT_EQ(two_sockets.common_node(std::vector{8, 15}), 1);
  EXPECT_EQ(two_sockets.common_node(std::vector{7, 8}), -1);
  EXPECT_EQ(two_sockets.common_node(std::vector{16}), -1);
  EXPECT_EQ(two_sockets.common_node({}), -1);
  EXPECT_EQ(two_sockets.caches(9).last_level, 32U << 20);
  EXPECT_EQ(two_sockets.caches(-1).last_level, 0U);
}

TEST(Topology, TellsSocketsFromNodes) {
  const Topology four_nodes("pack:2 group:2 [numa] pu:2");
  EXPECT_EQ(four_nodes.common_node(std::vector{4, 7}), -1);
  EXPECT_EQ(four_nodes.common_socket(std::vector{4, 7}), 1);
  EXPECT_EQ(four_nodes.common_socket(std::vector{0, 3}), 0);
  EXPECT_EQ(four_nodes.common_socket(std::vector{3, 4}), -1);
  EXPECT_EQ(Topology("pu:2").common_socket(std::vector{0}), -1);
}

TEST(Topology, AMemoryExpanderIsNobodysNode) {
  const Topology expanded("[numa] pack:2 [numa] pu:4");
  EXPECT_GE(expanded.common_node(std::vector{0, 3}), 0);
  EXPECT_EQ(expanded.common_node(std::vector{0, 4}), -1);
}

Placement on(uint64_t cpus, uint32_t millicores = 0, uint64_t group = 0) {
  return {.cpus = {cpus}, .quota_millicores = millicores, .quota_group = group};
}

Flags crowded(const std::vector<Placement>& ranks) { return crowded_ranks(ranks); }

constexpr uint64_t kAll = UINT64_MAX;

TEST(Crowding, ComparesRanksWithTheirProcessors) {
  EXPECT_EQ(crowded({on(1), on(2)}), Flags(2, false));
  EXPECT_EQ(crowded({on(3), on(3)}), Flags(2, false));
  EXPECT_EQ(crowded({on(1), on(3)}), Flags(2, false));
  EXPECT_EQ(crowded({on(1), on(2), on(1), on(2), on(1), on(2), on(1), on(2)}), Flags(8, true));
  EXPECT_EQ(crowded(std::vector(4, on(3))), Flags(4, true));
  EXPECT_EQ(crowded({on(1), on(1), on(kAll)}), (Flags{true, true, false}));
  EXPECT_EQ(crowded({on(3), on(6), on(5), on(3)}), Flags(4, true));
  EXPECT_EQ(crowded({on(1), {.cpus = {0, 1}}}), Flags(2, false));
  EXPECT_EQ(crowded({Placement(), Placement()}), Flags(2, false));
}

TEST(Crowding, ComparesRanksWithTheQuotaThatTheyShare) {
  EXPECT_EQ(crowded(std::vector(4, on(kAll, 2000, 7))), Flags(4, true));
  EXPECT_EQ(crowded(std::vector(2, on(kAll, 2000, 7))), Flags(2, false));
  EXPECT_EQ(crowded({on(kAll, 1000, 7), on(kAll, 1000, 8), on(kAll, 1000, 8), on(kAll)}),
            (Flags{false, true, true, false}));
}

TEST(Crowding, KeepsTheHostsOfALargeJobApart) {
  std::vector<Placement> ranks;
  ranks.reserve(100'000);
  for (uint64_t rank = 0; rank < 100'000; ++rank) {
    ranks.push_back({.host = rank / 64, .cpus = {uint64_t{1} << rank % 64}});
  }
  ranks[65].cpus = ranks[64].cpus;
  Flags expected(ranks.size());
  expected[64] = expected[65] = true;
  EXPECT_TRUE(crowded(ranks) == expected);
}

TEST(Placement, UsableCoresRespectAffinityAndQuota) {
  EXPECT_EQ(usable_cores(on(kAll)), 64);
  EXPECT_EQ(usable_cores(on(kAll, 2500)), 2);
  EXPECT_EQ(usable_cores(on(5, 8000)), 2);
  EXPECT_EQ(usable_cores(on(kAll, 100)), 1);
  EXPECT_EQ(usable_cores({}), 1);
}

TEST(Placement, FollowsTheCallingThreadAndLeavesItsBindingAlone) {
  std::thread([] {
    const int cpu = sched_getcpu();
    cpu_set_t pinned{};
    CPU_SET(cpu, &pinned);
    ASSERT_EQ(sched_setaffinity(0, sizeof pinned, &pinned), 0);
    EXPECT_EQ(these_caches().last_level, Topology().caches(cpu).last_level);

    std::vector<uint64_t> expected(cpu / 64);
    expected.push_back(uint64_t{1} << cpu % 64);
    const Placement placement = this_placement();
    EXPECT_EQ(placement.cpus, expected);
    EXPECT_EQ(placement.numa_node, Topology().common_node(std::vector{cpu}));
  }).join();
}

TEST(Placement, HostIdReplacesTheMachinesIdentity) {
  const auto host_as = [](const char* id) {
    const ScopedSetting setting("NCCL_HOSTID", id);
    return this_placement().host;
  };
  EXPECT_EQ(this_placement().host, host_as(""));
  EXPECT_EQ(host_as("a"), host_as("a"));
  EXPECT_NE(host_as("a"), host_as("b"));
  EXPECT_NE(host_as("a"), this_placement().host);
}

TEST(Numa, SetsThePolicyOfThePages) {
  const auto policy_after = [](int node, int other_node) {
    const Mapping pages(1 << 16);
    prefer_numa_nodes({pages.data(), pages.size()}, node, other_node);
    pages.data()[0] = std::byte{1};
    int policy = -1;
    syscall(SYS_get_mempolicy, &policy, nullptr, 0L, pages.data(), long{MPOL_F_ADDR});
    return policy;
  };
  unsigned here = 0;
  ASSERT_EQ(getcpu(nullptr, &here), 0);
  const int node = static_cast<int>(here);

  // Containers commonly forbid both system calls, and then the pages must simply work.
  const bool allowed = policy_after(-1, -1) == MPOL_DEFAULT;
  EXPECT_EQ(policy_after(node, -1), allowed ? MPOL_PREFERRED : -1);
  EXPECT_EQ(policy_after(node, node), allowed ? MPOL_PREFERRED : -1);
  EXPECT_EQ(policy_after(node, node + 1), allowed ? MPOL_INTERLEAVE : -1);
  EXPECT_EQ(policy_after(1 << 20, -1), allowed ? MPOL_DEFAULT : -1);
}

}  // namespace
}  // namespace weft::test
