// Drives the real library through the bare ABI, as NCCL would. All traffic is on loopback.
#include <dlfcn.h>
#include <fcntl.h>
#include <gmock/gmock.h>
#include <netinet/tcp.h>
#include <weft/abi/net_v12.h>

#include <bit>
#include <cstdarg>
#include <deque>
#include <random>
#include <set>
#include <thread>
#include <weft/detail/tcp_meeting.hpp>

#include "base/scoped.h"
#include "support/process.h"

namespace weft::test {
namespace {

using testing::HasSubstr;
using Bytes = std::vector<unsigned char>;
using Handle = std::array<std::byte, NCCL_NET_HANDLE_MAXSIZE>;

thread_local std::array<char, 1024> last_warning;

void keep_warning(ncclDebugLogLevel level, unsigned long /*subsystems*/, const char* /*file*/, int /*line*/,
                  const char* format, ...) {
  va_list args;
  va_start(args, format);
  if (level == NCCL_LOG_WARN) std::vsnprintf(last_warning.data(), last_warning.size(), format, args);
  va_end(args);
}

void check(ncclResult_t result) {
  if (result != ncclSuccess) throw std::runtime_error(std::to_string(result) + ": " + last_warning.data());
}

void expect_error(ncclResult_t result, ncclResult_t code, const std::string& words) {
  EXPECT_EQ(result, code);
  EXPECT_THAT(last_warning.data(), HasSubstr(words));
}

std::set<int> open_sockets() {
  std::set<int> sockets;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    if (entry.is_socket()) sockets.insert(std::stoi(entry.path().filename()));
  }
  return sockets;
}

Bytes noise(size_t size) {
  Bytes bytes(size);
  std::minstd_rand random(size);
  for (unsigned char& byte : bytes) byte = random() >> 8;
  return bytes;
}

class SocketPlugin : public testing::Test {
 protected:
  void SetUp() override {
    void* library = dlopen(SOCKET_PLUGIN, RTLD_NOW);
    ASSERT_NE(library, nullptr) << dlerror();
    net = static_cast<ncclNet_v12_t*>(dlsym(library, "ncclNetPlugin_v12"));
    check(init());
    check(net->listen(context, 0, handle.data(), &listener));
  }

  void TearDown() override {
    close_all();
    EXPECT_EQ(open_sockets(), sockets_at_start);
  }

  ncclResult_t init() {
    ncclNetCommConfig_v12_t config{NCCL_NET_TRAFFIC_CLASS_UNDEF};
    return net->init(&context, 1, &config, keep_warning, nullptr);
  }

  static void close(ncclResult_t (*closer)(void*), void*& object) {
    if (object != nullptr) check(closer(std::exchange(object, nullptr)));
  }

  void close_all() {
    close(net->closeSend, sender);
    close(net->closeRecv, receiver);
    close(net->closeListen, listener);
    close(net->finalize, context);
  }

  ncclResult_t try_connect() { return net->connect(context, 0, handle.data(), &sender, &offload); }
  void try_accept() { check(net->accept(listener, &receiver, &offload)); }

  void connect() {
    while (sender == nullptr) check(try_connect());
  }
  void accept() {
    while (receiver == nullptr) try_accept();
  }
  void connect_both() {
    connect();
    accept();
  }

  void* send(Bytes& message) const {
    void* request = nullptr;
    check(net->isend(sender, message.data(), message.size(), 0, nullptr, nullptr, &request));
    return request;
  }

  void* receive(Bytes& room) const {
    void* data = room.data();
    size_t size = room.size();
    int tag = 0;
    void* none = nullptr;
    void* request = reinterpret_cast<void*>(NCCL_NET_OPTIONAL_RECV_COMPLETION);
    check(net->irecv(receiver, 1, &data, &size, &tag, &none, &none, &request));
    return request;
  }

  bool is_done(void* request, int* size = nullptr) const {
    int done = 0;
    check(net->test(request, &done, size));
    return done != 0;
  }

  ncclResult_t wait(void* request, int* size = nullptr) const {
    ncclResult_t result = ncclSuccess;
    for (int done = 0; done == 0 && result == ncclSuccess; std::this_thread::yield()) {
      result = net->test(request, &done, size);
    }
    return result;
  }

