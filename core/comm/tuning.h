#pragma once

#include <optional>
#include <string>

#include "bootstrap/roster.h"
#include "gpu/seat.h"
#include "host/ledger.h"

namespace weft::comm {

// What a tuner's init is told.
plugin::TunerJob tuner_job(uint64_t communicator_id, const bootstrap::Roster& roster);

// The settings that shape the engine, read on the thread that creates the communicator.
class Tuning {
 public:
  // `device` is null on the host.
  Tuning(int ranks, const gpu::Device* device);

  // Those on which the ranks must agree, as text.
  std::string terms() const;

  // Joins them with what the roster says about the machines.
  host::Ledger::Options engine_options(const bootstrap::Roster& roster, int rank,
                                       std::string communicator) const;

 private:
  size_t message_bytes(const schedule::Fabric& fabric, int most_ranks_on_a_machine,
                       size_t largest_net_payload) const;

  const char* gpu_kind_;  // Or null.
  std::optional<int64_t> buffer_bytes_;
  std::optional<int64_t> spin_microseconds_;
  int64_t timeout_seconds_;
  int64_t warn_after_seconds_;
  bool deterministic_;
  bool reads_in_place_;
  schedule::Steering steering_;
  Caches caches_;
};

}  // namespace weft::comm
