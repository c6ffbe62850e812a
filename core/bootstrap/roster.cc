#include "bootstrap/roster.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "bootstrap/message.h"

namespace weft::bootstrap {

std::string Card::encode() const {
  return Message(Kind::roster, placement.host_name, placement.host, placement.cpus,
                 placement.quota_millicores, placement.quota_group, placement.numa_node, placement.socket,
                 placement.network_namespace, shares_memory, largest_net_payload, address, other_addresses,
                 local_name, gpu, process, pid, checking, communicator)
      .body();
}

Card Card::decode(const std::string& bytes) {
  Message fields = Message::received(Kind::roster, bytes);
  return {{fields.take<std::string>(), fields.take<uint64_t>(), fields.take<std::vector<uint64_t>>(),
           fields.take<uint32_t>(), fields.take<uint64_t>(), fields.take<int32_t>(), fields.take<int32_t>(),
           fields.take<uint64_t>()},
          fields.take<bool>(),
          fields.take<uint64_t>(),
          fields.take<SocketAddress>(),
          fields.take<OtherAddresses>(),
          fields.take<uint64_t>(),
          fields.take<GpuCard>(),
          fields.take<uint64_t>(),
          fields.take<int32_t>(),
          fields.take<uint8_t>(),
          fields.take<std::string>()};
}

std::string list_ranks(const std::vector<int>& ranks) {
  constexpr size_t kMostNamed = 16;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(ranks.size(), kMostNamed); ++i)
    names.push_back(fmt::format("rank {}", ranks[i]));
  if (ranks.size() > kMostNamed) names.push_back(fmt::format("and {} more", ranks.size() - kMostNamed));
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace weft::bootstrap
