#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "bootstrap/mesh.h"
#include "link/allocator.h"
#include "link/link.h"

namespace weft::link {

// Unique in the process, so that one communicator refuses another's handle.
uint64_t new_region_handle();
[[noreturn]] void refuse_region_handle(uint64_t handle);

// A communicator's registered buffers, and its mappings of the peers'. Registration is local and never waits:
// a peer is offered a region when it is first sent something from it, and gets copies until it has accepted.
class Regions {
 public:
  explicit Regions(bootstrap::Mesh& mesh) : mesh_(mesh) {}

  // Memory that is not from ncclMemAlloc gets a handle too, and is sent like any other.
  uint64_t add(const std::byte* first, size_t bytes);
  void remove(uint64_t handle);

  bool any_shareable() const { return any_shareable_.load(std::memory_order_relaxed); }

  // How the peer can read the data in place, if it can yet.
  std::optional<Loan> loan_for(int peer, std::span<const std::byte> data);

  std::shared_ptr<const Mapping> find_peers(int peer, uint64_t region);

  // Requires the control lock.
  void on_message(int peer, bootstrap::Message& message);

 private:
  struct Region {
    uint64_t number;
    std::shared_ptr<const Allocation> allocation;
    int registrations = 0;
    std::map<int, bool> accepted_by;  // Of the peers that have had an offer.
  };

  bootstrap::Mesh& mesh_;
  std::atomic<bool> any_shareable_ = false;
  std::mutex mutex_;                              // Taken after the control lock.
  std::map<uint64_t, const std::byte*> handles_;  // To a key of ours_, or null.
  std::map<const std::byte*, Region> ours_;
  std::map<std::pair<int, uint64_t>, std::shared_ptr<const Mapping>> theirs_;
};

}  // namespace weft::link
