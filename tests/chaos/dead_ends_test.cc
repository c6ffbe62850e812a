// Which addresses ranks reach each other at, on machines that are network namespaces.
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <weft/abi/net_v12.h>

#include <filesystem>
#include <fstream>

#include "chaos/network.h"
#include "chaos/process_tools.h"
#include "chaos/wire.h"
#include "support/driver.h"
#include "support/process.h"
#include "support/results.h"

namespace weft::test {
namespace {

// An interface whose packets vanish, with not even a failed ARP request to tell of it.
std::string dead_end(const std::string& name, const std::string& address) {
  return fmt::format(
      "link add name {0} type veth peer name x{0}\n"
      "link set dev x{0} addrgenmode none\nlink set dev x{0} up\n"
      "link set dev {0} addrgenmode none\naddress add {1} dev {0}\nlink set dev {0} arp off up\n",
      name, address);
}

void add_network(const Cluster& cluster, const char* name, const char* pattern) {
  cluster.connect(name, [&](int machine) { return fmt::format(fmt::runtime(pattern), machine + 1); });
}

// One rank to a machine. A wait for the network's timeout would miss the deadline.
Job job_on(const Cluster& cluster, int ranks, const std::vector<Setting>& settings = {}) {
  return {.ranks = ranks,
          .prepare =
              [&cluster, settings](int rank) {
                cluster.enter(rank);
                for (const Setting& setting : settings) setenv(setting.name, setting.value, 1);
              },
          .deadline = std::chrono::seconds(25)};
}

void exchange_and_split(Rank& me) {
  check(me, {.kind = Kind::all_to_all});
  Member child{nullptr, me.size - 1 - me.rank, me.size};
  ASSERT_OK(ncclCommSplit(me.comm, 0, child.rank, &child.comm, nullptr));
  check(child);
  EXPECT_OK(ncclCommDestroy(child.comm));
}

TEST(DeadEnds, OfEveryKindArePassedOver) {
  const Cluster cluster = Cluster::unconnected(2);
  for (const int machine : {0, 1}) {
    cluster.configure(machine, dead_end("ib0", fmt::format("10.1.0.{}/24", machine + 1)) +   // Silent.
                                   dead_end("br0", "10.2.0.1/24") +                          // Ours too.
                                   dead_end("eth0", fmt::format("10.3.{}.1/24", machine)) +  // No route.
                                   dead_end("eth1", fmt::format("10.4.{}.1/24", machine)) +
                                   "route add blackhole 10.4.0.0/16\n");
  }
  add_network(cluster, "eth2", "fd00::{}/64");
  run(job_on(cluster, 2), exchange_and_split);
  run(job_on(cluster, 2, {{"NCCL_COMM_ID", "[fd00::1]:7000"}, {"WEFT_JOB_SECRET", "ours"}}),
      exchange_and_split);
}

TEST(DeadEnds, DoNotHideThatARankHasGone) {
  const Cluster cluster = Cluster::unconnected(2);
  for (const int machine : {0, 1})
    cluster.configure(machine, dead_end("eth0", fmt::format("10.1.0.{}/24", machine + 1)));
  add_network(cluster, "eth1", "10.0.0.{}/24");
  Job job = job_on(cluster, 2);
  job.killed = {0};
  launch(job, [](Rank& me) {
    const ncclUniqueId id = me.share_id();
    if (me.rank == 0) me.die();
    me.meet();
    EXPECT_ERROR(ncclCommInitRank(&me.comm, 2, id, 1), ncclRemoteError, "no answer; at 10.0.0.1");
  });
}

TEST(Addresses, MayDifferFromMachineToMachine) {
  const Cluster cluster = Cluster::unconnected(3);
  cluster.connect("ib0",
                  [](int machine) { return machine == 1 ? "" : fmt::format("10.1.0.{}/24", machine + 1); });
  add_network(cluster, "eth0", "10.0.0.{}/24");
  run(job_on(cluster, 3), exchange_and_split);
}

TEST(Addresses, MayBeLinkLocalOnLinksWithDifferentNumbers) {
  const Cluster cluster = Cluster::unconnected(2);
  cluster.configure(1, dead_end("eth0", "fe80::9/64 nodad"));
  add_network(cluster, "eth1", "fe80::{}/64");
  run(job_on(cluster, 2), exchange_and_split);
}

TEST(Addresses, KeepToTheFamilyThatIsAskedFor) {
  const Cluster cluster(2);
  for (const int machine : {0, 1})
    cluster.configure(machine, fmt::format("address add fd00::{}/64 dev eth0 nodad\n", machine + 1));
  for (const auto& [family, other] : {std::pair("AF_INET", "tcp6"), {"AF_INET6", "tcp"}}) {
    run(job_on(cluster, 2, {{"NCCL_SOCKET_FAMILY", family}}), [unused = other](Rank& me) {
      check(me);
      std::ifstream sockets(std::string("/proc/self/net/") + unused);
      for (std::string line; std::getline(sockets, line);)
        EXPECT_THAT(line, testing::Not(testing::ContainsRegex(" (01|0A) "))) << "is in use or listens";
      me.meet();
    });
  }
}

TEST(Addresses, OfInterfacesThatWereNotSelectedTurnCallersAway) {
  const Cluster cluster(1);
  cluster.configure(0, dead_end("eth1", "10.1.0.1/24") + dead_end("public", "10.2.0.1/24"));
  launch(job_on(cluster, 1, {{"NCCL_SOCKET_IFNAME", "eth"}}), [](Rank& me) {
    const bootstrap::JobId id = bootstrap::JobId::decode(me.share_id());
    const auto gets_in = [&](const char* address) {
      return Wire::to(detail::parse_address(address).with_port(id.root.port()))
          .shake_hands(Wire::Role::dialer, id.secret);
    };
    EXPECT_TRUE(gets_in("10.1.0.1:0"));
    EXPECT_FALSE(gets_in("10.2.0.1:0"));
  });
}

TEST(Addresses, NeedNoLookUp) {
  const Cluster cluster(2);
  launch(job_on(cluster, 2), [](Rank& me) {
    // Whatever looks up a name opens this file, and then waits for ever.
    hide_folders({"/dev/shm"});
    ASSERT_EQ(mkfifo("/dev/shm/hosts", 0600), 0);
    ASSERT_EQ(mount("/dev/shm/hosts", "/etc/hosts", nullptr, MS_BIND, nullptr), 0);
    me.comm = me.connect().comm;
    exchange_and_split(me);
    me.destroy();
  });
}

TEST(Unreachable, RendezvousIsNamedWithEachAddressAndARemedy) {
  const Cluster cluster = Cluster::unconnected(2);
  for (const int machine : {0, 1}) {
    cluster.configure(machine, dead_end("eth0", fmt::format("10.0.{}.1/24", machine)) +
                                   dead_end("eth1", fmt::format("10.1.0.{}/24", machine + 1)));
  }
  launch(job_on(cluster, 2, {{"WEFT_NETWORK_TIMEOUT", "2"}}), [](Rank& me) {
    const ncclUniqueId id = me.share_id();
    if (me.rank == 0) return;
    EXPECT_ERROR(ncclCommInitRank(&me.comm, 2, id, 1), ncclRemoteError, "10.0.0.1", "no route", "10.1.0.1",
                 "not answered for 2 s", "firewall", "NCCL_SOCKET_IFNAME");
  });
}

TEST(Unreachable, PeerIsNamedWithARemedy) {
  const Cluster cluster(2);
  launch(job_on(cluster, 2), [](Rank& me) {
    if (me.rank == 1) setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    const ncclResult_t result = ncclCommInitRank(&me.comm, 2, me.share_id(), me.rank);
    if (me.rank == 0) {
      EXPECT_ERROR(result, ncclRemoteError, "rank 1 on node-1", "127.0.0.1", "NCCL_SOCKET_IFNAME");
    }
    me.abort();
  });
}

TEST(InterfaceName, ThatMatchesNothingFailsEveryRankWithThoseSeen) {
  const Cluster cluster(2);
  launch(job_on(cluster, 2), [](Rank& me) {
    if (me.rank == 1) setenv("NCCL_SOCKET_IFNAME", "ens", 1);
    EXPECT_ERROR(ncclCommInitRank(&me.comm, 2, me.share_id(), me.rank), ncclInvalidUsage, "rank 1",
                 "NCCL_SOCKET_IFNAME=ens", "eth0 10.0.0.2");
  });
}

// Through the bare ABI, with a /sys of the test's own.
TEST(SocketDevices, HaveTheirPathAndSpeedAndEachGetsPastADeadEnd) {
  const Cluster cluster = Cluster::unconnected(2);
  for (const int machine : {0, 1})
    cluster.configure(machine, dead_end("eth0", fmt::format("10.1.0.{}/24 label eth0:1", machine + 1)));
  add_network(cluster, "eth1", "10.0.0.{}/24");
  const Shared<std::array<char, NCCL_NET_HANDLE_MAXSIZE>> handle;
  launch(job_on(cluster, 2), [&](Rank& me) {
    hide_folders({"/sys/class/net"});
    for (const char* folder : {"eth0", "0000:3b:00.0"})
      std::filesystem::create_directory(std::string("/sys/class/net/") + folder);
    std::filesystem::create_symlink("../0000:3b:00.0", "/sys/class/net/eth0/device");
    std::ofstream("/sys/class/net/eth0/speed") << 200'000;

    const auto* net =
        static_cast<ncclNet_v12_t*>(dlsym(dlopen(SOCKET_PLUGIN, RTLD_NOW), "ncclNetPlugin_v12"));
    ncclNetCommConfig_v12_t config{NCCL_NET_TRAFFIC_CLASS_UNDEF};
    void* context = nullptr;
    ASSERT_OK(net->init(&context, 1, &config, nullptr, nullptr));
    ncclNetProperties_v12_t properties{};
    ASSERT_OK(net->getProperties(0, &properties));
    EXPECT_STREQ(properties.pciPath, "/sys/class/net/0000:3b:00.0");
    EXPECT_EQ(properties.speed, 200'000);

    for (const int device : {0, 1}) {
      void *listener = nullptr, *end = nullptr;
      ncclNetDeviceHandle_v12_t* offload = nullptr;
      if (me.rank == 0) {
        ASSERT_OK(net->listen(context, device, handle->data(), &listener));
      }
      me.meet();
      ASSERT_TRUE(eventually([&] {
        EXPECT_OK(me.rank == 0 ? net->accept(listener, &end, &offload)
                               : net->connect(context, 1 - device, handle->data(), &end, &offload));
        return end != nullptr;
      }));
      me.meet();
      EXPECT_OK(me.rank == 0 ? net->closeRecv(end) : net->closeSend(end));
      if (listener != nullptr) net->closeListen(listener);
    }
    EXPECT_OK(net->finalize(context));
  });
}

}  // namespace
}  // namespace weft::test
