#include "check/net_trial.h"

#include "check/common_rules.h"
#include "plugin/call.h"
#include "plugin/net_adapter.h"

namespace weft::cli::conformance {
namespace {

constexpr uint64_t kMessagesPerConnection = 1000;  // Beyond them, numbers are shared.

}  // namespace

NetTrial::NetTrial(Trial& trial) : trial_(trial) {
  const plugin::Table& table = trial.table();
  trial.doing("calling init, devices and getProperties");
  const plugin::Turn turn = plugin::take_turn(table.address);
  net_ = plugin::start_net(table, {.communicator_id = kCommunicatorId});
}

// NOLINTNEXTLINE(bugprone-exception-escape): only a garbled note throws, and the referee reports the crash.
NetTrial::~NetTrial() {
  // Some plugins fail a peer's last receive if the sender closes first, so Weft waits too.
  if (!duplexes_.empty() && peer_lives_) trial_.trade();
  for (const auto& [out, in] : duplexes_) {
    trial_.doing("calling deregMr");
    net_->deregister_memory(out.connection, out.registration);
    net_->deregister_memory(in.connection, in.registration);
    trial_.doing("calling closeSend");
    net_->close_sender(out.connection);
    trial_.doing("calling closeRecv");
    net_->close_receiver(in.connection);
  }
  trial_.doing("calling finalize");
  net_.reset();
}

Duplex& NetTrial::connect(size_t memory_bytes,
                          const std::function<void(plugin::Net::Listener*)>& before_connecting) {
  const uint64_t number = 2 * duplexes_.size();
  Duplex& duplex = duplexes_.emplace_back();
  duplex.out.next_message = (number + trial_.rank()) * kMessagesPerConnection;
  duplex.in.next_message = (number + 1 - trial_.rank()) * kMessagesPerConnection;

  plugin::NetHandle handle;
  auto* const handle_text = reinterpret_cast<char*>(&handle);
  trial_.doing("calling listen");
  plugin::Net::Listener* const listener = net_->listen(kDevice, handle);
  trial_.trade({handle_text, sizeof handle}).copy(handle_text, sizeof handle);
  if (before_connecting) before_connecting(listener);

  const auto try_to_connect = [&] {
    trial_.doing("calling connect");
    duplex.out.connection = net_->connect(kDevice, handle);
  };
  // Like Weft, call accept only once the peer has begun to connect.
  try_to_connect();
  trial_.trade();
  poll_until([&] {
    if (duplex.out.connection == nullptr) try_to_connect();
    if (duplex.in.connection == nullptr) {
      trial_.doing("calling accept");
      duplex.in.connection = net_->accept(listener);
    }
    return duplex.out.connection != nullptr && duplex.in.connection != nullptr;
  });
  trial_.doing("calling closeListen");
  net_->close_listener(listener);
  register_memory(duplex.out, memory_bytes);
  register_memory(duplex.in, memory_bytes);
  return duplex;
}

void NetTrial::lose_rank_1() {
  trial_.trade();
  if (trial_.rank() == 1) trial_.die();
  trial_.hear();
  peer_lives_ = false;
}

void NetTrial::register_memory(End& end, size_t bytes) {
  end.memory = Mapping(bytes);
  trial_.doing("calling regMr");
  end.registration = net_->register_memory(end.connection, end.bytes());
}

void with_net(Trial& trial, const std::function<void(NetTrial&)>& body) {
  {
    NetTrial net(trial);
    trial.attempt([&] { body(net); });
  }
  require_clean_teardown();
}

void poll_until(const std::function<bool()>& step) {
  for (Waiter waiter(std::chrono::microseconds(5)); !step();) waiter.pause(Waiter::Wake::polled);
}

}  // namespace weft::cli::conformance
