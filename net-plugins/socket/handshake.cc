#include "handshake.h"

#include <netinet/tcp.h>

#include "error.h"

namespace weft::tcp {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

// Bounds the descriptors that strangers can hold, and the work that a flood adds to one call.
constexpr size_t kMostCallers = 64;

constexpr int kSecondsOfSilence = 60;

[[noreturn]] void fail_at(const char* action, const SocketAddress& address, int reason = errno) {
  throw socket_error(action + (" " + address.text()), reason);
}

Socket open_socket(const SocketAddress& address) {
  Socket opened(socket(address.family(), SOCK_STREAM | kSocketFlags, 0), address);
  if (opened.fd() < 0) fail_at("open a socket for", address);
  return opened;
}

}  // namespace

Listener::Listener(const SocketAddress& local) : socket_(open_socket(local)) {
  // The kernel keeps silent callers to itself. So a slow peer comes with its token, and no flood displaces
  // it.
  setsockopt(socket_.fd(), IPPROTO_TCP, TCP_DEFER_ACCEPT, &kSecondsOfSilence, sizeof kSecondsOfSilence);
  if (bind(socket_.fd(), local.get(), local.size()) != 0 || listen(socket_.fd(), SOMAXCONN) != 0) {
    fail_at("listen on", local);
  }
  handle_.address = SocketAddress::local_end_of(socket_.fd());
  if (getentropy(&handle_.token, sizeof(Token)) != 0) fail_at("draw a token for", handle_.address);
}

std::optional<Socket> Listener::poll() {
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

std::optional<Socket> Listener::next_caller() {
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

Listener::Verdict Listener::hear(Caller& caller) const {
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

Connector::Connector(const Handle& handle, const SocketAddress& local)
    : socket_(open_socket(handle.address.seen_from(local))), token_(handle.token) {
  const SocketAddress& peer = socket_.address();
  const int on = 1;
  if (setsockopt(socket_.fd(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
      (connect(socket_.fd(), peer.get(), peer.size()) != 0 && errno != EINPROGRESS)) {
    fail_at("connect to", peer);
  }
}

std::optional<Socket> Connector::poll() {
  // On a socket that is still connecting, send says either "try again" or why connecting failed.
  const auto rest = std::as_bytes(std::span(token_)).subspan(sent_);
  const ssize_t count = send(socket_.fd(), rest.data(), rest.size(), MSG_NOSIGNAL);
  if (count < 0 && !means_try_again(errno)) fail_at("connect to", socket_.address());
  if (count > 0) sent_ += count;
  if (sent_ < sizeof(Token)) return std::nullopt;
  return std::move(socket_);
}

}  // namespace weft::tcp
