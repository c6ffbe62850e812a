#include "networks/rig.h"

#include <dlfcn.h>

#include <chrono>
#include <cstdarg>
#include <fstream>
#include <random>
#include <thread>
#include <utility>

namespace weft::test::networks {
namespace {

std::string logged;

void keep(ncclDebugLogLevel /*level*/, unsigned long /*subsystems*/, const char* /*file*/, int /*line*/,
          const char* format, ...) {
  std::array<char, 2048> line{};
  va_list args;
  va_start(args, format);
  std::vsnprintf(line.data(), line.size(), format, args);
  va_end(args);
  logged.append(line.data()).append("\n");
}

const ncclNet_v12_t& table_in(const char* path) {
  void* const library = dlopen(path, RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(std::string("cannot load ") + path);
  return *static_cast<ncclNet_v12_t*>(dlsym(library, "ncclNetPlugin_v12"));
}

}  // namespace

std::string device() {
  const char* name = std::getenv("TEST_RDMA_DEVICE");
  return name != nullptr ? name : "";
}

void poll_until(const std::function<bool()>& step) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!step()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("no progress");
    std::this_thread::yield();
  }
}

std::string take_log() { return std::exchange(logged, {}); }

void must(ncclResult_t result) {
  if (result != ncclSuccess) throw std::runtime_error("code " + std::to_string(result) + ": " + take_log());
}

std::string error_of(const std::function<void()>& call) {
  take_log();
  try {
    call();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "no error";
}

size_t packets_sent(const std::string& device) {
  const std::string folder = "/sys/class/infiniband/" + device + "/ports/1/hw_counters/";
  std::ofstream(folder + "lifespan") << 0;  // Or the kernel repeats a recent reading.
  size_t count = 0;
  std::ifstream(folder + "sent_pkts") >> count;
  return count;
}

Bytes noise(size_t size) {
  Bytes bytes(size);
  std::minstd_rand random(size);
  for (unsigned char& byte : std::span(bytes.data(), size)) byte = random() >> 8;
  return bytes;
}

Rig::Rig(const char* library, const std::vector<Setting>& settings, int traffic_class)
    : net(table_in(library)) {
  for (const Setting& setting : settings) settings_.emplace_back(setting.name, setting.value);
  ncclNetCommConfig_v12_t config{traffic_class};
  must(net.init(&context, 1, &config, keep, nullptr));
}

Rig::~Rig() {
  close();
  EXPECT_EQ(net.finalize(context), ncclSuccess);
}

void Rig::close() {
  for (const auto& [closer, object] :
       {std::pair{net.closeSend, &sender}, {net.closeRecv, &receiver}, {net.closeListen, &listener}}) {
    if (*object == nullptr) continue;
    EXPECT_EQ(closer(std::exchange(*object, nullptr)), ncclSuccess);
  }
}

void Rig::connect(int from, int to) {
  close();
  must(net.listen(context, to, handle.data(), &listener));
  poll_until([&] {
    if (sender == nullptr) must(net.connect(context, from, handle.data(), &sender, nullptr));
    if (receiver == nullptr) must(net.accept(listener, &receiver, nullptr));
    return sender != nullptr && receiver != nullptr;
  });
}

Buffer Rig::registered(void* comm, std::span<unsigned char> bytes, int kind) const {
  Buffer buffer{bytes};
  must(net.regMr(comm, bytes.data(), bytes.size(), kind, &buffer.registration));
  return buffer;
}

void* Rig::try_send(const Buffer& message) const {
  void* request = nullptr;
  must(net.isend(sender, message.bytes.data(), message.bytes.size(), message.tag, message.registration,
                 nullptr, &request));
  return request;
}

void* Rig::send(const Buffer& message) const {
  void* request = nullptr;
  poll_until([&] { return (request = try_send(message)) != nullptr; });
  return request;
}

void* Rig::receive(const std::vector<Buffer>& group) const {
  std::vector<void*> data, registrations, profiled(group.size());
  std::vector<size_t> sizes;
  std::vector<int> tags;
  for (const Buffer& buffer : group) {
    data.push_back(buffer.bytes.data());
    sizes.push_back(buffer.bytes.size());
    tags.push_back(buffer.tag);
    registrations.push_back(buffer.registration);
  }
  void* request = nullptr;
  poll_until([&] {
    must(net.irecv(receiver, group.size(), data.data(), sizes.data(), tags.data(), registrations.data(),
                   profiled.data(), &request));
    return request != nullptr;
  });
  return request;
}

std::array<int, 8> Rig::wait(void* request) const {
  std::array<int, 8> sizes{};
  sizes.fill(-1);
  poll_until([&] {
    int done = 0;
    must(net.test(request, &done, sizes.data()));
    return done != 0;
  });
  return sizes;
}

void Rig::exchange(size_t size) const {
  Bytes message = noise(size);
  Bytes room(size + 5);
  const Buffer from = registered(sender, message);
  const Buffer to = registered(receiver, room);
  void* const request = receive({to});
  EXPECT_EQ(wait(send(from))[0], size);
  EXPECT_EQ(wait(request)[0], size);
  must(net.deregMr(sender, from.registration));
  must(net.deregMr(receiver, to.registration));
  message.resize(room.size());
  EXPECT_TRUE(room == message) << size << " bytes";
}

}  // namespace weft::test::networks
