#pragma once

#include <span>

#include "host/ledger.h"
#include "host/progress_thread.h"
#include "host/windows.h"

namespace weft::host {

class OneSided;

// A put, a signal, or a wait for one peer's signals.
struct Transfer {
  bool is_wait() const { return awaited > 0; }
  const char* name() const { return is_wait() ? "WaitSignal" : window ? "PutSignal" : "Signal"; }
  bool has_ended() { return std::atomic_ref(course.ended).load(std::memory_order_acquire); }

  OneSided* via;
  int peer;
  uint64_t awaited = 0;
  const std::byte* source = nullptr;
  size_t bytes = 0;
  std::shared_ptr<Window> window;
  size_t offset = 0;

  // Begins afresh each time that it runs.
  struct Course {
    uint64_t signal = 0;  // Its own, or the last that it waits for. Each direction numbers them from 1.
    size_t moved = 0;
    Clock::time_point stalled_since;
    bool warned = false;
    bool failed = false;
    bool ended = false;  // Then nothing touches the transfer any more.
  } course;
};

// One rank's puts, signals and waits.
//
// They have a lane of their own, on which each message says where in which window its bytes belong. Whoever
// is in one of these calls drives the lane, and between calls an agent does, so a target need not take part.
// A sender that can map the target's window writes there itself, and sends only the signal.
class OneSided {
 public:
  // Where buffers are a GPU's.
  class Device {
   public:
    virtual ~Device() = default;
    virtual void copy(std::byte* to, const std::byte* from, size_t bytes) = 0;

    // For the agent: begins the transfers that streams have reached, and lets them go on after those that
    // have ended. Returns whether there were any.
    virtual bool serve() = 0;
  };

  // Whether it is about a window, or a link of the lane.
  static bool is_addressee_of(const bootstrap::Message& message);

  // These three require the control lock, and nothing else may hold it.
  OneSided(link::Links& links, bootstrap::Mesh& mesh, const Failure& failure, const Ledger::Options& options,
           Device* device);
  void on_message(int peer, bootstrap::Message& message);
  void on_departure(int peer, uint64_t signals);  // With how many it has sent to this rank.

  // These two need no lock.
  uint64_t signals_to(int peer) const { return counts_[peer].sent; }
  uint64_t signals_from(int peer) const { return counts_[peer].received; }

  Windows& windows() { return windows_; }

  // Afterwards this rank delivers nothing to it, and the peers are told.
  void withdraw(const Window& window);

  void rouse_agent();

  // From now on it must stay where it is until it has ended.
  void begin(Transfer& transfer) noexcept;

  // Begins the transfers, of any communicators, calls `meanwhile`, and waits until all have ended. Then it
  // throws the first error.
  static void run_to_end(std::span<Transfer> transfers, const std::function<void()>& meanwhile);

 private:
  struct Counts {
    std::atomic<uint64_t> sent = 0;
    std::atomic<uint64_t> received = 0;
  };

  struct Peer {
    uint64_t begun = 0;                  // Signals to it.
    uint64_t awaited = 0;                // Signals from it.
    std::optional<uint64_t> left_after;  // So many signals.
    std::optional<uint64_t> first_void;  // Its first signal whose data found no window.
    std::optional<Error> broken;         // Its link, which matters only once something needs that.
  };

  struct Letter {
    int peer;
    bootstrap::Message message;
  };

  void post(int peer, bootstrap::Message message);
  void start_agent();
  bool act_as_agent();
  bool advance(bool is_slow) noexcept;
  void advance_each(bool waits, bool is_slow);
  void end_all() noexcept;

  void read_mail();
  void offer(int peer, uint32_t number);
  void accept(int peer, uint32_t number, bootstrap::Message& offer);
  void tell(int peer, bootstrap::Message message);

  bool receive(int rank, Peer& peer);
  void deliver(int rank, Peer& peer, const link::Incoming& message);

  // These two return whether it is complete.
  bool go_on_waiting(const Transfer& transfer, const Peer& peer);
  bool go_on_sending(Transfer& transfer, const Peer& peer);
  void put_to_self(const Transfer& transfer);
  const Window::Target* target_of(const Transfer& transfer);
  void write(Transfer& transfer, std::byte* window);
  void copy(std::byte* to, const std::byte* from, size_t bytes);
  void watch(Transfer& transfer);

  link::Links& links_;
  bootstrap::Mesh& mesh_;
  const Failure& failure_;
  const Ledger::Options& options_;
  Device* device_;
  Windows windows_;
  std::vector<Counts> counts_;

  std::vector<Letter> mail_;  // Under the control lock, since the control thread must not wait for a driver.
  std::atomic<bool> has_mail_ = false;
  std::atomic<bool> has_agent_ = false;
  std::atomic<bool> attended_ = false;  // By a caller, since the agent last looked.

  std::mutex mutex_;  // Held by the driver. Taken before the control lock.
  std::map<int, Peer> peers_;
  std::vector<Transfer*> under_way_;
  bool progressed_ = false;

  std::optional<ProgressThread> agent_;
};

}  // namespace weft::host
