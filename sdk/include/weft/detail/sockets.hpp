// Not a stable interface: the core and the bundled plugins share this, and any release may change it.
// It chooses network interfaces by the rules of NCCL_SOCKET_IFNAME and NCCL_SOCKET_FAMILY.
#pragma once

#include <ifaddrs.h>
#include <net/if.h>
#include <strings.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <tuple>
#include <vector>

#include "socket_address.hpp"

namespace weft::detail {

struct Interface {
  std::string name;
  SocketAddress address;  // With port 0.
  SocketAddress netmask;
  Addresses fallbacks{};  // Of other interfaces, for peers to which a selected one is a dead end.

  Addresses addresses() const {
    Addresses all{address};
    all.insert(all.end(), fallbacks.begin(), fallbacks.end());
    return all;
  }

  bool shares_subnet_with(const SocketAddress& other) const {
    if (other.family() != address.family() || netmask.family() != address.family()) return false;
    for (size_t i = 0; i < address.octets().size(); ++i) {
      if (((address.octets()[i] ^ other.octets()[i]) & netmask.octets()[i]) != 0) return false;
    }
    return true;
  }
};

// An optional ^ to exclude, an optional = for whole names, then prefixes joined by commas.
class NameFilter {
 public:
  explicit NameFilter(std::string_view text) {
    excludes_ = text.starts_with('^');
    if (excludes_) text.remove_prefix(1);
    whole_names_ = text.starts_with('=');
    if (whole_names_) text.remove_prefix(1);
    while (!text.empty()) {
      const std::string_view entry = text.substr(0, text.find(','));
      if (!entry.empty()) entries_.emplace_back(entry);
      text.remove_prefix(std::min(entry.size() + 1, text.size()));
    }
  }

  bool operator()(const Interface& candidate) const {
    return excludes_ != std::any_of(entries_.begin(), entries_.end(), [&](const std::string& entry) {
             return whole_names_ ? candidate.name == entry : candidate.name.starts_with(entry);
           });
  }

 private:
  bool excludes_;
  bool whole_names_;
  std::vector<std::string> entries_;
};

inline int parse_family(std::string_view setting) {
  if (setting.empty()) return AF_UNSPEC;
  const std::string name(setting);
  if (strcasecmp(name.c_str(), "AF_INET") == 0) return AF_INET;
  if (strcasecmp(name.c_str(), "AF_INET6") == 0) return AF_INET6;
  throw std::invalid_argument("NCCL_SOCKET_FAMILY=" + name + " is neither AF_INET nor AF_INET6");
}

// One entry for each address of each interface that is running. Throws std::system_error.
inline std::vector<Interface> running_interfaces() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot list the network interfaces");
  }
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, freeifaddrs);
  std::vector<Interface> running;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_netmask == nullptr) continue;
    const SocketAddress address(*entry->ifa_addr);
    // IFF_LOWER_UP, which glibc does not name. IFF_RUNNING can lag a second behind it on a new interface.
    constexpr unsigned kHasCarrier = 1 << 16;
    if (address.size() == 0 || (entry->ifa_flags & (IFF_RUNNING | kHasCarrier)) == 0) continue;
    running.push_back({entry->ifa_name, address, SocketAddress(*entry->ifa_netmask)});
  }
  return running;
}

// Nothing that is meant for this machine alone, or only has the address that every link gets unasked.
inline Addresses fallbacks_for(const Interface& chosen, const std::vector<Interface>& candidates) {
  Addresses fallbacks;
  if (chosen.address.is_loopback()) return fallbacks;
  for (const Interface& other : candidates) {
    const bool is_usable =
        other.address.is_link_local() ? chosen.address.is_link_local() : !other.address.is_loopback();
    if (is_usable && other.name != chosen.name && find_host(fallbacks, other.address) == nullptr)
      fallbacks.push_back(other.address);
  }
  return fallbacks;
}

// select_interfaces, on a given list.
inline std::vector<Interface> select_among(const std::vector<Interface>& seen,
                                           std::string_view ifname_setting, std::string_view family_setting,
                                           const std::optional<SocketAddress>& near) {
  const int family = parse_family(family_setting);
  const auto is_near = [&](const Interface& candidate) {
    return near && candidate.shares_subnet_with(*near);
  };
  const auto is_near_loopback = [&](const Interface& candidate) {
    return is_near(candidate) && near->is_loopback();
  };

  // The first rule that accepts any interface decides. Like NCCL, take a setting of one character as unset.
  using Rule = std::function<bool(const Interface&)>;
  const bool filtered = ifname_setting.size() > 1;
  const NameFilter is_ordinary("^docker,lo,virbr");
  const auto rules = filtered ? std::vector<Rule>{NameFilter(ifname_setting)}
                              : std::vector<Rule>{is_near_loopback,   NameFilter("ib"),     is_near,
                                                  is_ordinary,        NameFilter("docker"), NameFilter("lo"),
                                                  NameFilter("virbr")};

  std::vector<Interface> ranked = seen;
  const auto drawbacks = [&](const Interface& candidate) {
    return std::tuple(!is_near(candidate), candidate.address.is_link_local(),
                      candidate.address.is_loopback());
  };
  std::stable_sort(ranked.begin(), ranked.end(),
                   [&](const Interface& a, const Interface& b) { return drawbacks(a) < drawbacks(b); });

  const auto accepted_by = [&](const Rule& accepts) {
    std::vector<Interface> chosen;
    for (const Interface& candidate : ranked) {
      const auto same_name = [&](const Interface& other) { return other.name == candidate.name; };
      if (family != AF_UNSPEC && candidate.address.family() != family) continue;
      if (accepts(candidate) && std::none_of(chosen.begin(), chosen.end(), same_name)) {
        chosen.push_back(candidate);
      }
    }
    return chosen;
  };
  for (const Rule& accepts : rules) {
    std::vector<Interface> chosen = accepted_by(accepts);
    if (chosen.empty()) continue;
    std::vector<Interface> candidates = filtered ? std::vector<Interface>() : accepted_by(is_ordinary);
    candidates.insert(candidates.begin(), chosen.begin(), chosen.end());
    for (Interface& interface : chosen) interface.fallbacks = fallbacks_for(interface, candidates);
    return chosen;
  }

  std::string text = "no running network interface";
  if (filtered) text.append(" matches NCCL_SOCKET_IFNAME=").append(ifname_setting);
  if (family != AF_UNSPEC) text.append(" with NCCL_SOCKET_FAMILY=").append(family_setting);
  const char* separator = "; seen: ";
  for (const Interface& candidate : seen) {
    const std::string address = candidate.address.text();
    text.append(separator).append(candidate.name).append(" ").append(address, 0, address.rfind(':'));
    separator = ", ";
  }
  throw std::invalid_argument(text);
}

// The interfaces to use, best first and each with its best address; never empty. An empty setting is unset.
// `near` is an address that the job is known to use. Throws std::invalid_argument if nothing qualifies.
inline std::vector<Interface> select_interfaces(std::string_view ifname_setting,
                                                std::string_view family_setting,
                                                const std::optional<SocketAddress>& near) {
  return select_among(running_interfaces(), ifname_setting, family_setting, near);
}

}  // namespace weft::detail
