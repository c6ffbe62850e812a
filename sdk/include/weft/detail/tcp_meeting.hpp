// Not a stable interface: the bundled net plugins share this, and any release may change it.
// How the two ends of a connection meet. Nothing here blocks, and the listening end never replies.
#pragma once

#include <netinet/tcp.h>
#include <weft/abi/net_common.h>

#include <array>
#include <list>
#include <map>
#include <optional>

#include "net_settings.hpp"
#include "socket_routes.hpp"
#include "tcp_socket.hpp"

namespace weft::tcp {

using detail::Addresses;

// Drawn at random for each listener, and the first thing that a connector sends.
using Token = std::array<uint64_t, 2>;

// What the host carries from the listening end to the connecting one.
struct Handle {
  static constexpr std::array<char, 8> kFormat{"weft/t2"};

  std::array<char, 8> format = kFormat;
  Token token{};
  SocketAddress address;
  detail::OtherAddresses others;
  uint32_t unused = 0;  // Leaves no padding to carry stray bytes.
};
static_assert(sizeof(Handle) <= NCCL_NET_HANDLE_MAXSIZE);

class Listener {
 public:
  explicit Listener(Addresses own);  // As Interface::addresses gives them.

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

  Addresses own_;
  Socket socket_;
  Handle handle_;
  std::list<Caller> callers_;  // Those yet to present a whole token, oldest first.
};

class Connector {
 public:
  Connector(const Handle& handle, const Addresses& own);

  // The connection, once the token is on its way. That spends the connector.
  std::optional<Socket> poll();

 private:
  int call();
  int send_token();
  void move_on(int reason);

  SocketAddress peer_;
  detail::Itinerary itinerary_;
  std::optional<Socket> socket_;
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

inline Listener::Listener(Addresses own)
    : own_(std::move(own)),
      socket_(socket(detail::family_for_all(own_), SOCK_STREAM | kSocketFlags, 0), own_.front()) {
  const SocketAddress& local = own_.front();
  if (socket_.fd() < 0) fail_at("open a socket for", local);
  // The kernel keeps silent callers to itself. So a slow peer comes with its token, and no flood displaces
  // it.
  setsockopt(socket_.fd(), IPPROTO_TCP, TCP_DEFER_ACCEPT, &kSecondsOfSilence, sizeof kSecondsOfSilence);
  if (!detail::bind_to_all(socket_.fd(), own_) || listen(socket_.fd(), SOMAXCONN) != 0) {
    fail_at("listen on", local);
  }
  handle_.address = local.with_port(SocketAddress::local_end_of(socket_.fd()).port());
  handle_.others = detail::OtherAddresses::among(own_);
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
    if (!detail::came_to_one_of(socket->fd(), own_)) continue;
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

inline Connector::Connector(const Handle& handle, const Addresses& own)
    : peer_(handle.address),
      itinerary_(handle.others.after(handle.address), own, detail::network_timeout_from_settings()),
      token_(handle.token) {}

inline std::optional<Socket> Connector::poll() {
  for (;;) {
    int reason = socket_ ? 0 : call();
    if (reason == 0) reason = send_token();
    if (sent_ == sizeof(Token)) return std::move(socket_);
    if (reason == 0 && (sent_ > 0 || !itinerary_.is_overdue(std::chrono::steady_clock::now())))
      return std::nullopt;
    move_on(reason);
  }
}

// This and the next return errno, or 0 if all is well so far.
inline int Connector::call() {
  const SocketAddress& address = itinerary_.address();
  const int fd = socket_.emplace(socket(address.family(), SOCK_STREAM | kSocketFlags, 0), address).fd();
  const int on = 1;
  const bool has_begun = fd >= 0 && setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
                         (connect(fd, address.get(), address.size()) == 0 || errno == EINPROGRESS);
  return has_begun ? 0 : errno;
}

// On a socket that is still connecting, send says either "try again" or why connecting failed.
inline int Connector::send_token() {
  const auto rest = std::as_bytes(std::span(token_)).subspan(sent_);
  const ssize_t count = send(socket_->fd(), rest.data(), rest.size(), MSG_NOSIGNAL);
  if (count > 0) sent_ += count;
  return count < 0 && !means_try_again(errno) ? errno : 0;
}

// From an address that has failed for that reason, or else is silent.
inline void Connector::move_on(int reason) {
  socket_.reset();
  sent_ = 0;
  if (reason == 0 ? itinerary_.pass_over()
                  : itinerary_.rule_out(std::generic_category().message(reason), reason == ECONNREFUSED))
    return;
  if (reason != 0 && !lies_at_the_far_end(reason) && !detail::means_no_route(reason))
    fail_at("connect to", peer_, reason);
  throw Error(ncclRemoteError, "cannot connect to " + peer_.text() + ": " + itinerary_.story() + ". " +
                                   detail::kRemedyForUnreachable);
}

}  // namespace weft::tcp
