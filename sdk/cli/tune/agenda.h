// The calls that are to be tuned.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "bench/collective.h"
#include "gpu/device.h"
#include "tune/options.h"

namespace weft::cli::tuning {

struct Case {
  const Collective* collective;
  std::string name;  // As the API has it, such as "AllReduce".
  const Type* type;
  size_t count;
  size_t bytes;  // As a tuner sees them.
};

class Agenda {
 public:
  // Reads the recording, if there is one.
  explicit Agenda(const TuneOptions& options);

  const std::vector<std::string>& warnings() const { return warnings_; }

  // The size of the recording's busiest communicators.
  std::optional<int> recorded_ranks() const;

  // By collective, then size. Rejects bad flags, and sizes for which there is no memory.
  std::vector<Case> cases(const std::optional<gpu::Device>& gpu, int ranks,
                          std::optional<int> local_ranks) const;

 private:
  struct Recorded {
    Case call;
    int ranks;
    double weight;
  };

  std::vector<Case> recorded_cases(int ranks) const;

  const TuneOptions& options_;
  std::vector<const Collective*> collectives_;
  std::vector<Recorded> recorded_;
  std::vector<std::string> warnings_;
};

}  // namespace weft::cli::tuning
