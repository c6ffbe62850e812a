#pragma once

#include <atomic>

#include "bootstrap/usher.h"

namespace weft::bootstrap {

// What one rank asks of a split or a shrink.
struct Division {
  Excluded excluded;
  int32_t color = 0;
  int32_t key = 0;
};

// One rank's part in making one child. Its public fields need no lock.
class Birth {
 public:
  Failure called_off;
  std::atomic<bool> placed = false;  // From then on the two below are set.
  JobId id;
  std::vector<int32_t> members;  // Of a division: the parent's ranks in their new order, or none.

 private:
  friend class Family;

  uint64_t ticket_ = 0;
  std::optional<Excluded> excluded_;  // Only a division has that.
  bool needs_sound_parent_ = true;
  Clock::time_point deadline_;
  std::optional<JobId> offer_;  // A rendezvous that this rank hosts.
  std::optional<std::weak_ptr<Mesh>> child_;
  std::vector<int> watched_;  // For the host. These and the host go by their numbers in the parent.
  int host_ = -1;
};

// Tells a rank where to meet the other ranks of a child, over the parent's control connections, which outlast
// its failure. The meeting is an ordinary rendezvous with a secret of its own. The members watch each other
// for its host, since a root cannot tell that a rank has died before coming.
class Family final : public LoopClient, Mesh::Kin, Usher::Client {
 public:
  Family(Mesh& mesh, const Failure& failure, int ranks, int rank);
  ~Family() override { mesh_.set_kin(nullptr); }

  // The caller ends it. With `needs_sound_parent`, the parent's failure calls it off until it is placed.
  std::shared_ptr<Birth> divide(const Division& division, bool needs_sound_parent, Clock::duration patience);
  void end(Birth& birth) noexcept;

  // Hosts the rendezvous of a larger child, and tells every rank of it.
  JobId invite(uint64_t parent);

  // It is placed once some rank has invited, or at once with an id. It ends with its child's init.
  std::shared_ptr<Birth> grow(const std::optional<JobId>& id, Clock::duration patience);

  // From now on, calling off the birth fails that child's init.
  void adopt(Birth& birth, Mesh& child);

  void call_off_all(const Error& error) noexcept;
  bool is_expecting();

  void tick(Clock::time_point now) noexcept override;

 private:
  void on_message(int peer, Message& message) override;
  void on_gone(int peer, const Error& error) override;
  void on_placed(uint64_t ticket, const JobId& id, std::vector<int32_t> members) override;
  void on_refused(const Excluded& excluded, std::optional<uint64_t> ticket, const Error& error) override;

  JobId host() const;
  void spread_invitation(const JobId& id, int source);
  void report_to_host(const Birth& birth, int peer, const Error& error);
  void take_invitation();
  void check_wait(Birth& birth, Clock::time_point now);
  void end_settled_growth();
  void call_off(Birth& birth, const Error& error) noexcept;
  void dismiss(const std::optional<JobId>& hosted) const noexcept;

  Mesh& mesh_;
  const Failure& failure_;
  int ranks_;
  int rank_;
  Usher usher_;
  uint64_t last_ticket_ = 0;
  std::map<uint64_t, std::shared_ptr<Birth>> births_;  // By ticket.
  std::optional<JobId> invitation_;                    // The latest, until it is taken.
  std::optional<JobId> own_invitation_;
  std::set<uint64_t> seen_invitations_;
  std::set<uint64_t> taken_invitations_;
};

}  // namespace weft::bootstrap
