// How the two ends of a connection meet. A worker's address can outgrow a handle, so they meet at a socket
// address, through UCX's connection manager. That also tells each end when the other has gone.
#pragma once

#include <weft/sdk/net.hpp>

#include "door.h"

namespace weft::ucx {

// What the host carries from the listening end to the connecting one.
struct Handle {
  static constexpr std::array<char, 8> kFormat{"weft/u1"};

  std::array<char, 8> format = kFormat;
  Token token{};
  SocketAddress address;
  uint32_t unused = 0;  // Leaves no padding to carry stray bytes.
};

class Listener final : public sdk::NetListener {
 public:
  explicit Listener(std::shared_ptr<Worker> worker);
  ~Listener() override;

  const Handle& handle() const { return handle_; }

  std::unique_ptr<sdk::NetConnection> accept() override;

 private:
  std::shared_ptr<Worker> worker_;
  Handle handle_;
};

class Connector {
 public:
  Connector(std::shared_ptr<Worker> worker, const Handle& handle, const SocketAddress& local);
  Connector(const Connector&) = delete;
  ~Connector();

  // The connection, once the peer has answered and the token is on its way. That spends the connector.
  std::unique_ptr<sdk::NetConnection> poll();

 private:
  void send_the_rest();

  std::shared_ptr<Worker> worker_;
  std::unique_ptr<Endpoint> endpoint_;
  std::optional<Request> delivery_;
  bool was_answered_ = false;
  Clock::time_point begun_ = Clock::now();
};

}  // namespace weft::ucx
