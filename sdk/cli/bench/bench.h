#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/membership.h"
#include "bench/options.h"
#include "gpu/device.h"

namespace weft::cli {

// Any one of the GPUs that the library will use, or nothing if it will use the host.
std::optional<gpu::Device> choose_gpu();

// How many ranks to start if the user does not say.
int usual_ranks(const std::optional<gpu::Device>& gpu);

// Nothing if this process is to start the ranks itself. Each process holds `threads` of them.
std::optional<Membership> job_to_join(std::optional<int> asked_ranks, int threads);

// Fails if --ranks and a launcher disagree.
void expect_ranks(std::optional<int> asked, int started);

// Runs this command line again as a job on this machine, and returns its exit status.
int launch_copies(int processes, bool bind, std::vector<std::string> arguments);

// `weft bench`: acts as one rank if a launcher started this process, and otherwise launches ranks that get
// the same `arguments`. Returns the exit status.
int bench(const BenchOptions& options, std::vector<std::string> arguments);

}  // namespace weft::cli
