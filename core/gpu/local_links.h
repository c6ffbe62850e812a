#pragma once

#include <map>

#include "gpu/errands.h"
#include "gpu/rank_memory.h"
#include "gpu/regions.h"

namespace weft::gpu {

// Links between kernels on one machine. Each rank offers the other its own end, and gives a verdict on the
// other's. Unless both are good they take the next route: device memory comes first, then pinned memory.
// The peer need not be in a call for that.
class LocalLinks : public std::enable_shared_from_this<LocalLinks> {
 public:
  LocalLinks(std::shared_ptr<RankMemory> memory, std::shared_ptr<Errands> errands,
             std::shared_ptr<Regions> regions, const bootstrap::Roster& roster, int rank);

  // Begins to make the link if need be. The doorbell rings when it is ready.
  bool is_ready(link::LinkKey key);

  // Lets go of links that neither end is using. Returns which.
  std::vector<link::LinkKey> close_up_to(link::Lane last);
  bool is_closing() const { return closing_; }

  void on_message(int peer, bootstrap::Message& message);

 private:
  enum class Route : uint8_t { device, pinned };

  struct Attempt {
    Route route;
    Owned own, peers;
    std::optional<std::string> our_objection, their_objection;  // Empty if there is none.
  };

  // The rest runs as errands.
  Attempt& begin(link::LinkKey key);
  void offer(link::LinkKey key, Route route);
  Owned open_offer(int peer, Route route, bootstrap::Message& offer) const;
  void hear(int peer, bootstrap::Message& message);
  void conclude(link::LinkKey key);
  // One end of a link is its mailboxes and then its slots.
  size_t end_bytes() const { return in_whole_pages(memory_->mailboxes_bytes() + memory_->slots_bytes()); }
  bool shares_process(int peer) const { return cards_[peer].process == cards_[rank_].process; }

  std::shared_ptr<RankMemory> memory_;
  std::shared_ptr<Errands> errands_;
  std::shared_ptr<Regions> regions_;
  std::vector<bootstrap::GpuCard> cards_;
  int rank_;
  std::vector<std::atomic<bool>> wanted_, ready_;
  std::atomic<bool> closing_ = false;
  std::map<link::LinkKey, Attempt> attempts_;
};

}  // namespace weft::gpu
