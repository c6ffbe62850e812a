#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "bench/collective.h"
#include "bench/options.h"
#include "bench/vocabulary.h"
#include "gpu/device.h"

namespace weft::cli {

// What a benchmark will measure. Construction rejects bad flags, before any rank starts or connects.
class Plan {
 public:
  Plan(const BenchOptions& flags, const std::optional<gpu::Device>& chosen_gpu, int job_ranks,
       std::optional<int> ranks_here);

  // The count argument at each size. Sizes round down to whole elements but not to none, and none repeats.
  std::vector<size_t> counts(const Type& type) const;

  // The size of a call's larger buffer.
  size_t bytes(const Type& type, size_t count) const;

  // Room for any call of the plan.
  size_t buffer_bytes() const;

  const BenchOptions& options;
  const std::optional<gpu::Device> gpu;  // Any one of the machine's, which its ranks take in turn.
  const int ranks;
  const std::optional<int> local_ranks;
  const Collective& collective;
  std::vector<Type> types;
  std::vector<Operator> operators;  // Just one if the collective does not reduce.

 private:
  size_t count_at(const Type& type, size_t size) const;

  std::vector<size_t> sizes_;
};

// Letter case, `_` and `-` do not matter. Fails with the choices.
const Collective& collective_named(const std::string& word);

// In bytes, for all processes of this machine or container.
double available_memory();

// For help texts: "a, b, c".
std::string collective_names();
std::string type_names();
std::string operator_names();

}  // namespace weft::cli
