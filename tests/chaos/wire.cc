#include "chaos/wire.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>

namespace weft::test {
namespace {

using bootstrap::Message;
using bootstrap::Secret;

constexpr std::string_view kNonce = "a nonce of thirty-two characters";

std::string signed_with(const Secret& secret, std::string_view text) {
  return std::string(bootstrap::bytes_of(bootstrap::derive(secret, text)));
}

}  // namespace

Wire::Wire(Fd socket) : socket_(std::move(socket)) {
  const int on = 1;
  fcntl(socket_.get(), F_SETFL, 0);
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

Wire Wire::to(const sockaddr* address, socklen_t size) {
  Fd caller(socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!caller) fail_system("open a socket");
  return Wire(connect(caller.get(), address, size) == 0 ? std::move(caller) : Fd());
}

std::string Wire::greeting() {
  return "weft" + Message({}, bootstrap::kWireVersion).body() + std::string(kNonce);
}

std::string Wire::opening(const Secret& secret) { return greeting() + signed_with(secret, kNonce); }

std::string Wire::frame(const Message& message, uint8_t descriptors) {
  const auto bytes = static_cast<uint32_t>(message.body().size());
  return Message({}, bytes, message.kind(), descriptors, uint16_t{0}).body() + message.body();
}

bool Wire::shake_hands(Role role, const Secret& secret) const {
  write(role == Role::dialer ? opening(secret) : greeting());
  const auto theirs = read(role == Role::dialer ? greeting().size() : opening(secret).size());
  if (!theirs) return false;
  const std::string nonce = theirs->substr(greeting().size() - kNonce.size(), kNonce.size());
  write(signed_with(secret, fmt::format("{}{}{}", static_cast<char>(role), kNonce, nonce)));
  const Role other = role == Role::dialer ? Role::acceptor : Role::dialer;
  return read(sizeof secret) ==
         signed_with(secret, fmt::format("{}{}{}", static_cast<char>(other), nonce, kNonce));
}

void Wire::write(std::string_view bytes, const std::vector<Fd>& descriptors) const {
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  std::vector<char> ancillary(CMSG_SPACE(descriptors.size() * sizeof(int)));
  msghdr header{.msg_iov = &data, .msg_iovlen = 1};
  if (!descriptors.empty()) {
    header.msg_control = ancillary.data();
    header.msg_controllen = ancillary.size();
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_len = CMSG_LEN(descriptors.size() * sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    int* slot = reinterpret_cast<int*>(CMSG_DATA(rights));
    for (const Fd& descriptor : descriptors) *slot++ = descriptor.get();
  }
  sendmsg(socket_.get(), &header, MSG_NOSIGNAL);
}

std::optional<std::string> Wire::read(size_t count) const {
  std::string bytes(count, '\0');
  for (size_t done = 0; done < count;) {
    const ssize_t got = recv(socket_.get(), &bytes[done], count - done, 0);
    if (got <= 0) return std::nullopt;
    done += got;
  }
  return bytes;
}

std::optional<Message> Wire::receive() const {
  const auto head = read(frame(Message({})).size());
  if (!head) return std::nullopt;
  Message fields = Message::received({}, *head);
  const auto body = read(fields.take<uint32_t>());
  return body ? std::optional(Message::received(fields.take<bootstrap::Kind>(), *body)) : std::nullopt;
}

bool Wire::is_readable(const Fd& socket, int milliseconds) {
  pollfd wanted{socket.get(), POLLIN};
  return !socket || poll(&wanted, 1, milliseconds) > 0;
}

void Wire::await_end() const {
  while (read(4096)) {
  }
}

void Wire::finish() const {
  shutdown(socket_.get(), SHUT_WR);
  await_end();
}

Door::Door()
    : listener(bootstrap::listen_tcp(bootstrap::SocketAddress::loopback())),
      address(bootstrap::SocketAddress::local_end_of(listener.get())) {
  fcntl(listener.get(), F_SETFL, 0);
}

Wire Door::accept() const { return Wire(Fd(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC))); }

}  // namespace weft::test
