// Ranks with all their links, on one device and without the library: the kernel as wire.h describes it.
// The device is the emulator, or a real one if TEST_DEVICE is hip or cuda.
#pragma once

#include <nccl.h>

#include <algorithm>
#include <vector>

#include "gpu/module.h"

namespace weft::gpu::test {

using Bytes = std::vector<std::byte>;
using Strand = std::vector<Work>;

struct Wiring {
  int ranks = 2;
  int channels = 1;
  uint32_t slot_bytes = 2 << 10;
  bool slots_only = false;
  uint64_t first_message = 0;
  uint32_t first_call = 0;
  double timeout_seconds = 60;
};

class Rig {
 public:
  static constexpr uint8_t kRegion = 5;  // The one that every link accepts.

  explicit Rig(const Wiring& wiring);
  Rig(const Rig&) = delete;
  ~Rig();

  template <typename T>
  T* make(size_t count = 1, Memory kind = Memory::device) {
    return static_cast<T*>(allocate(count * sizeof(T), kind));
  }
  void copy(void* to, const void* from, size_t bytes) const;

  // A buffer that begins `offset` bytes after an aligned address.
  std::byte* upload(const Bytes& bytes, size_t offset = 0);
  Bytes download(const std::byte* from, size_t bytes) const;

  // A call with all that follows from its shape filled in. One that reduces does so in ncclInt32.
  Work work(int rank, schedule::Shape shape, ncclDataType_t type = ncclInt32);

  // Launches on different streams run side by side. By default each strand has a team.
  void launch(const std::vector<Strand>& strands, int stream = 0, uint32_t teams = 0);
  void wait(int stream = 0);
  void run(const std::vector<Strand>& strands, uint32_t teams = 0);

  int ranks() const { return wiring_.ranks; }
  Status& status(int rank) { return statuses_[rank]; }
  void abort(int rank);

  // Of channel 0, in pinned memory.
  Mailbox& mailbox(int owner, int writer, int lane = 0);

  // The header in a cell, once the message with this number has come.
  Header await(int receiver, int sender, uint64_t message, int lane = 0);

 private:
  void* allocate(size_t bytes, Memory kind);
  size_t end_of_link(int rank, int peer, int lane) const;
  void wire(int rank);

  const Module& module_;
  Wiring wiring_;
  DeviceInfo device_{};
  Stream streams_[2] = {};
  std::vector<std::pair<void*, Memory>> allocations_;
  Status* statuses_;
  Rank* ranks_;
  Mailbox* mailboxes_;
  std::byte* slots_;
};

}  // namespace weft::gpu::test
