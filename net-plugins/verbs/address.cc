#include "address.h"

#include <arpa/inet.h>

#include <bit>
#include <cstring>
#include <stdexcept>
#include <tuple>

namespace weft::verbs {
namespace {

bool is_ipv4(const ibv_gid& gid) {
  const auto address = std::bit_cast<in6_addr>(gid);
  return IN6_IS_ADDR_V4MAPPED(&address);
}

bool is_link_local(const ibv_gid& gid) {
  const auto address = std::bit_cast<in6_addr>(gid);
  return is_ipv4(gid) ? gid.raw[12] == 169 && gid.raw[13] == 254 : IN6_IS_ADDR_LINKLOCAL(&address);
}

std::string describe_gid(const ibv_gid& gid, uint32_t type) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(is_ipv4(gid) ? AF_INET : AF_INET6, &gid.raw[is_ipv4(gid) ? 12 : 0], text.data(), text.size());
  const char* kind = type == IBV_GID_TYPE_IB        ? "InfiniBand "
                     : type == IBV_GID_TYPE_ROCE_V1 ? "RoCE v1 "
                                                    : "RoCE v2 ";
  return kind + std::string(text.data());
}

}  // namespace

std::string PortAddress::label() const {
  return std::string(device.data(), strnlen(device.data(), device.size())) + " port " + std::to_string(port);
}

std::string PortAddress::text() const {
  return label() + " (" + describe_gid(gid, gid_type) + (is_roce() ? "" : ", LID " + std::to_string(lid)) +
         ")";
}

bool PortAddress::is_routable() const { return !is_roce() || !is_link_local(gid); }

bool PortAddress::is_of_a_kind_with(const PortAddress& other) const {
  return gid_type == other.gid_type && is_ipv4(gid) == is_ipv4(other.gid);
}

const ibv_gid_entry* choose_gid(std::span<const ibv_gid_entry> table, int port, std::optional<int> wanted) {
  // Only RoCE v2 crosses routers. On InfiniBand the first entry is the port's own.
  const auto drawbacks = [](const ibv_gid_entry& entry) {
    const bool is_roce = entry.gid_type != IBV_GID_TYPE_IB;
    return std::tuple(entry.gid_type == IBV_GID_TYPE_ROCE_V1, is_roce && is_link_local(entry.gid),
                      !is_ipv4(entry.gid), entry.gid_index);
  };
  const ibv_gid_entry* best = nullptr;
  for (const ibv_gid_entry& entry : table) {
    if (entry.gid_index > UINT8_MAX) continue;  // A path has no room for it.
    const int index = entry.gid_index;
    if (static_cast<int>(entry.port_num) != port || wanted.value_or(index) != index) continue;
    if (best == nullptr || drawbacks(entry) < drawbacks(*best)) best = &entry;
  }
  return best;
}

std::string describe_gids(std::span<const ibv_gid_entry> table, int port) {
  std::string text;
  for (const ibv_gid_entry& entry : table) {
    if (static_cast<int>(entry.port_num) != port) continue;
    text.append(text.empty() ? "" : ", ").append(std::to_string(entry.gid_index));
    text.append(" (").append(describe_gid(entry.gid, entry.gid_type)).append(")");
  }
  return text.empty() ? "none" : text;
}

Service choose_service(const Settings& settings, bool is_roce, int configured) {
  std::optional<int> traffic_class = settings.traffic_class;
  std::optional<int> level = settings.service_level;
  if (std::optional<int>& meant = is_roce ? traffic_class : level; !meant && configured >= 0) {
    if (configured > (is_roce ? UINT8_MAX : 15)) {
      throw std::invalid_argument("config.trafficClass is " + std::to_string(configured) +
                                  (is_roce ? ", and RoCE takes 0 to 255" : ", and InfiniBand takes 0 to 15"));
    }
    meant = configured;
  }
  return {static_cast<uint8_t>(traffic_class.value_or(0)), static_cast<uint8_t>(level.value_or(0))};
}

ibv_ah_attr path_between(const PortAddress& local, const PortAddress& remote, Service service) {
  if (!local.is_of_a_kind_with(remote)) {
    throw std::invalid_argument(local.text() + " cannot reach the peer's " + remote.text() +
                                "; choose addresses of one kind with NCCL_IB_HCA and NCCL_IB_GID_INDEX");
  }
  ibv_ah_attr path{.dlid = remote.lid, .sl = service.level, .port_num = local.port};
  if (local.is_roce() || local.needs_global_route != 0 || remote.needs_global_route != 0 ||
      local.gid.global.subnet_prefix != remote.gid.global.subnet_prefix) {
    path.is_global = 1;
    path.grh = {.dgid = remote.gid,
                .sgid_index = local.gid_index,
                .hop_limit = UINT8_MAX,
                .traffic_class = service.traffic_class};
  }
  return path;
}

}  // namespace weft::verbs
