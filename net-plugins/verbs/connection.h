// Messages as RDMA writes, straight from the host's buffer into the peer's.
//
// For each receive the receiver sends a credit, which says where its buffers are. The sender takes a message
// only once it has the credit, and writes it in one part or in one for each queue pair. A part's immediate
// data names the message and the number of parts, and its completion gives its length.
//
// The wrapper keeps at most kMostMessages unfinished, and every queue has room for that many. So none
// overflows, and nothing arrives before a receive is posted for it.
#pragma once

#include "queue_pairs.h"

namespace weft::verbs {

inline constexpr uint32_t kMostCredits = NCCL_NET_MAX_REQUESTS;
inline constexpr uint32_t kMostMessages = kMostCredits * sdk::kLargestNetGroup;

// Only the buffers in use are sent.
struct Credit {
  struct Buffer {
    uint64_t address;
    uint32_t key;
    uint32_t room;
    int32_t tag;
    uint32_t slot;  // The receiver's number for the message.
  };
  std::array<Buffer, sdk::kLargestNetGroup> buffers;
};

class Connection : public sdk::NetConnection {
 public:
  ~Connection() override;

  QueuePairs& pairs() { return pairs_; }

  void* register_memory(std::span<std::byte> memory) override { return hold({memory}, Memory::host); }
  void* register_device_memory(const sdk::NetDeviceMemory& memory) override {
    return hold(memory, Memory::device);
  }
  void deregister_memory(void* registration) final;

 protected:
  Connection(const std::shared_ptr<Adapter>& adapter, const Device& device, const QueuePairs::Shape& shape);

  Region* hold(const sdk::NetDeviceMemory& memory, Memory kind);

  std::shared_ptr<Adapter> adapter_;
  Scratch credits_;
  QueuePairs pairs_;  // Destroyed first, which ends the device's access to memory.

 private:
  std::vector<Region*> held_;
};

class Sender final : public Connection {
 public:
  Sender(const std::shared_ptr<Adapter>& adapter, const Device& device);

  void* register_memory(std::span<std::byte> memory) override;
  bool start(std::span<const sdk::NetMessage> group) override;
  void transfer(sdk::NetQueue& queue) override;

 private:
  void await_credit(size_t index);
  std::optional<Credit::Buffer> spend_credit(int tag);
  void write(const sdk::NetMessage& message, const Region* region, const Credit::Buffer& target);
  void poll();

  // For each credit, a mask of its buffers. 0 until it arrives.
  std::array<uint8_t, kMostCredits> unfilled_{};
  size_t oldest_credit_ = 0;
  std::array<uint8_t, kMostMessages> parts_under_way_{};
  uint64_t started_ = 0;
  uint64_t finished_ = 0;
  size_t next_pair_ = 0;
};

class Receiver final : public Connection {
 public:
  Receiver(const std::shared_ptr<Adapter>& adapter, const Device& device, int queue_pairs);

  bool start(std::span<const sdk::NetMessage> group) override;
  void transfer(sdk::NetQueue& queue) override;
  void* register_device_memory(const sdk::NetDeviceMemory& memory) override;
  void flush(sdk::NetQueue& queue) override;

 private:
  struct Arrival {
    uint64_t bytes = 0;
    uint32_t parts = 0;
    bool is_whole = false;
    bool ends_group = false;
  };

  // A read through the same device returns only after the writes before it have reached the GPU.
  struct Flusher {
    Scratch landing;
    QueuePairs pair;
    size_t messages = 0;  // Those at the front of the queue that the open reads cover.
    size_t reads = 0;
  };

  void poll();

  std::array<Arrival, kMostMessages> arrivals_;
  uint64_t started_ = 0;
  uint64_t finished_ = 0;
  uint64_t credits_sent_ = 0;
  uint64_t credits_delivered_ = 0;
  uint64_t credits_used_ = 0;
  std::optional<Flusher> flusher_;
};

}  // namespace weft::verbs
