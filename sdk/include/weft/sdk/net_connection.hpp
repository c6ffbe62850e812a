// The types that a net plugin is written with. Include net.hpp.
#pragma once

#include <weft/abi/net.h>

#include <bit>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "common.hpp"

namespace weft::sdk {

inline constexpr size_t kLargestNetMessage = size_t{1} << 30;  // The ABI reports sizes as int.
inline constexpr int kLargestNetGroup = 8;                     // NCCL groups no more.

struct NetDevice {
  std::string name;
  int megabits_per_second = 10'000;
  std::string pci_path{};          // The device's folder under /sys; empty for a virtual one.
  std::optional<uint64_t> guid{};  // Equal for the ports of one adapter. By default, the device's number.
  int port = 0;
  int most_connections = 65536;
  size_t largest_message = kLargestNetMessage;
  int largest_group = 1;                  // Buffers in one receive, up to kLargestNetGroup.
  int memory_kinds = NCCL_PTR_HOST;       // Others need NetConnection::register_device_memory.
  bool registrations_are_shared = false;  // Registering memory with a second connection is cheap.
  bool always_flush = false;              // The host must flush device memory, whatever the topology.
};

struct NetMessage {
  std::byte* data = nullptr;
  size_t size = 0;               // For a receive, the room.
  void* registration = nullptr;  // What register_memory returned.
  int tag = 0;                   // A send fills the buffer with its tag in the oldest open group.
};

struct NetDeviceMemory {
  std::span<std::byte> memory;
  int dma_buf = -1;  // A descriptor that stays the host's, or -1 for memory that the driver knows by address.
  uint64_t dma_buf_offset = 0;
};

namespace detail {
class NetEnd;
}

// A connection's unfinished sends or receives, oldest first. A message stays in place until it is finished.
// The buffers of a grouped receive are one message each.
class NetQueue {
 public:
  bool empty() const { return posted_ == finished_; }
  size_t size() const { return posted_ - finished_; }
  const NetMessage& operator[](size_t index) const { return slot(finished_ + index).message; }

  // Hands the oldest message back to the host, with the number of bytes that it turned out to have.
  void finish_oldest(size_t bytes) {
    if (empty()) throw Error(ncclInternalError, "finish_oldest was called on an empty queue");
    Request& request = slot(finished_++);
    request.message.size = bytes;
    request.done = true;
  }

 private:
  friend detail::NetEnd;

  struct Request {
    NetMessage message;
    void* end = nullptr;  // Null while the slot is free.
    bool done = false;
    bool is_flush = false;
    uint8_t group = 1;  // The host holds the last slot of a group, which says how many there are.
  };

  void make_room(size_t largest_group) {
    requests_.resize(std::bit_ceil(NCCL_NET_MAX_REQUESTS * largest_group));
  }

  Request& slot(size_t number) { return requests_[number & (requests_.size() - 1)]; }
  const Request& slot(size_t number) const { return requests_[number & (requests_.size() - 1)]; }

  bool has_room_for(size_t count) const {
    for (size_t i = 0; i < count; ++i) {
      if (slot(posted_ + i).end != nullptr) return false;
    }
    return true;
  }

  Request& push(std::span<const NetMessage> group, void* end, bool is_flush) {
    for (const NetMessage& message : group)
      slot(posted_++) = {message, end, false, is_flush, static_cast<uint8_t>(group.size())};
    return slot(posted_ - 1);
  }

  void release(const Request& last, int* sizes) {
    const size_t first = (&last - requests_.data()) + requests_.size() + 1 - last.group;
    for (size_t i = 0; i < last.group; ++i) {
      slot(first + i).end = nullptr;
      if (sizes != nullptr) sizes[i] = static_cast<int>(slot(first + i).message.size);
    }
  }

  std::vector<Request> requests_;
  size_t posted_ = 0;
  size_t finished_ = 0;
};

// One end of a connection, which carries messages one way and in order. Destruction closes it.
class NetConnection {
 public:
  virtual ~NetConnection() = default;

  // Moves what can be moved without waiting. The queue is not empty. An exception breaks the connection.
  virtual void transfer(NetQueue& queue) = 0;

  // Every message lies within memory that has been registered with its connection.
  virtual void* register_memory(std::span<std::byte> /*memory*/) { return nullptr; }
  virtual void deregister_memory(void* /*registration*/) {}

  // Sees each send, or each receive's group of buffers, before it joins the queue. False has the host try
  // again later.
  virtual bool start(std::span<const NetMessage> /*group*/) { return true; }

  virtual void* register_device_memory(const NetDeviceMemory& /*memory*/) {
    throw Error(ncclInvalidArgument, "this plugin takes host memory only");
  }

  // Like transfer, for received messages that the GPU is yet to be sure to see.
  virtual void flush(NetQueue& queue) {
    while (!queue.empty()) queue.finish_oldest(queue[0].size);
  }
};

class NetListener {
 public:
  virtual ~NetListener() = default;

  // The receiving end, or null if the sender has not come yet.
  virtual std::unique_ptr<NetConnection> accept() = 0;
};

}  // namespace weft::sdk
