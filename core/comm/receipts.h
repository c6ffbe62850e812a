#pragma once

#include <atomic>
#include <map>
#include <set>

#include "bootstrap/mesh.h"
#include "host/one_sided.h"

namespace weft::comm {

// Tells a rank that is about to leave when its peers have all that it sent. Some net plugins call a send done
// and still lose it if the sender closes first. Requires the control lock, except for all_in.
class Receipts {
 public:
  static constexpr std::chrono::seconds kPatience{5};

  Receipts(bootstrap::Mesh& mesh, const host::Ledger& ledger, const host::OneSided& one_sided)
      : mesh_(mesh), ledger_(ledger), one_sided_(one_sided) {}

  // This rank has made its last call. Returns whether it asked anybody. The doorbell rings at each receipt.
  bool ask(const std::set<int>& peers);
  bool all_in() const { return missing_ == 0; }

  // Also takes goodbyes, and leaves them unread.
  void on_message(int peer, bootstrap::Message& message);

  bool owes_any() const { return !owed_.empty(); }

  // Gives those that have become due.
  void tick();

 private:
  struct Calls {
    uint64_t collectives, sends, signals;
  };

  bootstrap::Mesh& mesh_;
  const host::Ledger& ledger_;
  const host::OneSided& one_sided_;
  std::map<int, Calls> owed_;  // Each is due once this rank has done its part in the peer's calls.
  std::set<int> served_;       // Peers that need nothing more from this rank.
  std::set<int> asked_;
  std::atomic<size_t> missing_ = 0;
};

}  // namespace weft::comm
