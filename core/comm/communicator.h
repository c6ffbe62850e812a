#pragma once

#include <atomic>
#include <optional>
#include <thread>

#include "base/log.h"
#include "bootstrap/mesh.h"
#include "comm/assembly.h"
#include "comm/audit.h"
#include "comm/config.h"
#include "comm/offspring.h"
#include "comm/receipts.h"
#include "comm/roll_call.h"
#include "comm/tuning.h"
#include "comm/user_operators.h"
#include "gpu/engine.h"
#include "gpu/handoffs.h"
#include "host/engine.h"
#include "host/stream.h"
#include "host/trace.h"
#include "link/links.h"

namespace weft::comm {

// One rank of a communicator. It starts its plugins and joins the others on other threads, so construction
// waits for neither. Failed init, destroy and abort all end in Release, which needs nothing from any peer.
class Communicator final : bootstrap::Mesh::Delegate {
 public:
  // Gives nothing for the host. If it throws, the init of every rank fails.
  using ChooseDevice = std::function<std::optional<gpu::Device>()>;

  Communicator(const bootstrap::JobId& id, int ranks, int rank, Config config,
               const ChooseDevice& choose_device, Lineage lineage = {});
  Communicator(const Communicator&) = delete;

  uint64_t id() const { return id_; }
  const Config& config() const { return config_; }
  int size() const { return ranks_; }
  int rank() const { return rank_; }
  bool is_blocking() const { return config_.blocking; }
  bool runs_on_caller() const { return runs_on_caller_; }                         // For the null stream.
  const gpu::Device* device() const { return seat_ ? &seat_->device : nullptr; }  // Null on the host.
  bool logs_calls() const { return logs_calls_; }
  const Failure& failure() const { return failure_; }
  UserOperators& operators() { return operators_; }
  Offspring& offspring() { return *offspring_; }
  bootstrap::Mesh& mesh() { return *mesh_; }

  // Until it has read its settings and started its net plugin, or failed.
  void await_application() const;

  bool is_initialized() const { return initialized_; }
  bool init_has_failed() const { return failure_.raised() && !initialized_; }

  // Both throw if init has failed; the second also if it is still in progress.
  void await_init() const;
  void expect_initialized() const {
    if (!initialized_.load(std::memory_order_acquire)) [[unlikely]] {
      refuse_use();
    }
  }

  void expect_unfinalized() const;
  void expect_present() const;  // It has not left its peers. Requires the control lock.

  // These throw unless the communicator can take new work. An engine is for its kind of device only.
  void expect_usable() const {
    expect_initialized();
    if (failure_.raised() || finalized_.load(std::memory_order_relaxed) || is_suspended()) [[unlikely]] {
      refuse_use();
    }
  }
  host::Engine& engine() {
    expect_usable();
    return *engine_;
  }
  gpu::Engine& gpu_engine();
  host::Planner& planner();

  // See host::Engine.
  void forgo(const host::Call& call, const Error& error);

  uint64_t add_region(const std::byte* first, size_t bytes);
  void remove_region(uint64_t handle);

  host::OneSided& one_sided() { return *one_sided_; }
  gpu::Handoffs& handoffs() { return *handoffs_; }

  const host::Queue& collectives() { return ledger().collectives(); }
  bool is_suspended() const { return suspended_.load(std::memory_order_relaxed); }
  link::MemoryUse memory_use() const { return gpu_ ? gpu_->memory_use() : engine_->memory_use(); }

  // Null if there is no profiler.
  host::Profiling* profiling() { return profiling_.profilers.empty() ? nullptr : &profiling_; }
  host::Profiling* profiling_once_initialized() { return initialized_ ? profiling() : nullptr; }
  Lineage lineage_of_child(const std::vector<int32_t>& ranks) const;

  // Where a non-blocking communicator runs the calls that name no stream.
  host::Stream* own_stream() { return own_stream_ ? &*own_stream_ : nullptr; }
  bool own_stream_is_busy() const { return on_own_stream_ > 0; }

  // Counts a call that has gone to a stream until it has ended.
  class InBackground {
   public:
    InBackground(Communicator& comm, bool on_own_stream);
    InBackground(const InBackground&) = delete;
    ~InBackground();

