// How the two ends of a connection meet. Nothing here blocks, and the listening end never replies.
#pragma once

#include <weft/abi/net_common.h>

#include <array>
#include <list>
#include <optional>

#include "socket.h"

namespace weft::tcp {

// Drawn at random for each listener, and the first thing that a connector sends.
using Token = std::array<uint64_t, 2>;

// What the host carries from the listening end to the connecting one.
struct Handle {
  static constexpr std::array<char, 8> kFormat{"weft/t1"};

  std::array<char, 8> format = kFormat;
  Token token{};
  SocketAddress address;
  uint32_t unused = 0;  // Leaves no padding to carry stray bytes.
};
static_assert(sizeof(Handle) <= NCCL_NET_HANDLE_MAXSIZE);

class Listener {
 public:
  explicit Listener(const SocketAddress& local);

  const Handle& handle() const { return handle_; }

  // A connection that has presented the token, if there is one yet.
  std::optional<Socket> poll();

 private:
  struct Caller {
    Socket socket;
    Token token{};
    size_t received = 0;
  };
  enum class Verdict { undecided, admitted, refused };

  std::optional<Socket> next_caller();
  Verdict hear(Caller& caller) const;

  Socket socket_;
  Handle handle_;
  std::list<Caller> callers_;  // Those yet to present a whole token, oldest first.
};

class Connector {
 public:
  Connector(const Handle& handle, const SocketAddress& local);

  // The connection, once the token is on its way. That spends the connector.
  std::optional<Socket> poll();

 private:
  Socket socket_;
  Token token_;
  size_t sent_ = 0;
};

}  // namespace weft::tcp
