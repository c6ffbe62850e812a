// From the caller's ncclConfig_t to the communicator's copy.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "comm/config.h"
#include "life_cycle/helpers.h"

namespace weft::test {
namespace {

using comm::Config;

struct IntField {
  int ncclConfig_t::*member;
  int fallback, given;
  const char *variable, *text;
  int overridden;
};

constexpr int kUnset = NCCL_CONFIG_UNDEF_INT;
constexpr IntField kIntFields[] = {
    {&ncclConfig_t::blocking, 1, 0, "NCCL_COMM_BLOCKING", "1", 1},
    {&ncclConfig_t::cgaClusterSize, 4, 3, "NCCL_CGA_CLUSTER_SIZE", "0", 0},
    {&ncclConfig_t::minCTAs, 1, 5, "NCCL_MIN_CTAS", "6", 6},
    {&ncclConfig_t::maxCTAs, 64, 7, "NCCL_MAX_CTAS", "8", 8},
    {&ncclConfig_t::splitShare, 0, 1, "NCCL_COMM_SPLIT_SHARE_RESOURCES", "0", 0},
    {&ncclConfig_t::trafficClass, kUnset, 9, nullptr, nullptr, 9},
    {&ncclConfig_t::collnetEnable, 0, 1, "NCCL_COLLNET_ENABLE", "0", 0},
    {&ncclConfig_t::CTAPolicy, 0, 1, "NCCL_CTA_POLICY", "default|Zero", 2},
    {&ncclConfig_t::shrinkShare, 0, 1, "NCCL_COMM_SHRINK_SHARE_RESOURCES", "0", 0},
    {&ncclConfig_t::nvlsCTAs, kUnset, 10, "NCCL_NVLS_NCHANNELS", "11", 11},
    {&ncclConfig_t::nChannelsPerNetPeer, kUnset, 12, "NCCL_NCHANNELS_PER_NET_PEER", "13", 13},
    {&ncclConfig_t::nvlinkCentricSched, 0, 1, "NCCL_NVLINK_UTIL_CENTRIC_SCHED_ENABLE", "0", 0},
    {&ncclConfig_t::graphUsageMode, 2, 1, "NCCL_GRAPH_MIXING_SUPPORT", "1", 2},
    {&ncclConfig_t::numRmaCtx, 1, 14, "NCCL_NUM_RMA_CTX", "15", 15},
    {&ncclConfig_t::maxP2pPeers, kUnset, 16, "NCCL_P2P_MAX_PEERS", "17", 17},
    {&ncclConfig_t::graphStreamOrdering, 1, 0, "NCCL_GRAPH_STREAM_ORDERING", "1", 1},
};
static_assert(offsetof(ncclConfig_t, blocking) + std::size(kIntFields) * sizeof(int) + 2 * sizeof(char*) ==
                  sizeof(ncclConfig_t),
              "every field is tested");

ncclConfig_t filled_config() {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  for (const IntField& field : kIntFields) config.*field.member = field.given;
  config.netName = "net";
  config.commName = "comm";
  return config;
}

TEST(CommConfig, OfEverySizeGivesTheFieldsThatItWhollyHoldsAndIsReadNoFurther) {
  const size_t page = getpagesize();
  auto* pages =
      static_cast<char*>(mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(pages + page, page, PROT_NONE), 0);
  ncclConfig_t whole = filled_config();
  const auto holds = [&](const auto& field) {
    return reinterpret_cast<const char*>(&field + 1) <= reinterpret_cast<const char*>(&whole) + whole.size;
  };
  for (whole.size = offsetof(ncclConfig_t, blocking); whole.size <= sizeof whole + 16; ++whole.size) {
    SCOPED_TRACE(whole.size);
    char* start = pages + page - whole.size;
    std::memcpy(start, &whole, std::min(whole.size, sizeof whole));
    const Config config = Config::read(reinterpret_cast<const ncclConfig_t*>(start));
    for (const IntField& field : kIntFields) {
      EXPECT_EQ(config.numbers.*field.member, holds(whole.*field.member) ? field.given : field.fallback);
    }
    EXPECT_EQ(config.net_name.value_or(""), holds(whole.netName) ? "net" : "");
    EXPECT_EQ(config.name.value_or(""), holds(whole.commName) ? "comm" : "");
    EXPECT_EQ(config.traffic_class, holds(whole.trafficClass) ? 9 : -1);
    EXPECT_EQ(config.blocking, !holds(whole.blocking));
  }
  munmap(pages, 2 * page);
}

TEST(CommConfig, HasPaddingWhereALaterVersionHasAField) {
  ncclConfig_t given = filled_config();
  given.version = NCCL_VERSION(2, 30, 4);
  given.graphStreamOrdering = -77;
  const Config config = Config::read(&given);
  EXPECT_EQ(config.numbers.maxP2pPeers, 16);
  EXPECT_EQ(config.numbers.graphStreamOrdering, 1);
}

void expect_variables_to_override() {
  const ncclConfig_t given = filled_config();
  for (const IntField& changed : kIntFields) {
    if (changed.variable == nullptr) continue;
    for (const char* text : {changed.text, "-1"}) {
      const ScopedSetting setting(changed.variable, text);
      Config config;
      const bool bad = text != changed.text;
      EXPECT_EQ(warnings_of([&] { config = Config::read(&given); }).empty(), !bad);
      for (const IntField& field : kIntFields) {
        EXPECT_EQ(config.numbers.*field.member, &field == &changed && !bad ? field.overridden : field.given)
            << changed.variable << "=" << text;
      }
    }
  }
  const ScopedSetting setting("NCCL_NET", "other");
  EXPECT_EQ(Config::read(&given).net_name, "other");
}

// In a child, since a process warns of a bad value only once.
TEST(CommConfig, EachFieldYieldsToItsVariableUnlessThatIsBad) { run_alone(expect_variables_to_override); }

TEST(CommConfig, HasEachFieldFromTheVersionThatBroughtIt) {
  ncclConfig_t given = filled_config();
  for (const unsigned version : {21699, 21700}) {
    given.version = version;
    EXPECT_EQ(Config::read(&given).net_name.has_value(), version == 21700);
  }
  given.version = 0;
  EXPECT_EQ(Config::read(&given).name, "comm");
}

TEST(CommConfig, KeepsNoPointerOfTheCallers) {
  const ncclConfig_t given = filled_config();
  EXPECT_EQ(Config::read(&given).numbers.netName, nullptr);
  EXPECT_EQ(Config::read(&given).numbers.commName, nullptr);
  EXPECT_TRUE(Config::read(nullptr).blocking);
}

TEST(CommConfig, IsRefusedWithTheFieldAndItsRange) {
  const auto refusal = [](const std::function<void(ncclConfig_t&)>& change) {
    ncclConfig_t given = NCCL_CONFIG_INITIALIZER;
    change(given);
    return error_of([&] { Config::read(&given); });
  };
  EXPECT_THAT(refusal([](ncclConfig_t& it) { it.size = 15; }), HasSubstr("size 15 and magic 0x0,"));
  EXPECT_THAT(refusal([](ncclConfig_t& it) { it.size = 16, it.magic = 7; }),
              HasSubstr("size 16 and magic 0x7,"));
  EXPECT_EQ(refusal([](ncclConfig_t& it) { it.graphUsageMode = 2; }), "");
  EXPECT_EQ(refusal([](ncclConfig_t& it) { it.graphUsageMode = 3; }),
            "config.graphUsageMode 3 is outside 0 to 2");
  EXPECT_EQ(refusal([](ncclConfig_t& it) { it.blocking = -1; }), "config.blocking -1 is outside 0 to 1");
  EXPECT_EQ(refusal([](ncclConfig_t& it) { it.minCTAs = 9; }), "");
  EXPECT_EQ(refusal([](ncclConfig_t& it) { it.minCTAs = it.maxCTAs = 9; }), "");
  EXPECT_EQ(refusal([](ncclConfig_t& it) { it.minCTAs = 9, it.maxCTAs = 8; }),
            "config.minCTAs 9 is above config.maxCTAs 8");
}

TEST(CommConfig, HasItsOriginsLoggedAtInit) {
  launch(
      {.ranks = 1, .settings = {{"NCCL_DEBUG", "INFO"}, {"NCCL_COMM_BLOCKING", "1"}, {"NCCL_NET", "Socket"}}},
      [](Rank& me) {
        ncclConfig_t config = filled_config();
        EXPECT_THAT(output_of([&] { EXPECT_OK(ncclCommInitRankConfig(&me.comm, 1, new_id(), 0, &config)); }),
                    AllOf(HasSubstr("config.blocking set by NCCL_COMM_BLOCKING (environment) to 1\n"),
                          HasSubstr("config.netName set by NCCL_NET (environment) to Socket\n"),
                          HasSubstr("config.commName set by API to comm\n"),
                          HasSubstr("config.graphStreamOrdering set by API to 0\n")));
        output_of([&] { me.destroy(); });
      });
}

}  // namespace
}  // namespace weft::test
