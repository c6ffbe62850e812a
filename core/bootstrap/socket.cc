#include "bootstrap/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <atomic>

#include "base/error.h"
#include "base/params.h"

namespace weft::bootstrap {
namespace {

constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

void set_option(const Fd& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

constinit std::atomic<int> network_timeout_seconds = 30;

// The kernel answers keep-alives for a process that is slow or stopped, so only a lost machine runs them out.
// TCP_USER_TIMEOUT would also end the connection to a stopped one whose socket has filled up, so why_cut_off
// judges instead. Accepted sockets inherit the options.
Fd tcp_socket(int family) {
  constexpr int kProbes = 6;
  const int probe_seconds = std::max(network_timeout_seconds / kProbes, 1);
  Fd tcp(socket(family, SOCK_STREAM | kFlags, 0));
  if (!tcp) fail_system("open a socket");
  set_option(tcp, SOL_SOCKET, SO_REUSEADDR, 1);
  set_option(tcp, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(tcp, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(tcp, IPPROTO_TCP, TCP_KEEPIDLE, probe_seconds);
  set_option(tcp, IPPROTO_TCP, TCP_KEEPINTVL, probe_seconds);
  set_option(tcp, IPPROTO_TCP, TCP_KEEPCNT, network_timeout_seconds / probe_seconds + 1);
  return tcp;
}

std::string local_name(uint64_t number) { return fmt::format("weft-{:016x}", number); }

Fd local_socket(std::string_view name, decltype(connect)* attach) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const char* end = address.sun_path + 1 + name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  const auto size = static_cast<socklen_t>(end - reinterpret_cast<const char*>(&address));
  Fd local(socket(AF_UNIX, SOCK_STREAM | kFlags, 0));
  return local && attach(local.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0
             ? std::move(local)
             : Fd();
}

}  // namespace

void read_network_timeout() { network_timeout_seconds = static_cast<int>(params::kNetworkTimeout.get()); }

std::chrono::seconds network_timeout() { return std::chrono::seconds(network_timeout_seconds); }

std::optional<std::string> why_cut_off(int socket, std::chrono::nanoseconds age) {
  const std::chrono::seconds limit = network_timeout();
  tcp_info info{};
  socklen_t size = sizeof info;
  if (age < limit || getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return std::nullopt;
  // Probes of a full socket grow minutes apart, so silence alone proves nothing, nor does one on its way.
  const bool was_asked = info.tcpi_retransmits > 0 || info.tcpi_probes > 1;
  if (!was_asked || std::chrono::milliseconds(info.tcpi_last_ack_recv) < limit) return std::nullopt;
  return fmt::format("its machine has not answered for {} s (WEFT_NETWORK_TIMEOUT)", limit.count());
}

Addresses own_addresses(const std::optional<SocketAddress>& near) {
  try {
    return detail::select_interfaces(params::kSocketIfname.text().value_or(""),
                                     params::kSocketFamily.text().value_or(""), near)
        .front()
        .addresses();
  } catch (const std::invalid_argument& error) {
    throw Error(ncclInvalidUsage, error.what());
  }
}

Fd listen_tcp(const Addresses& addresses) {
  const SocketAddress& address = addresses.front();
  Fd listener = tcp_socket(detail::family_for_all(addresses));
  if (detail::bind_to_all(listener.get(), addresses) && listen(listener.get(), SOMAXCONN) == 0) {
    return listener;
  }
  const int reason = errno;
  if (reason == EADDRINUSE && address.port() != 0) return {};
  fail_system("listen at " + address.text(), reason);
}

Fd dial_tcp(const SocketAddress& address, bool is_users) {
  Fd tcp = tcp_socket(address.family());
  if (connect(tcp.get(), address.get(), address.size()) == 0) return tcp;
  const int reason = errno;
  if (reason == EINPROGRESS || reason == ECONNREFUSED) return tcp;
  if (!is_users && detail::means_no_route(reason)) return tcp;
  fail_system("connect to " + address.text(), reason);
}

bool is_connected(int socket) {
  sockaddr_storage peer{};
  socklen_t size = sizeof peer;
  return getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &size) == 0;
}

Fd listen_local(uint64_t number) { return listen_local(local_name(number)); }

Fd listen_local(std::string_view name) {
  Fd listener = local_socket(name, bind);
  return listener && listen(listener.get(), SOMAXCONN) == 0 ? std::move(listener) : Fd();
}

Fd dial_local(uint64_t number) { return dial_local(local_name(number)); }

Fd dial_local(std::string_view name) { return local_socket(name, connect); }

Fd accept_from(int listener) {
  Fd accepted(accept4(listener, nullptr, nullptr, kFlags));
  // Any other error belongs to the one connection, which is gone.
  const int reason = errno;
  if (!accepted && (reason == EMFILE || reason == ENFILE || reason == ENOBUFS || reason == ENOMEM)) {
    // The kernel looks for a free descriptor before it looks for a caller.
    if (pollfd waiting{listener, POLLIN}; poll(&waiting, 1, 0) != 0)
      fail_system("accept a connection", reason);
  }
  return accepted;
}

}  // namespace weft::bootstrap
