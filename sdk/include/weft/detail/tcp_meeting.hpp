// Not a stable interface: the bundled net plugins share this, and any release may change it.
// How the two ends of a connection meet. Nothing here blocks, and the listening end never replies.
#pragma once

#include <netinet/tcp.h>
#include <weft/abi/net_common.h>

#include <array>
#include <list>
#include <map>
#include <optional>

#include "tcp_socket.hpp"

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

// A handle starts with the name of its format. Another plugin may well have the same name as this one.
template <typename AnyHandle>
void check_format(const AnyHandle& handle) {
  if (handle.format != AnyHandle::kFormat)
    throw Error(ncclInvalidArgument, "the peer's handle comes from another net plugin, or another version");
}

// The connects that are under way. A plugin must hold them, as the ABI has no call to give up on one.
template <typename Attempt>
class Attempts {
 public:
  // Polls the token's attempt, which is made from the arguments if it is new. A result or a failure ends it.
  template <typename... Arguments>
  auto poll(const Token& token, Arguments&&... arguments) {
    attempts_.try_emplace(token, std::forward<Arguments>(arguments)...);
    auto attempt = attempts_.extract(token);
    auto result = attempt.mapped().poll();
    if (!result) attempts_.insert(std::move(attempt));
    return result;
  }

 private:
  std::map<Token, Attempt> attempts_;
};

inline constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

// Bounds the descriptors that strangers can hold, and the work that a flood adds to one call.
inline constexpr size_t kMostCallers = 64;

inline constexpr int kSecondsOfSilence = 60;

[[noreturn]] inline void fail_at(const char* action, const SocketAddress& address, int reason = errno) {
  throw socket_error(action + (" " + address.text()), reason);
}

inline Socket open_socket(const SocketAddress& address) {
  Socket opened(socket(address.family(), SOCK_STREAM | kSocketFlags, 0), address);
  if (opened.fd() < 0) fail_at("open a socket for", address);
  return opened;
}

inline Listener::Listener(const SocketAddress& local) : socket_(open_socket(local)) {
  // The kernel keeps silent callers to itself. So a slow peer comes with its token, and no flood displaces
  // it.
  setsockopt(socket_.fd(), IPPROTO_TCP, TCP_DEFER_ACCEPT, &kSecondsOfSilence, sizeof kSecondsOfSilence);
  if (bind(socket_.fd(), local.get(), local.size()) != 0 || listen(socket_.fd(), SOMAXCONN) != 0) {
    fail_at("listen on", local);
  }
  handle_.address = SocketAddress::local_end_of(socket_.fd());
  if (getentropy(&handle_.token, sizeof(Token)) != 0) fail_at("draw a token for", handle_.address);
}

inline std::optional<Socket> Listener::poll() {
  for (auto caller = callers_.begin(); caller != callers_.end();) {
    const Verdict verdict = hear(*caller);
    if (verdict == Verdict::admitted) {
      Socket admitted = std::move(caller->socket);
      callers_.erase(caller);
      return admitted;
    }
    caller = verdict == Verdict::refused ? callers_.erase(caller) : std::next(caller);
  }

  for (size_t i = 0; i < kMostCallers; ++i) {
    std::optional<Socket> socket = next_caller();
    if (!socket) break;
    Caller caller{std::move(*socket)};
    const Verdict verdict = hear(caller);
    if (verdict == Verdict::admitted) return std::move(caller.socket);
    if (verdict == Verdict::undecided) callers_.push_back(std::move(caller));
    if (callers_.size() > kMostCallers) callers_.pop_front();
  }
  return std::nullopt;
}

inline std::optional<Socket> Listener::next_caller() {
  sockaddr_storage storage{};
  auto* peer = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  const int fd = accept4(socket_.fd(), peer, &size, kSocketFlags);
  if (fd >= 0) return Socket(fd, SocketAddress(*peer));
  if (means_try_again(errno) || errno == ECONNABORTED || errno == EPROTO) return std::nullopt;
  if (errno != EMFILE || callers_.empty()) fail_at("accept on", handle_.address);
  callers_.pop_front();
  return next_caller();
}

inline Listener::Verdict Listener::hear(Caller& caller) const {
  const auto rest = std::as_writable_bytes(std::span(caller.token)).subspan(caller.received);
  const ssize_t count = recv(caller.socket.fd(), rest.data(), rest.size(), 0);
  if (count < 0 && means_try_again(errno)) return Verdict::undecided;
  if (count <= 0) return Verdict::refused;
  caller.received += count;
  if (caller.received < sizeof(Token)) return Verdict::undecided;
  // In constant time.
  const uint64_t difference = (caller.token[0] ^ handle_.token[0]) | (caller.token[1] ^ handle_.token[1]);
  return difference == 0 ? Verdict::admitted : Verdict::refused;
}

inline Connector::Connector(const Handle& handle, const SocketAddress& local)
    : socket_(open_socket(handle.address.seen_from(local))), token_(handle.token) {
  const SocketAddress& peer = socket_.address();
  const int on = 1;
  if (setsockopt(socket_.fd(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
      (connect(socket_.fd(), peer.get(), peer.size()) != 0 && errno != EINPROGRESS)) {
    fail_at("connect to", peer);
  }
}

inline std::optional<Socket> Connector::poll() {
  // On a socket that is still connecting, send says either "try again" or why connecting failed.
  const auto rest = std::as_bytes(std::span(token_)).subspan(sent_);
  const ssize_t count = send(socket_.fd(), rest.data(), rest.size(), MSG_NOSIGNAL);
  if (count < 0 && !means_try_again(errno)) fail_at("connect to", socket_.address());
  if (count > 0) sent_ += count;
  if (sent_ < sizeof(Token)) return std::nullopt;
  return std::move(socket_);
}

}  // namespace weft::tcp
