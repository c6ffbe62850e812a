#pragma once

#include "gpu/engine.h"
#include "host/one_sided.h"

namespace weft::gpu {

// Runs one rank's puts, signals and waits in the order of its streams. The host carries them out, with the
// device's copy engines, while a launch holds the stream. See Handoff.
class Handoffs final : public host::OneSided::Device {
 public:
  using Job = std::shared_ptr<std::vector<host::Transfer>>;

  explicit Handoffs(Engine& engine) : engine_(engine) {}

  // The job begins after all that the streams hold, and `await` must follow before the rank's next job. The
  // streams are all in one capture, or in none. An error fails the communicator.
  void hand_over(const Job& job, std::span<const Stream> streams);
  void await(const Job& job, std::span<const Stream> streams);

 private:
  void copy(std::byte* to, const std::byte* from, size_t bytes) override;
  bool serve() override;

  Engine& engine_;

  std::mutex mutex_;
  std::map<uint64_t, std::weak_ptr<Job::element_type>> jobs_;  // By ticket. Launches and graphs own them.
  uint64_t last_ticket_ = 0;
  size_t next_sweep_ = 0;

  // The agent's.
  Job current_;
  uint32_t served_ = 0;
};

}  // namespace weft::gpu
