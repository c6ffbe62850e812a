#include "comm/config.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "base/log.h"
#include "base/params.h"

namespace weft::comm {
namespace {

struct Field {
  const char* name;
  int ncclConfig_t::*member;
  unsigned since;      // An older struct may have padding in its place.
  const Param* param;  // Overrides the field, and has its default and range.
  int scale = 1;       // From the parameter's values to the field's.
};

constexpr std::array<Field, 16> kFields{{
    {"blocking", &ncclConfig_t::blocking, 21400, &params::kBlocking},
    {"cgaClusterSize", &ncclConfig_t::cgaClusterSize, 21700, &params::kCgaClusterSize},
    {"minCTAs", &ncclConfig_t::minCTAs, 21700, &params::kMinCtas},
    {"maxCTAs", &ncclConfig_t::maxCTAs, 21700, &params::kMaxCtas},
    {"splitShare", &ncclConfig_t::splitShare, 0, &params::kSplitShare},
    {"trafficClass", &ncclConfig_t::trafficClass, 22500, nullptr},
    {"collnetEnable", &ncclConfig_t::collnetEnable, 22700, &params::kCollnetEnable},
    {"CTAPolicy", &ncclConfig_t::CTAPolicy, 22700, &params::kCtaPolicy},
    {"shrinkShare", &ncclConfig_t::shrinkShare, 22700, &params::kShrinkShare},
    {"nvlsCTAs", &ncclConfig_t::nvlsCTAs, 22700, &params::kNvlsCtas},
    {"nChannelsPerNetPeer", &ncclConfig_t::nChannelsPerNetPeer, 22800, &params::kChannelsPerNetPeer},
    {"nvlinkCentricSched", &ncclConfig_t::nvlinkCentricSched, 22800, &params::kNvlinkCentricSched},
    {"graphUsageMode", &ncclConfig_t::graphUsageMode, 22900, &params::kGraphMixing, 2},
    {"numRmaCtx", &ncclConfig_t::numRmaCtx, 22900, &params::kRmaContexts},
    {"maxP2pPeers", &ncclConfig_t::maxP2pPeers, 23000, &params::kMaxP2pPeers},
    {"graphStreamOrdering", &ncclConfig_t::graphStreamOrdering, 23005, &params::kGraphStreamOrdering},
}};
constexpr unsigned kNetNameSince = 21700;
constexpr size_t kPrefixBytes = offsetof(ncclConfig_t, blocking);

// The fields that lie wholly within the stated size and belong to the stated version. The others are unset.
ncclConfig_t copy_of(const ncclConfig_t* given) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  if (given == nullptr) return config;
  size_t size = 0;
  const void* bytes = given;  // It may be shorter than the type, and less aligned.
  std::memcpy(&size, bytes, sizeof size);
  std::memcpy(&config, bytes, std::min(size, sizeof config));
  if (size < kPrefixBytes || config.magic != NCCL_API_MAGIC) {
    fail(ncclInvalidArgument,
         "config, with size {} and magic {:#x}, did not start as NCCL_CONFIG_INITIALIZER", size,
         size < kPrefixBytes ? 0 : config.magic);
  }
  const auto has = [&](const auto& field, unsigned since) {
    const size_t end = reinterpret_cast<const char*>(&field + 1) - reinterpret_cast<const char*>(&config);
    return end <= size && config.version >= since;
  };
  if (!has(config.netName, kNetNameSince)) config.netName = nullptr;
  if (!has(config.commName, 0)) config.commName = nullptr;
  for (const Field& field : kFields) {
    if (!has(config.*field.member, field.since)) config.*field.member = NCCL_CONFIG_UNDEF_INT;
  }
  return config;
}

void check_fields(const ncclConfig_t& config) {
  for (const Field& field : kFields) {
    const int value = config.*field.member;
    if (field.param == nullptr || value == NCCL_CONFIG_UNDEF_INT) continue;
    const auto [least, most] = field.param->range();
    if (value < least || value > most * field.scale)
      fail(ncclInvalidArgument, "config.{} {} is outside {} to {}", field.name, value, least,
           most * field.scale);
  }
  if (config.maxCTAs != NCCL_CONFIG_UNDEF_INT && config.minCTAs > config.maxCTAs) {
    fail(ncclInvalidArgument, "config.minCTAs {} is above config.maxCTAs {}", config.minCTAs, config.maxCTAs);
  }
}

void log_origin(const char* field, std::string_view origin, std::string_view value) {
  log::info(NCCL_ENV, "config.{} set by {} to {}", field, origin, value);
}

std::string origin_of(const Param& param) {
  return fmt::format("{} ({})", param.name(), param.read().origin);
}

// The environment's value, or else the caller's, or else the default.
int resolve(const Field& field, int given) {
  if (const auto number = field.param != nullptr ? field.param->number() : std::nullopt) {
    const int value = static_cast<int>(*number) * field.scale;
    log_origin(field.name, origin_of(*field.param), std::to_string(value));
    return value;
  }
  if (given != NCCL_CONFIG_UNDEF_INT) {
    log_origin(field.name, "API", std::to_string(given));
    return given;
  }
  const auto fallback = field.param != nullptr ? field.param->read().number : std::nullopt;
  return fallback ? static_cast<int>(*fallback) * field.scale : NCCL_CONFIG_UNDEF_INT;
}

std::optional<std::string> resolve(const char* field, const char* given, const Param* param = nullptr) {
  if (auto text = param != nullptr ? param->text() : std::nullopt) {
    log_origin(field, origin_of(*param), *text);
    return text;
  }
  if (given == nullptr) return std::nullopt;
  log_origin(field, "API", given);
  return given;
}

}  // namespace

Config Config::read(const ncclConfig_t* given) {
  ncclConfig_t fields = copy_of(given);
  check_fields(fields);
  for (const Field& field : kFields) fields.*field.member = resolve(field, fields.*field.member);
  Config config{.blocking = fields.blocking != 0,
                .net_name = resolve("netName", std::exchange(fields.netName, nullptr), &params::kNet),
                .name = resolve("commName", std::exchange(fields.commName, nullptr)),
                .numbers = fields};
  if (fields.trafficClass != NCCL_CONFIG_UNDEF_INT) config.traffic_class = fields.trafficClass;
  return config;
}

}  // namespace weft::comm
