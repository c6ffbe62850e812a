// Non-blocking sockets for the control plane.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <weft/detail/socket_routes.hpp>
#include <weft/detail/sockets.hpp>

#include "base/memory.h"

namespace weft::bootstrap {

using detail::Addresses;
using detail::OtherAddresses;
using detail::SocketAddress;

// Takes WEFT_NETWORK_TIMEOUT for the whole process. It may ask a plugin, so it is not for the control thread.
void read_network_timeout();
std::chrono::seconds network_timeout();

// Nothing unless the other machine has left probes or data unanswered for that long.
std::optional<std::string> why_cut_off(int socket, std::chrono::nanoseconds age);

// Those, with port 0, of the interfaces that the settings select.
Addresses own_addresses(const std::optional<SocketAddress>& near);

// Empty if another socket listens there.
Fd listen_tcp(const Addresses& addresses);
inline Fd listen_tcp(const SocketAddress& address) { return listen_tcp(Addresses{address}); }

// A failure to connect shows when the socket is first read, and the lack of a route as ENOTCONN. That throws
// instead for an address that the user gave, which is more likely wrong than cut off.
Fd dial_tcp(const SocketAddress& address, bool is_users = false);
bool is_connected(int socket);

// Unix sockets, which can carry descriptors. Their names are abstract, so they leave no file behind.
// Both are empty where they fail: TCP serves instead.
Fd listen_local(uint64_t number);
Fd listen_local(std::string_view name);
Fd dial_local(uint64_t number);
Fd dial_local(std::string_view name);

// Empty if nobody is waiting.
Fd accept_from(int listener);

}  // namespace weft::bootstrap
