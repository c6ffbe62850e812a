#include "comm/config.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "base/params.h"

namespace weft::comm {
namespace {

struct Field {
  const char* name;
  int ncclConfig_t::*member;
  unsigned since;  // An older struct may have padding in its place.
  int least, most;
};

constexpr std::array<Field, 16> kFields{{
    {"blocking", &ncclConfig_t::blocking, 21400, 0, 1},
    {"cgaClusterSize", &ncclConfig_t::cgaClusterSize, 21700, 0, INT_MAX},
    {"minCTAs", &ncclConfig_t::minCTAs, 21700, 1, INT_MAX},
    {"maxCTAs", &ncclConfig_t::maxCTAs, 21700, 1, INT_MAX},
    {"splitShare", &ncclConfig_t::splitShare, 0, 0, 1},
    {"trafficClass", &ncclConfig_t::trafficClass, 22500, INT_MIN, INT_MAX},
    {"collnetEnable", &ncclConfig_t::collnetEnable, 22700, 0, 1},
    {"CTAPolicy", &ncclConfig_t::CTAPolicy, 22700, 0, 3},
    {"shrinkShare", &ncclConfig_t::shrinkShare, 22700, 0, 1},
    {"nvlsCTAs", &ncclConfig_t::nvlsCTAs, 22700, 1, INT_MAX},
    {"nChannelsPerNetPeer", &ncclConfig_t::nChannelsPerNetPeer, 22800, 1, 64},
    {"nvlinkCentricSched", &ncclConfig_t::nvlinkCentricSched, 22800, 0, 1},
    {"graphUsageMode", &ncclConfig_t::graphUsageMode, 22900, 0, 2},
    {"numRmaCtx", &ncclConfig_t::numRmaCtx, 22900, 0, INT_MAX},
    {"maxP2pPeers", &ncclConfig_t::maxP2pPeers, 23000, 1, INT_MAX},
    {"graphStreamOrdering", &ncclConfig_t::graphStreamOrdering, 23005, 0, 1},
}};
constexpr unsigned kNetNameSince = 21700;
constexpr size_t kPrefixBytes = offsetof(ncclConfig_t, blocking);

ncclConfig_t checked_copy(const ncclConfig_t* given) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  if (given == nullptr) return config;
  size_t size = 0;
  std::memcpy(&size, given, sizeof size);
  if (size >= kPrefixBytes) std::memcpy(&config, given, std::min(size, sizeof config));
  if (size < kPrefixBytes || config.magic != NCCL_API_MAGIC) {
    fail(ncclInvalidArgument,
         "config, with size {} and magic {:#x}, did not start as NCCL_CONFIG_INITIALIZER", size,
         size < kPrefixBytes ? 0 : config.magic);
  }
  if (config.version < kNetNameSince) config.netName = nullptr;
  for (const Field& field : kFields) {
    int& value = config.*field.member;
    if (config.version < field.since) value = NCCL_CONFIG_UNDEF_INT;
    if (value != NCCL_CONFIG_UNDEF_INT && (value < field.least || value > field.most)) {
      fail(ncclInvalidArgument, "config.{} {} is outside {} to {}", field.name, value, field.least,
           field.most);
    }
  }
  if (config.maxCTAs != NCCL_CONFIG_UNDEF_INT && config.minCTAs > config.maxCTAs) {
    fail(ncclInvalidArgument, "config.minCTAs {} is above config.maxCTAs {}", config.minCTAs, config.maxCTAs);
  }
  return config;
}

}  // namespace

Config Config::read(const ncclConfig_t* given) {
  const ncclConfig_t fields = checked_copy(given);
  Config config{.blocking = params::kBlocking.given().value_or(fields.blocking != 0),
                .net_name = params::kNet.text()};
  if (fields.trafficClass != NCCL_CONFIG_UNDEF_INT) config.traffic_class = fields.trafficClass;
  if (!config.net_name && fields.netName != nullptr) config.net_name = fields.netName;
  if (fields.commName != nullptr) config.name = fields.commName;
  return config;
}

}  // namespace weft::comm
