#pragma once

#include "gpu/launch_order.h"
#include "gpu/local_links.h"
#include "gpu/net_links.h"
#include "gpu/seat.h"
#include "gpu/timeline.h"
#include "host/ledger.h"
#include "host/progress_thread.h"

namespace weft::gpu {

// What the launches of one rank share. The queues of its ledger follow the kernels, since a graph runs calls
// that the host never hears of.
class Engine : public host::Ledger {
 public:
  // `job` is the same for all ranks of the communicator.
  Engine(const Seat& seat, uint64_t job, bootstrap::Mesh& mesh, Failure& failure, Options options);
  Engine(const Engine&) = delete;
  ~Engine();  // Ends the kernels, and waits for none.

  // Takes the device's memory, so it is not for the control thread. It comes before all the rest.
  void start(link::NetOrReason net, bool profiled);

  const Device& device() const { return seat_.device; }
  Regions& regions() const { return *regions_; }
  void remove_region(uint64_t handle);

  // Throws if there is no schedule for it.
  host::Plan plan(const host::Call& call);

  // For a collective that is given up because it has no schedule.
  void forgo(const host::Call& call);

  // See Handoff. `held` is kept until the launch has ended. An error fails the communicator.
  void launch_handoff(Stream stream, uint64_t ticket, Owned held);
  Status& status() const { return memory_->status(); }
  link::NetRoute& net_route() { return net_links_->route(); }

  // While the rank and its peers are idle: closes links, and has their memory and the scratch given back.
  void suspend(link::Lane last);
  bool is_closing() const { return local_links_->is_closing() || net_links_->is_closing(); }

  // Takes the same again, since graphs may need it. Returns a peer whose link is not ready yet, if any.
  std::optional<int> resume();
  link::MemoryUse memory_use() const { return memory_->use(); }

  // These require the control lock.
  void on_message(int peer, bootstrap::Message& message);
  void update_ledger();
  void watch_kernels(Clock::time_point now);  // Updates the ledger too, and throws their fault.
  const std::set<int>& third_party_peers() const { return net_links_->third_party_peers(); }

  // Fails the communicator if a kernel has.
  void notice_fault() noexcept;

  // But for those of graphs. Throws if the device has failed.
  bool launches_have_ended() { return order_->is_idle(); }

  // Whether the kernels have ended and the net has taken what they sent. It also notices a device's failure.
  bool is_idle() noexcept;

  // Waits for that while the communicator has not failed.
  void drain() noexcept;

  // After an abort: gives the kernels a moment to end. Returns whether a peer may lack part of a call that
  // the ledger counts as completed.
  bool await_abort() noexcept;

  // Asks nothing of the runtime, which may be gone at exit.
  void await_net(Clock::duration patience) const noexcept;

 private:
  friend class Batch;

  struct AwaitReleases {
    ~AwaitReleases() { await_releases(); }
  };

  // Calls that wait for a link count as issued, so that a peer which has left is missed.
  struct HeldUp {
    std::atomic<uint32_t> calls;
    std::atomic<uint32_t> arguments;  // Of the first.
    std::atomic<uint64_t> bytes;
  };

  // Gives a collective its sequence number, but for the replays of graphs, and says whether it is compared.
  void announce(host::Task& collective, bool captured);

  // Begins to make the links that the call needs. Returns a peer whose link is not ready, if any.
  std::optional<int> missing_link(const schedule::Shape& shape);
  bool is_ready(link::LinkKey key);

  HeldUp& held_up(const schedule::Shape& shape);
  static void follow(host::Queue& queue, Progress& progress, const HeldUp& held_up);

  void check_kernels() const;
  bool progress();
  bool is_in_a_call() const;
  [[noreturn]] void throw_timeout(int peer, const link::CallId& call, bool receiving) const;

  Seat seat_;
  uint64_t job_;
  bootstrap::Mesh& mesh_;
  Failure& failure_;
  std::atomic<uint32_t> forgone_ = 0;  // Collectives whose sequence numbers the kernels have yet to take.
  std::mutex backlog_mutex_;
  // Collectives that are not yet in the history, and whether they are compared.
  std::deque<std::pair<link::CallId, bool>> backlog_;
  uint64_t captured_ = 0;
  std::vector<HeldUp> held_up_;
  std::optional<Clock::time_point> symptom_seen_;
  std::vector<std::atomic<bool>> linked_;  // For each collective, algorithm and root.
  std::vector<link::LinkKey> suspended_links_;

  // Released from the bottom up.
  AwaitReleases await_releases_;
  std::shared_ptr<RankMemory> memory_;
  std::shared_ptr<Errands> errands_;
  std::shared_ptr<Regions> regions_;
  std::shared_ptr<LocalLinks> local_links_;
  std::optional<NetLinks> net_links_;
  std::optional<LaunchOrder> order_;
  Timeline timeline_;
  std::optional<host::ProgressThread> progress_;
};

}  // namespace weft::gpu
