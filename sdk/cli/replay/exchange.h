// One rank's call in an act that moves data, with checked data in place of the job's.
#pragma once

#include <tuple>

#include "bench/series.h"
#include "replay/script.h"

namespace weft::cli::recorded {

// The size of the larger of a role's two buffers. It saturates.
uint64_t buffer_bytes(const Script& script, Role role);

// A series takes long to make, so each is kept.
class SeriesStore {
 public:
  const Series& of_bytes() const { return of_bytes_; }
  const Series& of_reduction(const Type& type, ncclRedOp_t op, int rank, int ranks);

 private:
  Series of_bytes_{kTypes[ncclUint8]};
  std::map<std::tuple<ncclDataType_t, ncclRedOp_t, int, int>, Series> reductions_;
};

class Exchange {
 public:
  // Fills its buffers, which begin at `offset` in the workspace's.
  Exchange(const Script& script, Role role, ncclComm_t comm, const Workspace& space, size_t offset,
           SeriesStore& store);
  Exchange(const Exchange&) = delete;
  ~Exchange();

  ncclResult_t issue() const;
  bool is_right() const;

 private:
  void lay_out_collective(SeriesStore& store);
  void lay_out_transfer();
  void lay_out_uneven();

  const Act& act_;
  const Call& model_;
  Role role_;
  const Workspace& space_;
  const Series* series_;
  const Collective* collective_ = nullptr;
  Layout layout_;  // In the series' elements.
  cli::Call call_;
  std::byte* input_;
  std::byte* output_;
  std::vector<size_t> counts_[2], places_[2];  // An AlltoAllv's: sent, then received.
};

}  // namespace weft::cli::recorded
