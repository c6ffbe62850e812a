// A tuner plugin as the core sees it, whatever its ABI version.
#pragma once

#include <weft/abi/tuner.h>

#include <array>
#include <memory>

#include "plugin/discovery.h"

namespace weft::plugin {

// Microseconds, by NCCL's algorithm and protocol.
using CostTable = std::array<std::array<float, NCCL_NUM_PROTOCOLS>, NCCL_NUM_ALGORITHMS>;

// The newest version's, with the tail that a plugin built for RCCL expects.
struct TunerConstants {
  // Equal for every algorithm, protocol, GPU generation and size of job.
  TunerConstants(double memory_latency, double net_latency, double bandwidth);

  ncclTunerConstants_v7_t nccl{};
  decltype(rcclTunerConstants_v5_t::bwRatio) bandwidth_ratios{};
};

struct TunerJob {
  uint64_t communicator_id = 0;
  int ranks = 1;
  ncclNvlDomainInfo_v7_t machines{1, 1, 1};  // How many, and the fewest and the most ranks on one.
};

// One communicator's context in a plugin, finalized on destruction. A failed call throws Error, with the
// plugin's name and its own warning in the text. Answers come back unchecked.
class Tuner {
 public:
  virtual ~Tuner() = default;

  virtual const std::string& name() const = 0;

  // Lets it edit the table. Returns the channels that it wants, or 0.
  virtual int adjust(ncclFunc_t function, size_t bytes, CostTable& costs, bool in_windows) = 0;

  // Returns `chunk_bytes`, or what it wants instead.
  virtual size_t resize(ncclFunc_t function, size_t bytes, int algorithm, int protocol, int channels,
                        size_t chunk_bytes) = 0;
};

// What NCCL_TUNER_PLUGIN asks for, or else the implicit tuner, if any. Throws if a named one cannot be used.
std::optional<Table> find_tuner(const Library* net);

// Calls its init, which may edit the constants.
std::unique_ptr<Tuner> open_tuner(const Table& table, const TunerJob& job, TunerConstants& constants);

// Tries every candidate, in order, for `weft info`.
std::vector<Finding> survey_tuners(const Library* net);

}  // namespace weft::plugin
