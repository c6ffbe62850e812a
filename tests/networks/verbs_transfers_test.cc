// What `weft check` cannot ask of a plugin. OnRdma needs a device, and InGuest the two of tests/guest.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include "networks/rig.h"
#include "support/process.h"
#include "support/ranks.h"

namespace weft::test::networks {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Rig verbs_rig(const std::string& devices = "=" + device(), int traffic_class = -1) {
  return {VERBS_PLUGIN, {{"NCCL_IB_DISABLE", "0"}, {"NCCL_IB_HCA", devices.c_str()}}, traffic_class};
}

size_t pinned_kibibytes() {
  std::ifstream status("/proc/self/status");
  size_t count = 0;
  for (std::string word; status >> word;) {
    if (word == "VmPin:") status >> count;
  }
  return count;
}

TEST(VerbsPlugin, HasNoDeviceWhenDisabled) {
  take_log();
  const Rig rig(VERBS_PLUGIN, {{"NCCL_IB_DISABLE", "1"}});
  int count = -1;
  must(rig.net.devices(&count));
  EXPECT_EQ(count, 0);
  EXPECT_EQ(take_log(), "NCCL_IB_DISABLE is set\n");
}

TEST(OnRdmaVerbs, DescribesItsPort) {
  const Rig rig = verbs_rig();
  ncclNetProperties_v12_t port{};
  must(rig.net.getProperties(0, &port));
  EXPECT_STREQ(rig.net.name, "IB");
  EXPECT_EQ(port.name, device());
  EXPECT_EQ(std::tuple(port.port, port.maxRecvs, port.regIsGlobal), std::tuple(1, 8, 1));
  EXPECT_NE(port.guid, 0U);
  double gigabits = 0;
  std::ifstream("/sys/class/infiniband/" + device() + "/ports/1/rate") >> gigabits;
  EXPECT_EQ(port.speed, gigabits * 1000);
}

TEST(OnRdmaVerbs, SpreadsMessagesOverQueuePairs) {
  const ScopedSetting pairs("NCCL_IB_QPS_PER_CONNECTION", "3");
  Rig rig = verbs_rig();
  rig.connect();
  EXPECT_THAT(take_log(), HasSubstr("queue pairs 3,"));
  for (const size_t size : {0, 1, 128, 129, 65'535, 65'536, 0, 200'003}) rig.exchange(size);
}

TEST(OnRdmaVerbs, TagsPickBuffersAndASendWaitsForItsOwn) {
  const ScopedSetting pairs("NCCL_IB_QPS_PER_CONNECTION", "2");
  Rig rig = verbs_rig();
  rig.connect();
  Bytes message = noise(100'000);
  Bytes room(3 * message.size());
  const Buffer from = rig.registered(rig.sender, message);
  const Buffer to = rig.registered(rig.receiver, room);
  const auto part = [](const Buffer& whole, size_t offset, size_t size, int tag) {
    return Buffer{whole.bytes.subspan(offset, size), whole.registration, tag};
  };
  EXPECT_EQ(rig.try_send(from), nullptr);
  void* const group = rig.receive({part(to, 0, 100'000, 7), part(to, 100'000, 100'000, 4)});
  void* const single = rig.receive({part(to, 200'000, 100'000, 4)});
  rig.wait(rig.send(part(from, 0, 100'000, 4)));
  EXPECT_EQ(rig.try_send(part(from, 5, 3, 4)), nullptr);
  rig.wait(rig.send(part(from, 9, 2, 7)));
  rig.wait(rig.send(part(from, 5, 3, 4)));
  EXPECT_THAT(rig.wait(group), ElementsAre(2, 100'000, -1, -1, -1, -1, -1, -1));
  EXPECT_EQ(rig.wait(single)[0], 3);

  Bytes expected(room.size());
  std::copy_n(&message[9], 2, &expected[0]);
  std::copy_n(&message[0], 100'000, &expected[100'000]);
  std::copy_n(&message[5], 3, &expected[200'000]);
  EXPECT_TRUE(room == expected);
}

TEST(OnRdmaVerbs, QueuesHoldEveryRequestThatAHostMayOpen) {
  Rig rig = verbs_rig();
  rig.connect();
  Bytes message = noise(256);
  Bytes room(message.size());
  const Buffer from = rig.registered(rig.sender, message);
  const Buffer to = rig.registered(rig.receiver, room);
  for (int round = 0; round < 2; ++round) {
    std::fill(room.begin(), room.end(), 0);
    std::vector<void*> requests;
    for (size_t first = 0; first < room.size(); first += 8) {
      std::vector<Buffer> group(8);
      for (size_t i = 0; i < 8; ++i) group[i] = {to.bytes.subspan(first + i, 1), to.registration};
      requests.push_back(rig.receive(group));
    }
    for (size_t i = 0; i < message.size(); ++i)
      requests.push_back(rig.send({from.bytes.subspan(i, 1), from.registration}));
    for (void* request : requests) rig.wait(request);
    EXPECT_EQ(room, message);
  }
}

TEST(OnRdmaVerbs, SettingsReachTheQueuePairs) {
  {
    Rig rig = verbs_rig("=" + device(), 8);
    rig.connect();
    EXPECT_THAT(take_log(), mentions("queue pairs 1,", "timeout 20, retries 7", "inline bytes"));
  }
  const ScopedSetting level("NCCL_IB_SL", "1"), traffic_class("NCCL_IB_TC", "32"),
      timeout("NCCL_IB_TIMEOUT", "18"), retries("NCCL_IB_RETRY_CNT", "5");
  Rig rig = verbs_rig("=" + device(), 8);
  rig.connect();
  EXPECT_THAT(take_log(), HasSubstr("service level 1, timeout 18, retries 5"));
  rig.exchange(100);
}

TEST(InGuestVerbs, TheTrafficClassAndTheGidReachTheDevice) {
  {
    Rig rig = verbs_rig("rxe0", 8);
    rig.connect();
    EXPECT_THAT(take_log(), mentions("(RoCE v2 192.0.2.1) at GID index 1", "traffic class 8,"));
  }
  const ScopedSetting traffic_class("NCCL_IB_TC", "32"), link_local("NCCL_IB_GID_INDEX", "0");
  Rig rig = verbs_rig("rxe0", 8);
  rig.connect();
  EXPECT_THAT(take_log(), mentions("connected rxe0 port 1 (RoCE v2 fe80::", "traffic class 32,"));
}

TEST(InGuestVerbs, TwoDevicesReachEachOther) {
  const ScopedSetting pairs("NCCL_IB_QPS_PER_CONNECTION", "2");
  Rig rig = verbs_rig("rxe");
  for (const int from : {0, 1}) {
    rig.connect(from, 1 - from);
    for (const size_t size : {8, 70'000}) rig.exchange(size);
  }
  EXPECT_THAT(take_log(),
              HasSubstr("connected rxe1 port 1 (RoCE v2 192.0.2.2) to rxe0 port 1 (RoCE v2 192.0.2.1)"));
}

TEST(OnRdmaVerbs, ConnectionsShareARegistrationAndTheLastOneUnpinsIt) {
  Bytes memory(1 << 20);
  const size_t at_start = pinned_kibibytes();
  Rig rig = verbs_rig();
  Rig second = verbs_rig();
  rig.connect();
  second.connect();
  const size_t connected = pinned_kibibytes();
  const Buffer whole = rig.registered(rig.sender, memory);
  const size_t registered = pinned_kibibytes();
  EXPECT_GE(registered, connected + 1024);
  rig.registered(second.receiver, std::span(memory).subspan(100, 500'000));
  must(rig.net.deregMr(rig.sender, whole.registration));
  EXPECT_EQ(pinned_kibibytes(), registered);
  EXPECT_THAT(error_of([&] { must(rig.net.deregMr(rig.sender, whole.registration)); }),
              HasSubstr("not registered"));
  second.close();
  EXPECT_LT(pinned_kibibytes(), connected);
  rig.close();
  EXPECT_EQ(pinned_kibibytes(), at_start);
}

// To libibverbs, peer memory is an address like any other. So host memory takes the same path.
TEST(InGuestVerbs, FlushesWhatIsRegisteredAsDeviceMemory) {
  Rig rig = verbs_rig();
  rig.connect();
  Bytes message = noise(64);
  Bytes room(64);
  const Buffer from = rig.registered(rig.sender, message, NCCL_PTR_CUDA);
  Buffer to = rig.registered(rig.receiver, room, NCCL_PTR_CUDA);
  void* const request = rig.receive({to});
  rig.wait(rig.send(from));
  rig.wait(request);
  EXPECT_EQ(room, message);

  std::vector<void*> flushes(20);
  const auto flush = [&](void*& open, int size) {
    void* data = room.data();
    must(rig.net.iflush(rig.receiver, 1, &data, &size, &to.registration, &open));
  };
  const size_t before = packets_sent("rxe0");
  for (void*& open : flushes) flush(open, 64);
  for (void* open : flushes) {
    if (open != nullptr) rig.wait(open);
  }
  EXPECT_GE(packets_sent("rxe0"), before + flushes.size());
  flush(flushes[0], 0);
  EXPECT_EQ(flushes[0], nullptr);
  rig.exchange(8);
}

TEST(OnRdmaVerbs, RefusesBadBuffersAndGoesOn) {
  Rig rig = verbs_rig();
  rig.connect();
  Bytes memory(100);
  Buffer half = rig.registered(rig.sender, std::span(memory).first(50));
  half.bytes = memory;
  EXPECT_THAT(error_of([&] { rig.send(half); }),
              mentions("code 4", "100 bytes is not within its registration"));
  EXPECT_THAT(error_of([&] { rig.receive({{memory, nullptr}}); }), HasSubstr("not within its registration"));
  EXPECT_THAT(error_of([&] { rig.receive(std::vector(9, half)); }), HasSubstr("1 to 8 buffers, not 9"));
  void* registration = nullptr;
  EXPECT_THAT(error_of([&] {
                must(rig.net.regMrDmaBuf(rig.sender, memory.data(), 100, NCCL_PTR_CUDA, 0, STDERR_FILENO,
                                         &registration));
              }),
              HasSubstr("cannot register 100 bytes of a DMA-BUF with " + device()));
  rig.exchange(100);
}

TEST(OnRdmaVerbs, AFailedCompletionNamesDevicePortPeerAndStatus) {
  Rig rig = verbs_rig();
  rig.connect();
  Bytes message = noise(1000);
  Bytes room(1000);
  const Buffer to = rig.registered(rig.receiver, room);
  const Buffer from = rig.registered(rig.sender, message);
  rig.receive({to});
  must(rig.net.deregMr(rig.receiver, to.registration));
  const auto text = mentions("code 6", "from " + device() + " port 1 (", ") to " + device() + " port 1 (",
                             "on 127.0.0.1", "status 10, remote access error", "no longer registered");
  EXPECT_THAT(error_of([&] { rig.wait(rig.send(from)); }), text);
  EXPECT_THAT(error_of([&] { rig.wait(rig.send(from)); }), text);
  EXPECT_EQ(room, Bytes(1000));
}

TEST(OnRdmaVerbs, SendsFromReadOnlyMemory) {
  Rig rig = verbs_rig();
  rig.connect();
  const size_t size = 20'000;
  auto* pages =
      static_cast<unsigned char*>(mmap(nullptr, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::fill_n(pages, size, 7);
  ASSERT_EQ(mprotect(pages, size, PROT_READ), 0);
  Bytes room(size);
  void* const request = rig.receive({rig.registered(rig.receiver, room)});
  rig.wait(rig.send(rig.registered(rig.sender, {pages, size})));
  rig.wait(request);
  EXPECT_TRUE(room == Bytes(size, 7));
  rig.close();
  munmap(pages, size);
}

TEST(OnRdmaVerbs, ClosingEndsAllAccessAlsoToMemoryThatStaysRegistered) {
  const ScopedSetting timeout("NCCL_IB_TIMEOUT", "12"), retries("NCCL_IB_RETRY_CNT", "1");
  Rig rig = verbs_rig();
  Rig other = verbs_rig();
  rig.connect();
  other.connect();
  Bytes message = noise(1000);
  Bytes room(1000);
  rig.registered(other.receiver, room);
  const Buffer from = rig.registered(rig.sender, message);
  const Buffer to = rig.registered(rig.receiver, room);
  // A round trip gives the second credit the time to leave.
  void* const first = rig.receive({{{}, nullptr}});
  rig.receive({to});
  rig.wait(rig.send({{}, nullptr}));
  rig.wait(first);
  must(rig.net.closeRecv(std::exchange(rig.receiver, nullptr)));
  EXPECT_THAT(error_of([&] { rig.wait(rig.send(from)); }),
              mentions("code 6", "status 12, transport retry counter exceeded", "that the peer is alive"));
  EXPECT_EQ(room, Bytes(1000));
}

TEST(OnRdmaVerbs, AListenerThatHasGoneOrIsAnotherPluginsIsAnError) {
  Rig rig = verbs_rig();
  const auto connect = [&] {
    while (rig.sender == nullptr)
      must(rig.net.connect(rig.context, 0, rig.handle.data(), &rig.sender, nullptr));
  };
  EXPECT_THAT(error_of(connect), HasSubstr("another net plugin"));
  must(rig.net.listen(rig.context, 0, rig.handle.data(), &rig.listener));
  rig.close();
  EXPECT_THAT(error_of(connect), mentions("code 6", "cannot connect to 127.0.0.1:", "refused"));
}

TEST(OnRdmaVerbs, KeepsNoSocketOnceConnected) {
  const Resources before = (verbs_rig().close(), Resources::held());
  {
    Rig rig = verbs_rig();
    rig.connect();
    must(rig.net.closeListen(std::exchange(rig.listener, nullptr)));
    EXPECT_LE(Resources::held().descriptors, before.descriptors + 2);  // The device's commands and events.
  }
  EXPECT_TRUE(Resources::held().within(before));
}

TEST(OnRdmaVerbs, AForkedChildNeitherHarmsNorUsesWhatItsParentHolds) {
  Rig rig = verbs_rig();
  rig.connect();
  Bytes message = noise(20'000);
  Bytes room(message.size());
  const Buffer from = rig.registered(rig.sender, message);
  void* const request = rig.receive({rig.registered(rig.receiver, room)});
  run_alone([&] {
    // The same addresses, which now stand for the child's own pages.
    Rig own = verbs_rig();
    own.connect();
    std::fill(message.begin(), message.end(), 1);
    void* const receive = own.receive({rig.registered(own.receiver, room)});
    rig.wait(own.send(rig.registered(own.sender, message)));
    rig.wait(receive);
    EXPECT_TRUE(room == message);
    rig.close();
  });
  EXPECT_TRUE(room == Bytes(room.size()));
  std::reverse(message.begin(), message.end());
  rig.wait(rig.send(from));
  rig.wait(request);
  EXPECT_TRUE(room == message);
}

}  // namespace
}  // namespace weft::test::networks
