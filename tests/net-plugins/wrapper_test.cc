// What weft/sdk/net.hpp makes of a class. The jobs and the socket plugin's tests move bytes through it.
#include <gmock/gmock.h>

#include <cstdarg>
#include <weft/sdk/net.hpp>

#include "support/ranks.h"

namespace weft::test::wrapper {

// What the plugin is to do, and what it has seen.
struct Script {
  std::string_view throwing_in;
  bool holds_flushes = false;
  int objects = 0;
  int traffic_class = 0;
  void* registration = nullptr;
  std::array<char, 200> warning{};
};
Script script;

void reach(std::string_view place) {
  if (place == script.throwing_in) throw sdk::Error(ncclRemoteError, "100%s in " + std::string(place));
}

struct End : sdk::NetConnection, sdk::NetListener {
  void transfer(sdk::NetQueue& queue) override {
    reach("transfer");
    script.registration = queue[0].registration;
    queue.finish_oldest(queue[0].size / 2);
  }
  void* register_memory(std::span<std::byte> memory) override {
    reach("register_memory");
    return &memory.back();
  }
  void deregister_memory(void* /*registration*/) override { reach("deregister_memory"); }
  bool start(std::span<const sdk::NetMessage> group) override { return group.back().tag >= 0; }
  void* register_device_memory(const sdk::NetDeviceMemory& memory) override {
    return &memory.memory[memory.dma_buf + memory.dma_buf_offset];
  }
  void flush(sdk::NetQueue& queue) override {
    if (!script.holds_flushes) NetConnection::flush(queue);
  }
  std::unique_ptr<NetConnection> accept() override {
    reach("accept");
    return std::make_unique<End>();
  }
};

struct Plugin {
  struct Handle {
    int tries;
  };

  Plugin() {
    reach("constructor");
    ++script.objects;
  }
  ~Plugin() { --script.objects; }