   private:
    Communicator& comm_;
    bool on_own_stream_;
  };

  // For ncclCommGetAsyncError.
  ncclResult_t state();

  // Refuses new work. A blocking communicator also waits for the issued work.
  void finalize();

  // Waits until the issued work has ended, one way or the other.
  void drain();

  // Both end its work for good, and leave it able to make children. Only peers that need more of it fail.
  // Its own failure, earlier or later, then no longer shows in its state.
  void halt(Farewell how);
  void revoke();
  bool is_halted() const { return halted_; }

  // Ends every wait, and tells the peers.
  void abort();
  void interrupt() { failure_.raise(aborted_); }  // Only the first of those.
  void leave(Farewell how) noexcept;

 private:
  friend struct Release;
  ~Communicator();
  friend class Chore;

  void on_roster() override;
  void on_connected() override;
  void on_message(int peer, bootstrap::Message& message) override;
  void on_tick(Clock::time_point now) override;
  void on_census(int peer, bootstrap::Message& message) noexcept override;

  // On a thread of its own: finds the plugins, starts the net plugin and the device, and asks to join.
  void apply(const bootstrap::JobId& id, bootstrap::Application application,
             const std::optional<gpu::Device>& device) noexcept;
  void prepare(const std::optional<gpu::Device>& device);
  bootstrap::Card card() const;
  void prepare_net();
  bool calls_are_winding_down();

  // On another, once the engine exists and before any rank counts as initialized: starts the
  // plugins that must be told about the machines, and takes a GPU's memory. An exception fails the init of
  // every rank.
  void start_plugins();
  void start_profilers();
  bool has_plugins_to_start() const;
  void start_plugins_and_report();

  bootstrap::Message goodbye(bootstrap::Kind kind, int peer, Farewell how) const;
  void await_receipts() noexcept;
  host::Ledger& ledger() { return gpu_ ? static_cast<host::Ledger&>(*gpu_) : *engine_; }
  [[noreturn]] void refuse_use() const;

  uint64_t id_;
  bootstrap::JobId job_;
  int ranks_;
  int rank_;
  Config config_;
  std::string name_;
  Lineage lineage_;
  uint64_t instance_ = 0;
  Clock::time_point created_ = Clock::now();
  std::chrono::seconds patience_{params::kInitTimeout.get()};
  bool runs_on_caller_ = false;
  bool logs_calls_ = log::enabled(log::Level::info, NCCL_COLL);
  Failure failure_;
  std::atomic<bool> applied_ = false;
  std::atomic<bool> initialized_ = false;
  std::atomic<bool> finalized_ = false;
  std::atomic<bool> suspended_ = false;
  std::atomic<bool> draining_ = false;
  std::atomic<int64_t> in_background_ = 0;
  std::atomic<int64_t> on_own_stream_ = 0;
  std::atomic<Clock::time_point> failure_seen_;
  UserOperators operators_;
  std::unique_ptr<const gpu::Seat> seat_;
  std::optional<Tuning> tuning_;
  Error aborted_;  // Made early, since leaving must not fail.
  link::NetOrReason net_;
  std::optional<plugin::Table> tuner_;      // The engine holds it once it has started.
  std::vector<plugin::Finding> profilers_;  // Until they have started.

  // Released from the bottom up.
  host::Profiling profiling_;
  bootstrap::LockedPtr<bootstrap::Mesh> mesh_;
  std::optional<link::Links> links_;
  std::optional<host::Engine> engine_;
  std::unique_ptr<gpu::Engine> gpu_;  // In place of that, which leaves the links only the one-sided lane.
  std::optional<gpu::Handoffs> handoffs_;
  std::optional<host::OneSided> one_sided_;
  std::optional<Assembly> assembly_;
  std::optional<Audit> audit_;
  std::optional<Receipts> receipts_;
  bootstrap::LockedPtr<Witness> witness_;  // These two last until it leaves, when the mesh falls silent.
  std::optional<RollCall> roll_call_;
  std::optional<host::Stream> own_stream_;
  std::thread plugin_starter_;
  std::atomic<bool> halted_ = false;
  std::atomic<bool> revoked_ = false;
  bool left_ = false;
  std::optional<Offspring> offspring_;
};

}  // namespace weft::comm