  void expect_message(const Bytes& expected) const {
    Bytes room(expected.size());
    check(wait(receive(room)));
    EXPECT_TRUE(room == expected);
  }

  tcp::Handle opened_handle() const {
    tcp::Handle opened;
    std::memcpy(&opened, handle.data(), sizeof opened);
    return opened;
  }

  // A connection to the listener that does not come from the plugin.
  tcp::Socket dial() const {
    const tcp::SocketAddress address = opened_handle().address;
    tcp::Socket plain(socket(address.family(), SOCK_STREAM, 0), address);
    const int on = 1;
    EXPECT_EQ(setsockopt(plain.fd(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), 0);
    EXPECT_EQ(::connect(plain.fd(), address.get(), address.size()), 0);
    return plain;
  }

  template <typename T>
  static void put(const tcp::Socket& plain, const T& value) {
    EXPECT_EQ(write(plain.fd(), &value, sizeof value), static_cast<ssize_t>(sizeof value));
  }

  const std::set<int> sockets_at_start = open_sockets();
  ncclNet_v12_t* net = nullptr;
  Handle handle{};
  ncclNetDeviceHandle_v12_t* offload = nullptr;
  void* context = nullptr;
  void* listener = nullptr;
  void* sender = nullptr;
  void* receiver = nullptr;
};

TEST_F(SocketPlugin, DescribesItsDevices) {
  EXPECT_STREQ(net->name, "Socket");
  int count = 0;
  check(net->devices(&count));
  EXPECT_EQ(count, 1);
  ncclNetProperties_v12_t properties{};
  check(net->getProperties(0, &properties));
  EXPECT_STREQ(properties.name, "lo");
  EXPECT_EQ(properties.pciPath, nullptr);
  EXPECT_EQ(properties.ptrSupport, NCCL_PTR_HOST);
  EXPECT_GT(properties.speed, 0);
  EXPECT_EQ(properties.maxRecvs, 1);
  EXPECT_EQ(properties.vProps.ndevs, 1);
  EXPECT_EQ(properties.maxP2pBytes, 1U << 30);
}

TEST_F(SocketPlugin, ReadsItsSettingsAtInit) {
  close_all();
  for (const auto& [name, value] : {std::pair{"NCCL_SOCKET_IFNAME", "absent0"},
                                    {"NCCL_SOCKET_FAMILY", "AF_UNIX"},
                                    {"NCCL_NSOCKS_PERTHREAD", "many"},
                                    {"NCCL_COMM_ID", "127.0.0.1:port"}}) {
    const ScopedSetting setting(name, value);
    expect_error(init(), ncclInvalidUsage, value);
  }
  const ScopedSetting any_interface("NCCL_SOCKET_IFNAME", "");
  const ScopedSetting root("NCCL_COMM_ID", " 127.0.0.1:29500 ");
  check(init());
  ncclNetProperties_v12_t properties{};
  check(net->getProperties(0, &properties));
  EXPECT_STREQ(properties.name, "lo");
}

TEST_F(SocketPlugin, RejectsBadArguments) {
  connect_both();
  void* out = nullptr;
  Handle foreign{};
  expect_error(net->listen(context, 1, foreign.data(), &out), ncclInvalidArgument, "no device 1");
  expect_error(net->connect(context, -1, handle.data(), &out, &offload), ncclInvalidArgument, "no device -1");
  expect_error(net->connect(context, 0, foreign.data(), &out, &offload), ncclInvalidArgument, "handle");
  expect_error(net->regMr(sender, &out, 1, NCCL_PTR_CUDA, &out), ncclInvalidArgument, "host memory");
  expect_error(net->isend(sender, &out, (1U << 30) + 1, 0, nullptr, nullptr, &out), ncclInvalidArgument,
               "1073741825");
  expect_error(net->irecv(receiver, 2, &out, nullptr, nullptr, &out, &out, &out), ncclInvalidArgument,
               "not 2");
  expect_error(wait(nullptr), ncclInvalidArgument, "not open");
}

TEST_F(SocketPlugin, PipelinesMessagesOfAnySizeAndWritesNothingPastTheirEnd) {
  connect_both();
  std::vector<Bytes> messages;
  for (const size_t size : {0, 0, 1, 8 << 20, 0, 7, 1 << 20, 65537}) messages.push_back(noise(size));
  for (size_t size = 8160; size < 8210; ++size) messages.push_back(noise(size));  // Around the read-ahead.
  for (size_t i = 0; i < 500; ++i) messages.push_back(noise(i * i % 1009));

  constexpr unsigned char kUntouched = 0xa5;
  std::vector<Bytes> rooms;
  rooms.reserve(messages.size());
  for (const Bytes& message : messages)
    rooms.emplace_back(message.size() + rooms.size() % 2 * 99, kUntouched);

  std::deque<void*> sends;
  std::deque<void*> receives;
  for (size_t sent = 0, posted = 0, arrived = 0; arrived < messages.size();) {
    for (void* request; sent < messages.size() && (request = send(messages[sent])) != nullptr; ++sent) {
      sends.push_back(request);
    }
    for (void* request; posted < rooms.size() && (request = receive(rooms[posted])) != nullptr; ++posted) {
      receives.push_back(request);
    }
    while (!sends.empty() && is_done(sends.front())) sends.pop_front();
    if (int size = -1; is_done(receives.front(), &size)) {
      Bytes expected = messages[arrived];
      ASSERT_EQ(static_cast<size_t>(size), expected.size());
      expected.resize(rooms[arrived].size(), kUntouched);
      ASSERT_TRUE(rooms[arrived] == expected) << "message " << arrived;
      receives.pop_front();
      ++arrived;
    }
  }
}

TEST_F(SocketPlugin, HoldsThirtyTwoRequests) {
  connect_both();
  Bytes empty;
  for (int i = 0; i < NCCL_NET_MAX_REQUESTS; ++i) {
    EXPECT_NE(receive(empty), nullptr);
    EXPECT_NE(send(empty), nullptr);
  }
  EXPECT_EQ(receive(empty), nullptr);
  EXPECT_EQ(send(empty), nullptr);
}

TEST_F(SocketPlugin, TakesAStreamThatComesByteByByte) {
  const tcp::Socket plain = dial();
  for (const unsigned char byte : std::bit_cast<std::array<unsigned char, 16>>(opened_handle().token)) {
    try_accept();
    ASSERT_EQ(receiver, nullptr);
    put(plain, byte);
  }
  accept();
  Bytes room(2);
  void* request = receive(room);
  for (const unsigned char byte : {2, 0, 0, 0, 0, 0, 0, 0, 41, 42}) {
    ASSERT_FALSE(is_done(request));
    put(plain, byte);
  }
  check(wait(request));
  EXPECT_EQ(room, (Bytes{41, 42}));

  put(plain, UINT64_MAX);
  expect_error(wait(receive(room)), ncclInvalidUsage, "18446744073709551615 bytes");
}

TEST_F(SocketPlugin, AReceiveSmallerThanItsSendIsAnError) {
  connect_both();
  Bytes message = noise(9);
  Bytes room(8);
  check(wait(send(message)));
  expect_error(wait(receive(room)), ncclInvalidUsage, "sent 9 bytes to a receive of 8");
  EXPECT_EQ(room, Bytes(8));
}

TEST_F(SocketPlugin, DeliversWhatWasSentBeforeACloseThatPrecedesAccept) {
  connect();
  // Until the kernel takes no more, so that some of it is still on the sender's side.
  Bytes message = noise(10'000);
  int completed = 0;
  while (is_done(send(message))) ++completed;
  close(net->closeSend, sender);

  accept();
  ASSERT_GT(completed, 0);
  for (int i = 0; i < completed; ++i) expect_message(message);
  expect_error(wait(receive(message)), ncclRemoteError, "closed the connection");
}

TEST_F(SocketPlugin, TheEndOfTheStreamFailsOnlyUnfinishedReceives) {
  connect_both();
  Bytes message = noise(5);
  Bytes room(5);
  check(wait(send(message)));
  close(net->closeSend, sender);
  void* first = receive(room);
  expect_error(wait(receive(message)), ncclRemoteError, "127.0.0.1:");
  EXPECT_NE(receive(message), nullptr);
  EXPECT_EQ(wait(first), ncclSuccess);
  EXPECT_EQ(room, message);
}

TEST_F(SocketPlugin, SendingToAClosedReceiverFailsWithoutASignal) {
  connect_both();
  close(net->closeRecv, receiver);
  Bytes message(1000);
  ncclResult_t result = ncclSuccess;
  while (result == ncclSuccess) result = wait(send(message));
  expect_error(result, ncclRemoteError, "cannot send to " + opened_handle().address.text());
}

TEST_F(SocketPlugin, ConnectingToAClosedListenerFails) {
  // A port that is bound but not listening refuses callers, and stays this test's own.
  tcp::Handle stale = opened_handle();
  const tcp::Socket closed(socket(AF_INET, SOCK_STREAM, 0), tcp::SocketAddress::loopback());
  ASSERT_EQ(bind(closed.fd(), closed.address().get(), closed.address().size()), 0);
  stale.address = tcp::SocketAddress::local_end_of(closed.fd());
  std::memcpy(handle.data(), &stale, sizeof stale);

  const std::set<int> sockets = open_sockets();
  ncclResult_t result = ncclSuccess;
  while (result == ncclSuccess && sender == nullptr) result = try_connect();
  expect_error(result, ncclRemoteError, "cannot connect to " + opened_handle().address.text());
  EXPECT_EQ(open_sockets(), sockets);
}

TEST_F(SocketPlugin, StrangersNeitherGetInNorHoldUpThePeer) {
  std::deque<tcp::Socket> strangers;
  for (int i = 0; i < 100; ++i) strangers.push_back(dial());
  put(strangers.back(), 'x');
  tcp::Token wrong = opened_handle().token;
  wrong[1] ^= 1;
  put(strangers.emplace_back(dial()), wrong);
  dial();
  for (int i = 0; i < 3; ++i) try_accept();
  EXPECT_EQ(receiver, nullptr);
  EXPECT_LE(open_sockets().size() - sockets_at_start.size() - strangers.size(), 1U + 64);

  connect_both();
  Bytes message = noise(100);
  check(wait(send(message)));
  expect_message(message);
}

TEST_F(SocketPlugin, AFloodDoesNotDisplaceAPeerThatIsSlowWithItsToken) {
  const tcp::Socket peer = dial();
  std::deque<tcp::Socket> strangers;
  for (int i = 0; i < 200; ++i) put(strangers.emplace_back(dial()), 'x');
  for (int i = 0; i < 5; ++i) try_accept();
  EXPECT_LE(open_sockets().size() - sockets_at_start.size() - strangers.size(), 2U + 64);
  put(peer, opened_handle().token);
  EXPECT_TRUE(eventually([&] {
    try_accept();
    return receiver != nullptr;
  }));
}

TEST_F(SocketPlugin, FinalizeReleasesAnAbandonedConnect) {
  // A listener whose queue is full leaves further callers unanswered.
  for (const int fd : open_sockets()) {
    if (!sockets_at_start.contains(fd)) listen(fd, 0);
  }
  const size_t before = open_sockets().size();
  for (int fillers = 0; fillers < 16 && (check(try_connect()), sender != nullptr); ++fillers)
    close(net->closeSend, sender);
  for (int i = 0; i < 3; ++i) check(try_connect());
  EXPECT_EQ(sender, nullptr);
  EXPECT_EQ(open_sockets().size(), before + 1);
  close(net->finalize, context);
  EXPECT_EQ(open_sockets().size(), before);
}

TEST_F(SocketPlugin, NoSocketSurvivesExec) {
  connect_both();
  std::vector<int> flags;
  for (const int fd : open_sockets()) {
    if (!sockets_at_start.contains(fd)) flags.push_back(fcntl(fd, F_GETFD));
  }
  EXPECT_EQ(flags, std::vector(3, FD_CLOEXEC));
}

TEST_F(SocketPlugin, TheEndsRunOnDifferentThreads) {
  Bytes message = noise(1 << 20);
  std::thread peer([&] {
    connect();
    for (int i = 0; i < 8; ++i) check(wait(send(message)));
    close(net->closeSend, sender);
  });
  accept();
  for (int i = 0; i < 8; ++i) expect_message(message);
  peer.join();
}

}  // namespace
}  // namespace weft::test