  static std::vector<sdk::NetDevice> devices() {
    reach("devices");
    return {{"first"},
            {"second", 400'000, "/sys/second"},
            {.name = "third",
             .guid = 77,
             .port = 2,
             .most_connections = 9,
             .largest_message = 50,
             .largest_group = 3,
             .memory_kinds = NCCL_PTR_HOST | NCCL_PTR_DMABUF,
             .registrations_are_shared = true,
             .always_flush = true}};
  }
  static std::unique_ptr<sdk::NetListener> listen(const sdk::NetDevice& /*device*/, Handle& /*handle*/) {
    reach("listen");
    return std::make_unique<End>();
  }
  static std::unique_ptr<sdk::NetConnection> connect(const sdk::NetDevice& /*device*/, Handle& handle,
                                                     int traffic_class) {
    reach("connect");
    script.traffic_class = traffic_class;
    return ++handle.tries < 2 ? nullptr : std::make_unique<End>();
  }
};

}  // namespace weft::test::wrapper

WEFT_EXPORT_NET(weft::test::wrapper::Plugin, "wrapped");

namespace weft::test::wrapper {
namespace {

void keep_warning(ncclDebugLogLevel /*level*/, unsigned long /*subsystems*/, const char* /*file*/,
                  int /*line*/, const char* format, ...) {
  va_list args;
  va_start(args, format);
  std::vsnprintf(script.warning.data(), script.warning.size(), format, args);
  va_end(args);
}

// Makes the call twice: while the plugin throws at `place`, and when it no longer does.
void expect_caught(std::string_view place, const std::function<ncclResult_t()>& call) {
  script.throwing_in = place;
  EXPECT_EQ(call(), ncclRemoteError) << place;
  EXPECT_EQ(script.warning.data(), "100%s in " + std::string(place));
  script.throwing_in = {};
  EXPECT_EQ(call(), ncclSuccess) << place;
}

TEST(NetWrapper, LetsNoExceptionOut) {
  const ncclNet_v12_t& net = ncclNetPlugin_v12;
  ncclNetCommConfig_v12_t config{7};
  std::array<std::byte, NCCL_NET_HANDLE_MAXSIZE> bytes{};
  void *context = nullptr, *listener = nullptr, *sender = nullptr, *receiver = nullptr, *memory = nullptr;
  const auto init = [&] { return net.init(&context, 1, &config, keep_warning, nullptr); };
  expect_caught("devices", init);
  EXPECT_EQ(net.finalize(context), ncclSuccess);
  expect_caught("constructor", init);
  expect_caught("listen", [&] { return net.listen(context, 0, bytes.data(), &listener); });
  expect_caught("accept", [&] { return net.accept(listener, &receiver, nullptr); });
  expect_caught("connect", [&] { return net.connect(context, 0, bytes.data(), &sender, nullptr); });
  EXPECT_EQ(sender, nullptr);
  EXPECT_EQ(net.connect(context, 0, bytes.data(), &sender, nullptr), ncclSuccess);
  EXPECT_EQ(script.traffic_class, 7);
  expect_caught("register_memory",
                [&] { return net.regMr(sender, bytes.data(), 10, NCCL_PTR_HOST, &memory); });

  // A broken connection stays so, but what it had finished counts.
  void *finished = nullptr, *broken = nullptr;
  EXPECT_EQ(net.isend(sender, bytes.data(), 10, 0, memory, nullptr, &finished), ncclSuccess);
  EXPECT_EQ(script.registration, &bytes[9]);
  script.throwing_in = "transfer";
  EXPECT_EQ(net.isend(sender, bytes.data(), 10, 0, memory, nullptr, &broken), ncclSuccess);
  script.throwing_in = {};
  int done = 0, size = 0;
  EXPECT_EQ(net.test(finished, &done, &size), ncclSuccess);
  EXPECT_EQ(std::pair(done, size), std::pair(1, 5));
  EXPECT_EQ(net.test(broken, &done, &size), ncclRemoteError);
  EXPECT_EQ(done, 0);

  expect_caught("deregister_memory", [&] { return net.deregMr(sender, memory); });
  EXPECT_EQ(net.listen(nullptr, 0, bytes.data(), &memory), ncclInvalidArgument);
  EXPECT_EQ(ncclNetPlugin_v8.isend(sender, bytes.data(), -1, 0, memory, &broken), ncclInvalidArgument);
  EXPECT_THAT((std::array{net.closeSend(sender), net.closeRecv(receiver), net.closeListen(listener),
                          net.finalize(context)}),
              testing::Each(ncclSuccess));
  EXPECT_EQ(script.objects, 0);
}

TEST(NetWrapper, GroupsReceivesAndFlushesDeviceMemory) {
  const ncclNet_v12_t& net = ncclNetPlugin_v12;
  std::array<std::byte, NCCL_NET_HANDLE_MAXSIZE> bytes{};
  void *context = nullptr, *listener = nullptr, *end = nullptr, *request = nullptr;
  ASSERT_EQ(net.init(&context, 1, nullptr, keep_warning, nullptr), ncclSuccess);
  ncclNetProperties_v12_t third{};
  EXPECT_EQ(net.getProperties(2, &third), ncclSuccess);
  EXPECT_EQ(std::tuple(third.guid, third.port, third.maxComms, third.maxP2pBytes, third.maxRecvs,
                       third.ptrSupport, third.regIsGlobal, third.forceFlush),
            std::tuple(77U, 2, 9, 50U, 3, 5, 1, 1));
  ASSERT_EQ(net.listen(context, 2, bytes.data(), &listener), ncclSuccess);
  ASSERT_EQ(net.accept(listener, &end, nullptr), ncclSuccess);

  std::array<void*, 4> data{&bytes[0], &bytes[10], &bytes[30]}, memories{};
  std::array<size_t, 4> rooms{10, 20, 40};
  std::array<int, 4> tags{0, 1, -1}, sizes{};
  const auto receive = [&](int count) {
    return net.irecv(end, count, data.data(), rooms.data(), tags.data(), memories.data(), nullptr, &request);
  };
  EXPECT_EQ(receive(4), ncclInvalidArgument);
  EXPECT_EQ(net.isend(end, bytes.data(), 51, 0, nullptr, nullptr, &request), ncclInvalidArgument);
  EXPECT_EQ(receive(3), ncclSuccess);
  EXPECT_EQ(request, nullptr);  // start has put it off.
  tags[2] = 2;
  int done = 0;
  for (int round = 0; round < 100; ++round) {  // Some groups lie across the end of the queue.
    ASSERT_EQ(receive(3), ncclSuccess);
    sizes = {};
    for (done = 0; done == 0;) ASSERT_EQ(net.test(request, &done, sizes.data()), ncclSuccess);
    EXPECT_THAT(sizes, testing::ElementsAre(5, 10, 20, 0));
  }

  const auto flush = [&] {
    EXPECT_EQ(net.iflush(end, 2, data.data(), sizes.data(), memories.data(), &request), ncclSuccess);
    return request;
  };
  script.holds_flushes = true;
  EXPECT_EQ(flush(), nullptr);  // There is no device memory yet.
  EXPECT_EQ(net.regMrDmaBuf(end, bytes.data(), 100, NCCL_PTR_CUDA, 40, 2, memories.data()), ncclSuccess);
  EXPECT_EQ(memories[0], &bytes[42]);
  EXPECT_EQ(net.test(flush(), &done, nullptr), ncclSuccess);
  EXPECT_EQ(done, 0);
  script.holds_flushes = false;
  EXPECT_EQ(net.test(request, &done, nullptr), ncclSuccess);
  EXPECT_EQ(done, 1);
  EXPECT_EQ(flush(), nullptr);
  EXPECT_THAT((std::array{net.closeRecv(end), net.closeListen(listener), net.finalize(context)}),
              testing::Each(ncclSuccess));
}

TEST(NetWrapper, GivesEachKindOfExceptionACode) {
  sdk::set_logger(keep_warning);
  EXPECT_EQ(sdk::guard([] { throw std::invalid_argument("setting"); }), ncclInvalidUsage);
  EXPECT_EQ(sdk::guard([] { throw std::bad_alloc(); }), ncclSystemError);
  EXPECT_EQ(sdk::guard([] { throw sdk::Error(ncclSuccess, "odd"); }), ncclInternalError);
  EXPECT_EQ(sdk::guard([] { throw 1; }), ncclInternalError);
  EXPECT_EQ(sdk::guard([] { return ncclInProgress; }), ncclInProgress);
}

template <typename Properties>
Properties expect_second_device(ncclResult_t (*get)(int, Properties*)) {
  Properties device;
  std::memset(&device, 0x7f, sizeof device);
  EXPECT_EQ(get(1, &device), ncclSuccess);
  EXPECT_EQ(std::tuple(std::string(device.name), std::string(device.pciPath), device.speed, device.port,
                       device.maxRecvs),
            std::tuple("second", "/sys/second", 400'000, 0, 1));
  return device;
}

// In a child, since what the old versions start lasts as long as the process.
TEST(NetWrapper, SharesOneObjectAmongTheOldVersions) {
  run_alone([] {
    EXPECT_EQ(ncclNetPlugin_v6.init(keep_warning), ncclSuccess);
    EXPECT_EQ(ncclNetPlugin_v10.init(keep_warning, nullptr), ncclSuccess);
    EXPECT_EQ(script.objects, 1);

    ncclNetCommConfig_v10_t config{3};
    std::array<std::byte, NCCL_NET_HANDLE_MAXSIZE> handle{};
    void* sender = nullptr;
    EXPECT_EQ(ncclNetPlugin_v10.connect(0, &config, handle.data(), &sender, nullptr), ncclSuccess);
    EXPECT_EQ(script.traffic_class, 3);

    expect_second_device(ncclNetPlugin_v6.getProperties);
    EXPECT_EQ(expect_second_device(ncclNetPlugin_v7.getProperties).netDeviceType, NCCL_NET_DEVICE_HOST);
    EXPECT_EQ(expect_second_device(ncclNetPlugin_v8.getProperties).regIsGlobal, 0);
    EXPECT_EQ(expect_second_device(ncclNetPlugin_v9.getProperties).vProps.devs[0], 1);
    EXPECT_EQ(expect_second_device(ncclNetPlugin_v10.getProperties).maxP2pBytes, 1U << 30);
    EXPECT_EQ(expect_second_device(ncclNetPlugin_v11.getProperties).maxMultiRequestSize, 1);
    EXPECT_EQ(expect_second_device(ncclNetPlugin_v12.getProperties).planeId, NCCL_NET_ID_UNDEF);
  });
}

}  // namespace
}  // namespace weft::test::wrapper
