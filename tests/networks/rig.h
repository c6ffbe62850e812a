// Drives a plugin through the bare ABI, as NCCL would, with both ends in one process.
#pragma once

#include <gmock/gmock.h>
#include <weft/abi/net_v12.h>

#include <array>
#include <functional>
#include <list>
#include <span>
#include <string>
#include <vector>

#include "base/scoped.h"
#include "support/ranks.h"

namespace weft::test::networks {

using Bytes = std::vector<unsigned char>;

// What TEST_RDMA_DEVICE names.
std::string device();

// Throws after a minute.
void poll_until(const std::function<bool()>& step);

// All that the plugin has logged since the last call.
std::string take_log();

// Throws std::runtime_error with the code and the log.
void must(ncclResult_t result);

// The text of what `call` throws.
std::string error_of(const std::function<void()>& call);

template <typename... Words>
auto mentions(const Words&... words) {
  return testing::AllOf(testing::HasSubstr(words)...);
}

// By one of the guest's devices.
size_t packets_sent(const std::string& device);

Bytes noise(size_t size);

struct Buffer {
  std::span<unsigned char> bytes;
  void* registration = nullptr;
  int tag = 0;
};

// A context with one connection.
class Rig {
 public:
  Rig(const char* library, const std::vector<Setting>& settings, int traffic_class = -1);
  Rig(const Rig&) = delete;
  ~Rig();

  void connect(int from = 0, int to = 0);
  void close();

  Buffer registered(void* comm, std::span<unsigned char> bytes, int kind = NCCL_PTR_HOST) const;

  // Null if it is put off.
  void* try_send(const Buffer& message) const;
  void* send(const Buffer& message) const;
  void* receive(const std::vector<Buffer>& group) const;

  // The size of each buffer, or -1 beyond the group.
  std::array<int, 8> wait(void* request) const;

  // One message, checked.
  void exchange(size_t size) const;

  const ncclNet_v12_t& net;
  void* context = nullptr;
  void* listener = nullptr;
  void* sender = nullptr;
  void* receiver = nullptr;
  std::array<std::byte, NCCL_NET_HANDLE_MAXSIZE> handle{};

 private:
  std::list<ScopedSetting> settings_;
};

}  // namespace weft::test::networks
