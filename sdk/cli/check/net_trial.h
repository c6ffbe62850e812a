// One process's context in a net plugin, and its connections to the other process.
#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "check/trial.h"
#include "plugin/net.h"

namespace weft::cli::conformance {

// This end of a connection, with the memory that is registered for it.
struct End {
  std::span<std::byte> bytes() const { return {memory.data(), memory.size()}; }

  plugin::Net::Connection* connection = nullptr;
  Mapping memory;
  plugin::Net::Registration* registration = nullptr;
  uint64_t next_message = 0;  // Numbers tell apart the messages of all connections.
};

// One connection each way.
struct Duplex {
  End out;
  End in;
};

class NetTrial {
 public:
  static constexpr int kDevice = 0;  // The one that Weft uses.

  explicit NetTrial(Trial& trial);
  NetTrial(const NetTrial&) = delete;
  ~NetTrial();

  Trial& trial() const { return trial_; }
  plugin::Net& net() const { return *net_; }
  const plugin::NetDevice& device() const { return net_->devices()[kDevice]; }

  // Both processes call it. `before_connecting` runs once the handles have been exchanged.
  Duplex& connect(size_t memory_bytes,
                  const std::function<void(plugin::Net::Listener*)>& before_connecting = {});

  // Kills that process, and returns in the other once it is dead.
  void lose_rank_1();

 private:
  void register_memory(End& end, size_t bytes);

  Trial& trial_;
  std::unique_ptr<plugin::Net> net_;
  std::deque<Duplex> duplexes_;
  bool peer_lives_ = true;
};

// Runs `body` between init and finalize, and fails if any teardown call does.
void with_net(Trial& trial, const std::function<void(NetTrial&)>& body);

// Repeats `step` until it gives true, pausing as Weft does.
void poll_until(const std::function<bool()>& step);

}  // namespace weft::cli::conformance
