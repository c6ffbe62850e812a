#pragma once

#include <array>
#include <map>
#include <set>

#include "gpu/errands.h"
#include "gpu/rank_memory.h"

namespace weft::gpu {

// A communicator's registered buffers, which peers' kernels read in place. As on the host, registration is
// local and never waits: a peer in another process gets copies until it has mapped the buffer.
class Regions : public std::enable_shared_from_this<Regions> {
 public:
  Regions(std::shared_ptr<RankMemory> memory, std::shared_ptr<Errands> errands)
      : memory_(std::move(memory)), errands_(std::move(errands)) {}

  // Memory that cannot be shared, or finds no number free, is sent like any other.
  uint64_t add(const std::byte* first, size_t bytes);

  // No later launch lends the buffer. Returns its number, which is then to be withdrawn, or 0.
  uint8_t remove(uint64_t handle);

  // Earlier launches may still lend it, so peers keep it mapped until the device has passed the event, if
  // any.
  void withdraw_after(const Owned& event, uint8_t number);

  // The number of a region that holds all of the range, or 0.
  uint8_t holding(const std::byte* first, size_t bytes) const;

  void on_message(int peer, bootstrap::Message& message);

  // As an errand, for a new link through IPC handles.
  void lend_over(link::LinkKey key);

 private:
  struct Region {
    uint64_t handle = 0;  // 0 while its number is free.
    const std::byte* first = nullptr;
    size_t bytes = 0;  // 0 while it is being withdrawn.
    IpcHandle allocation{};
    size_t offset = 0;
  };
  struct Borrower {
    std::set<link::Lane> lanes;
    uint64_t offered = 0;  // A bit for each region.
    uint64_t accepted = 0;
  };

  // The rest runs as errands.
  Region region(uint8_t number) const;
  void offer_all();
  void withdraw(uint8_t number);
  void hear(int peer, bootstrap::Message& message);
  void tell_kernels(int peer);

  std::shared_ptr<RankMemory> memory_;
  std::shared_ptr<Errands> errands_;
  mutable std::mutex mutex_;
  std::set<uint64_t> handles_;
  std::array<Region, kMostRegions> ours_;
  std::map<int, Borrower> borrowers_;
};

}  // namespace weft::gpu
