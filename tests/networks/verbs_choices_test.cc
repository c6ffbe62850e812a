// The parts of the verbs plugin that need no device.
#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "address.h"
#include "base/scoped.h"
#include "region_cache.h"

namespace weft::verbs {
namespace {

using test::ScopedSetting;
using testing::HasSubstr;
using testing::ThrowsMessage;

template <typename... Words>
auto refuses_with(const Words&... words) {
  return ThrowsMessage<std::invalid_argument>(testing::AllOf(HasSubstr(words)...));
}

TEST(PortFilter, FollowsNcclsGrammar) {
  const auto chosen = [](const char* text) {
    std::string names;
    for (const auto& [device, port] : {std::pair{"mlx5_1", 1}, {"mlx5_1", 2}, {"mlx5_10", 1}, {"rxe0", 1}}) {
      names += PortFilter(text).accepts(device, port) ? 'y' : '-';
    }
    return names;
  };
  for (const auto& [text, expected] : {std::pair{"", "yyyy"},
                                       {"mlx5", "yyy-"},
                                       {"mlx5_1", "yyy-"},
                                       {"=mlx5_1", "yy--"},
                                       {"=mlx5", "----"},
                                       {"mlx5:1", "y-y-"},
                                       {"=mlx5_1:2, rxe0,", "-y-y"},
                                       {"^mlx5", "---y"},
                                       {"^=mlx5_1", "--yy"},
                                       {"^=mlx5_1:1,rxe0", "-yy-"},
                                       {"=mlx5_1:2:0:1", "-y--"},
                                       {"=mlx5_1::3", "yy--"},
                                       {"^", "yyyy"}}) {
    EXPECT_EQ(chosen(text), expected) << text;
  }
  EXPECT_TRUE(PortFilter("mlx5").demands());
  EXPECT_FALSE(PortFilter("^mlx5").demands());
  EXPECT_FALSE(PortFilter("").demands());
  for (const std::string text : {"mlx5:one", "mlx5:0", "mlx5:256", ":1", "mlx5:99999999999999999999"})
    EXPECT_THAT([&] { PortFilter{text}; }, refuses_with("NCCL_IB_HCA=" + text, "NAME:PORT"));
}

TEST(VerbsSettings, HaveNcclsDefaultsAndRefuseWhatADeviceCannotTake) {
  const ScopedSetting automatic("NCCL_IB_GID_INDEX", "-1");
  const ScopedSetting hexadecimal("NCCL_IB_TC", " 0x6a ");
  const Settings settings = Settings::from_environment();
  EXPECT_THAT(settings, testing::FieldsAre(testing::_, std::nullopt, 106, std::nullopt, 20, 7, 1));
  for (const auto& [name, value] : {std::pair{"NCCL_IB_GID_INDEX", "256"},
                                    {"NCCL_IB_TC", "-2"},
                                    {"NCCL_IB_SL", "16"},
                                    {"NCCL_IB_TIMEOUT", "32"},
                                    {"NCCL_IB_TIMEOUT", "20s"},
                                    {"NCCL_IB_RETRY_CNT", "8"},
                                    {"NCCL_IB_QPS_PER_CONNECTION", "0"},
                                    {"NCCL_IB_QPS_PER_CONNECTION", "129"}}) {
    const ScopedSetting bad(name, value);
    EXPECT_THAT(Settings::from_environment,
                refuses_with(std::string(name) + "=" + value + " is not a number from"));
  }
  for (const auto& [value, disabled] :
       {std::pair{"1", true}, {"True", true}, {"0", false}, {"false", false}, {"", false}}) {
    const ScopedSetting setting("NCCL_IB_DISABLE", value);
    EXPECT_EQ(Settings::plugin_is_disabled(), disabled) << value;
  }
}

ibv_gid gid_of(const char* text) {
  ibv_gid gid{};
  EXPECT_EQ(inet_pton(AF_INET6, text, gid.raw), 1);
  return gid;
}

TEST(Gids, TheOneThatReachesFarthestIsChosen) {
  // Best first.
  std::vector<ibv_gid_entry> table{{gid_of("::ffff:192.0.2.1"), 7, 1, IBV_GID_TYPE_ROCE_V2},
                                   {gid_of("::ffff:192.0.2.9"), 9, 1, IBV_GID_TYPE_ROCE_V2},
                                   {gid_of("2001:db8::1"), 5, 1, IBV_GID_TYPE_ROCE_V2},
                                   {gid_of("::ffff:169.254.0.1"), 3, 1, IBV_GID_TYPE_ROCE_V2},
                                   {gid_of("fe80::1"), 1, 1, IBV_GID_TYPE_ROCE_V2},
                                   {gid_of("::ffff:192.0.2.1"), 6, 1, IBV_GID_TYPE_ROCE_V1},
                                   {gid_of("fe80::1"), 0, 1, IBV_GID_TYPE_ROCE_V1}};
  EXPECT_EQ(choose_gid(table, 1, 6), &table[5]);
  EXPECT_EQ(choose_gid(table, 1, 2), nullptr);
  EXPECT_EQ(choose_gid(table, 2, std::nullopt), nullptr);
  EXPECT_EQ(describe_gids(std::span(table).last(2), 1), "6 (RoCE v1 192.0.2.1), 0 (RoCE v1 fe80::1)");
  for (std::reverse(table.begin(), table.end()); !table.empty(); table.pop_back())
    EXPECT_EQ(choose_gid(table, 1, std::nullopt), &table.back());

  table = {{gid_of("fec0::1"), 1, 1, IBV_GID_TYPE_IB}, {gid_of("fe80::1"), 0, 1, IBV_GID_TYPE_IB}};
  EXPECT_EQ(choose_gid(table, 1, std::nullopt), &table[1]);
}

TEST(Paths, AreGlobalOnRoceAndBetweenSubnets) {
  const PortAddress here{.gid = gid_of("fe80::1"), .device = {"mlx5_0"}, .lid = 4, .port = 2};
  PortAddress there{.gid = gid_of("fe80::2"), .device = {"mlx5_1"}, .lid = 9, .port = 1};
  EXPECT_THAT(path_between(here, there, {0, 3}), testing::FieldsAre(testing::_, 9, 3, 0, 0, 0, 2));
  there.needs_global_route = 1;
  EXPECT_EQ(path_between(here, there, {}).is_global, 1);
  there = {.gid = gid_of("fec0::2")};
  EXPECT_EQ(path_between(here, there, {}).is_global, 1);

  const PortAddress roce{.gid = gid_of("::ffff:192.0.2.1"),
                         .device = {"rxe0"},
                         .port = 1,
                         .gid_index = 3,
                         .gid_type = IBV_GID_TYPE_ROCE_V2};
  there = {.gid = gid_of("::ffff:192.0.2.2"), .gid_type = IBV_GID_TYPE_ROCE_V2};
  const ibv_ah_attr path = path_between(roce, there, {106, 0});
  EXPECT_EQ(path.is_global, 1);
  EXPECT_THAT(path.grh, testing::FieldsAre(testing::_, 0, 3, 255, 106));
  EXPECT_THAT(path.grh.dgid.raw, testing::ElementsAreArray(there.gid.raw));

  EXPECT_THAT([&] { path_between(roce, here, {}); },
              refuses_with("rxe0 port 1 (RoCE v2 192.0.2.1)", "mlx5_0 port 2 (InfiniBand fe80::1, LID 4)"));
  there.gid = gid_of("2001:db8::2");
  EXPECT_THAT([&] { path_between(roce, there, {}); }, refuses_with("2001:db8::2", "NCCL_IB_GID_INDEX"));
}

TEST(Paths, TakeTheCommunicatorsClassUnlessASettingOverridesIt) {
  using testing::FieldsAre;
  EXPECT_THAT(choose_service({}, true, -1), FieldsAre(0, 0));
  EXPECT_THAT(choose_service({}, true, 106), FieldsAre(106, 0));
  EXPECT_THAT(choose_service({}, false, 5), FieldsAre(0, 5));
  EXPECT_THAT(choose_service({.traffic_class = 8, .service_level = 2}, true, 106), FieldsAre(8, 2));
  EXPECT_THAT(choose_service({.service_level = 2}, false, 106), FieldsAre(0, 2));
  EXPECT_THAT([] { choose_service({}, false, 16); }, refuses_with("trafficClass is 16", "0 to 15"));
}

TEST(RegionCache, RegistersWhatNoLiveRegionHoldsAndKeepsNothingElse) {
  EXPECT_TRUE(rc::check([](const std::vector<std::tuple<uint8_t, uint8_t, bool, bool>>& steps) {
    using Cache = RegionCache<std::shared_ptr<int>>;
    std::array<std::byte, 16> memory{};
    const auto token = std::make_shared<int>();
    Cache cache;
    std::vector<Cache::Region*> held;
    for (const auto& [a, b, on_device, releases] : steps) {
      if (releases && !held.empty()) {
        const auto region = held.begin() + a % held.size();
        cache.release(*region);
        held.erase(region);
      } else {
        const auto wanted = std::span(memory).subspan(a % 8, 1 + b % 8);
        const Memory kind = on_device ? Memory::device : Memory::host;
        const auto serves = [&](const Cache::Region* region) {
          const auto start = reinterpret_cast<uintptr_t>(wanted.data());
          return region->kind == kind && region->start <= start &&
                 start + wanted.size() <= region->start + region->size;
        };
        const bool known = std::any_of(held.begin(), held.end(), serves);
        const auto before = token.use_count();
        held.push_back(cache.acquire(wanted, kind, [&] { return std::shared_ptr(token); }));
        RC_ASSERT(serves(held.back()));
        RC_ASSERT(token.use_count() == before + (known ? 0 : 1));
      }
      RC_ASSERT(static_cast<size_t>(token.use_count()) == 1 + std::set(held.begin(), held.end()).size());
    }
  }));
}

TEST(RegionCache, KeepsNoTraceOfAFailure) {
  RegionCache<int> cache;
  std::array<std::byte, 4> memory{};
  EXPECT_THROW(cache.acquire(memory, Memory::host, []() -> int { throw std::bad_alloc(); }), std::bad_alloc);
  EXPECT_EQ(cache.acquire(memory, Memory::host, [] { return 7; })->registration, 7);
}

}  // namespace
}  // namespace weft::verbs
