// Not a stable interface: the core and the bundled plugins share this, and any release may change it.
// A machine cannot tell which of its interfaces a peer can reach. So a listener answers at several addresses,
// and a caller tries them in turn.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>

#include "socket_address.hpp"

namespace weft::detail {

inline constexpr const char* kRemedyForUnreachable =
    "If it is running, check the firewall, and set NCCL_SOCKET_IFNAME to a network that all ranks share";

// Of an error from connect. The last two are what a blackhole route and a prohibited one give.
inline bool means_no_route(int reason) {
  return reason == ENETUNREACH || reason == EHOSTUNREACH || reason == EINVAL || reason == EACCES;
}

// Binds to the only address, or else to one port of them all. Returns false and sets errno if that fails.
inline bool bind_to_all(int socket, const Addresses& own) {
  if (own.size() == 1) return bind(socket, own.front().get(), own.front().size()) == 0;
  const int off = 0;
  const SocketAddress any = SocketAddress::any(family_for_all(own));
  if (any.family() == AF_INET6) setsockopt(socket, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  return bind(socket, any.get(), any.size()) == 0;
}

// A listener for several addresses also gets callers at the machine's other ones, and must turn them away.
inline bool came_to_one_of(int accepted, const Addresses& own) {
  return own.size() < 2 || find_host(own, SocketAddress::local_end_of(accepted)) != nullptr;
}

// A listener's addresses after the first, in the room that an id has left: eight of IPv4, or two of IPv6.
// Like a SocketAddress it travels as plain bytes, and any bytes are safe to use.
class OtherAddresses {
 public:
  static OtherAddresses among(const Addresses& all) {
    OtherAddresses packed;
    std::span<unsigned char> room = packed.bytes_;
    for (size_t i = 1; i < all.size(); ++i) {
      const auto octets = all[i].octets();
      if (octets.size() >= room.size()) continue;
      room.front() = octets.size();
      std::copy(octets.begin(), octets.end(), room.begin() + 1);
      room = room.subspan(1 + octets.size());
    }
    return packed;
  }

  // The first and these, all with its port.
  Addresses after(const SocketAddress& first) const {
    Addresses all{first};
    for (std::span<const unsigned char> rest = bytes_; !rest.empty() && rest.front() < rest.size();
         rest = rest.subspan(1 + rest.front())) {
      const SocketAddress next = SocketAddress::of_octets(rest.subspan(1, rest.front()));
      if (next.size() > 0) all.push_back(next.with_port(first.port()));
    }
    return all;
  }

 private:
  std::array<unsigned char, 40> bytes_{};  // Each address follows its length.
};

// Which of a listener's addresses to call now. A silent one gets a tenth of a second, and twice as long in
// each further round, so a dead end costs little and a distant peer is still reached.
class Itinerary {
 public:
  using Clock = std::chrono::steady_clock;

  // Without `ours`, the addresses are taken as they are. `limit` bounds the silence of them all.
  Itinerary(const Addresses& theirs, const Addresses& ours, std::chrono::seconds limit)
      : network_timeout_(limit), time_left_(limit) {
    const auto is_ours = [&](const SocketAddress& address) { return find_host(ours, address) != nullptr; };
    const bool is_elsewhere = !std::all_of(theirs.begin(), theirs.end(), is_ours);
    for (const SocketAddress& address : theirs) {
      if (const SocketAddress* own = find_host(ours, address)) {
        stops_.push_back({address.seen_from(*own), is_elsewhere ? "this machine has that address too" : ""});
        continue;
      }
      // A link-local address does not say which of our links leads to it.
      const size_t before = stops_.size();
      for (const SocketAddress& link : ours) {
        if (address.is_link_local() && link.is_link_local()) stops_.push_back({address.seen_from(link)});
      }
      if (stops_.size() == before) stops_.push_back({address});
    }
    while (!stops_[present_].is_open()) ++present_;
  }

  const SocketAddress& address() const { return stops_[present_].address; }
  bool is_overdue(Clock::time_point now) const { return now - called_ > allowance(); }

  // These two leave the present address, for now or for good, and return whether there is another call to
  // make.
  bool pass_over() {
    time_left_ -= allowance();
    return time_left_ > Clock::duration() && advance();
  }
  bool rule_out(const std::string& why, bool was_refused) {
    stops_[present_].fate = why;
    // The listener has most likely gone, which its dead ends must not hide.
    if (was_refused) time_left_ = std::min<Clock::duration>(time_left_, kTimeAfterARefusal);
    was_refused_ |= was_refused;
    return advance();
  }

  // Why it is over, to follow the listener's first address in an error.
  std::string story() const {
    const std::string silence = was_refused_ ? "no answer"
                                             : "its machine has not answered for " +
                                                   std::to_string(network_timeout_.count()) +
                                                   " s (WEFT_NETWORK_TIMEOUT)";
    std::string text;
    for (const Stop& stop : stops_) {
      if (!text.empty()) text.append("; at ").append(stop.address.text()).append(": ");
      text.append(stop.is_open() ? silence : stop.fate);
    }
    return text;
  }

 private:
  static constexpr std::chrono::milliseconds kTimeAfterARefusal{1300};  // A lost SYN is sent again after 1 s.

  struct Stop {
    SocketAddress address;
    std::string fate{};

    bool is_open() const { return fate.empty(); }
  };

  size_t open_stops() const {
    return std::count_if(stops_.begin(), stops_.end(), std::mem_fn(&Stop::is_open));
  }
  Clock::duration allowance() const {
    return open_stops() > 1 ? std::min(patience_, time_left_) : time_left_;
  }

  bool advance() {
    if (open_stops() == 0) return false;
    do {
      present_ = (present_ + 1) % stops_.size();
      if (present_ == 0) patience_ *= 2;
    } while (!stops_[present_].is_open());
    called_ = Clock::now();
    return true;
  }

  std::vector<Stop> stops_;
  size_t present_ = 0;
  std::chrono::seconds network_timeout_;
  Clock::duration time_left_;
  Clock::duration patience_ = std::chrono::milliseconds(100);
  Clock::time_point called_ = Clock::now();
  bool was_refused_ = false;
};

}  // namespace weft::detail
