// Not a stable interface: the core and the bundled plugins share this, and any release may change it.
#pragma once

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <vector>

namespace weft::detail {

// An IPv4 or IPv6 address with a port. It travels between machines as plain bytes, and any bytes are safe to
// use: those of another family make an address that the kernel refuses.
class SocketAddress {
 public:
  SocketAddress() = default;

  // Takes AF_INET or AF_INET6, and stays empty for any other family.
  explicit SocketAddress(const sockaddr& address) {
    std::memcpy(&storage_, &address, size_of(address.sa_family));
    // That is how a listener for both families sees IPv4.
    if (family() == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&storage_.sin6_addr))
      *this = of_octets(octets().last(sizeof(in_addr))).with_port(port());
  }

  static SocketAddress any(int family) {
    SocketAddress result;
    result.storage_.sin6_family = family;
    return result;
  }

  // Empty unless there are 4 or 16.
  static SocketAddress of_octets(std::span<const unsigned char> octets) {
    SocketAddress result = any(octets.size() == sizeof(in_addr) ? AF_INET : AF_INET6);
    if (octets.size() != result.octets().size()) return {};
    std::copy(octets.begin(), octets.end(), const_cast<unsigned char*>(result.octets().data()));
    return result;
  }

  static SocketAddress loopback() { return of_octets(std::array<unsigned char, 4>{IN_LOOPBACKNET, 0, 0, 1}); }

  // Throws std::system_error.
  static SocketAddress local_end_of(int fd) {
    sockaddr_storage address{};
    socklen_t size = sizeof address;
    if (getsockname(fd, reinterpret_cast<sockaddr*>(&address), &size) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot read a socket's address");
    }
    return SocketAddress(reinterpret_cast<const sockaddr&>(address));
  }

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t size() const { return size_of(family()); }
  int family() const { return storage_.sin6_family; }
  uint16_t port() const { return ntohs(storage_.sin6_port); }

  // The address proper, in network order.
  std::span<const unsigned char> octets() const {
    if (family() == AF_INET6) return storage_.sin6_addr.s6_addr;
    return {reinterpret_cast<const unsigned char*>(&storage_) + offsetof(sockaddr_in, sin_addr),
            sizeof(in_addr)};
  }

  bool is_loopback() const {
    return family() == AF_INET6 ? IN6_IS_ADDR_LOOPBACK(&storage_.sin6_addr) : octets()[0] == IN_LOOPBACKNET;
  }
  bool is_link_local() const { return family() == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&storage_.sin6_addr); }

  SocketAddress with_port(uint16_t port) const {
    SocketAddress result = *this;
    result.storage_.sin6_port = htons(port);
    return result;
  }

  // A peer's link-local address holds the peer's number for the link. This gives it ours.
  SocketAddress seen_from(const SocketAddress& local) const {
    SocketAddress result = *this;
    if (is_link_local() && local.is_link_local())
      result.storage_.sin6_scope_id = local.storage_.sin6_scope_id;
    return result;
  }

  // In the form that parse_address takes.
  std::string text() const {
    std::array<char, NI_MAXHOST> host{};
    if (getnameinfo(get(), size(), host.data(), host.size(), nullptr, 0, NI_NUMERICHOST) != 0) {
      return "(no address)";
    }
    const std::string name = host.data();
    return (family() == AF_INET6 ? "[" + name + "]" : name) + ":" + std::to_string(port());
  }

 private:
  static socklen_t size_of(int family) {
    if (family == AF_INET) return sizeof(sockaddr_in);
    return family == AF_INET6 ? sizeof(sockaddr_in6) : 0;
  }

  // Also holds a sockaddr_in, whose family and port lie in the same places.
  sockaddr_in6 storage_{};
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
};
static_assert(std::is_trivially_copyable_v<SocketAddress> && sizeof(SocketAddress) == 28);

// Where one listener answers, best first.
using Addresses = std::vector<SocketAddress>;

// The one that differs from `wanted` at most in port and scope, or null.
inline const SocketAddress* find_host(const Addresses& addresses, const SocketAddress& wanted) {
  const auto found = std::find_if(addresses.begin(), addresses.end(), [&](const SocketAddress& address) {
    return std::ranges::equal(address.octets(), wanted.octets());
  });
  return found != addresses.end() ? &*found : nullptr;
}

// Of a socket that can listen at them all.
inline int family_for_all(const Addresses& addresses) {
  const auto is_ipv6 = [](const SocketAddress& address) { return address.family() == AF_INET6; };
  return std::any_of(addresses.begin(), addresses.end(), is_ipv6) ? AF_INET6 : addresses.front().family();
}

// Takes ipv4:port, name:port, [ipv6]:port or [ipv6%scope]:port, and throws std::invalid_argument for the
// rest. A name that has both kinds of address gives its IPv4 one.
inline SocketAddress parse_address(std::string_view text) {
  const auto bad = [&](const std::string& cause) {
    return std::invalid_argument("cannot use the address \"" + std::string(text) + "\": " + cause);
  };
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (colon == text.npos || host.empty() || (!bracketed && host.find_first_of(":[]") != host.npos)) {
    throw bad("expected ipv4:port, name:port or [ipv6]:port");
  }

  uint16_t port = 0;
  const char* const end = text.data() + text.size();
  const auto digits = std::from_chars(text.data() + colon + 1, end, port);
  if (digits.ec != std::errc() || digits.ptr != end) throw bad("the port is not a number from 0 to 65535");

  const addrinfo hints{.ai_flags = bracketed ? AI_NUMERICHOST : 0,
                       .ai_family = bracketed ? AF_INET6 : AF_UNSPEC,
                       .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int code = getaddrinfo(std::string(host).c_str(), nullptr, &hints, &found); code != 0) {
    throw bad(gai_strerror(code));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  const addrinfo* ipv4 = found;
  while (ipv4 != nullptr && ipv4->ai_family != AF_INET) ipv4 = ipv4->ai_next;
  return SocketAddress(*(ipv4 != nullptr ? ipv4 : found)->ai_addr).with_port(port);
}

}  // namespace weft::detail
