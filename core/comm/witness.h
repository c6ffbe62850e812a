#pragma once

#include <map>

#include "comm/census.h"
#include "host/ledger.h"

namespace weft::comm {

// Speaks for one rank in a census, and keeps the time of its calls so that the data path need not. Requires
// the control lock.
class Witness final : public Census::Member {
 public:
  // `identity` has the fields up to the device. `refresh` brings the ledger up to date.
  Witness(bootstrap::Mesh& mesh, const Failure& failure, RankReport identity, std::function<void()> refresh);
  Witness(const Witness&) = delete;
  ~Witness() { census_->remove(*this); }

  void on_connected(const host::Ledger& ledger) { ledger_ = &ledger; }
  void on_halted() { halted_ = true; }
  void tick(Clock::time_point now);

  // The strands in which a call is under way.
  std::vector<Strand> waits() const;

  // The lowest rank that is known to have asked the same. Only that one is answered, and speaks for all.
  std::optional<int> spokesman(const Question& question) const;

  Census& census() { return *census_; }
  bootstrap::Mesh& mesh() override { return mesh_; }
  uint64_t communicator() const override;

 private:
  using Key = std::pair<Strand::Kind, int>;
  struct Sighting {
    uint64_t sequence;
    Clock::time_point first;
  };

  bool admits(const Question& question) override;
  RankReport report(const Question& question) override;
  const host::Queue& queue_of(Key key) const;
  Strand read(Key key) const;
  std::vector<Strand> transfers(const Question& question) const;

  bootstrap::Mesh& mesh_;
  const Failure& failure_;
  RankReport identity_;
  std::function<void()> refresh_;
  const host::Ledger* ledger_ = nullptr;
  bool halted_ = false;
  std::map<Key, Sighting> pending_;
  Clock::time_point next_look_;
  std::map<std::pair<uint64_t, Question::Concern>, int> spokesmen_;
  std::shared_ptr<Census> census_ = Census::of_this_process();
};

}  // namespace weft::comm
