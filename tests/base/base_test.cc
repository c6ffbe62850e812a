#include <fcntl.h>
#include <gtest/gtest.h>

#include <thread>

#include "base/failure.h"
#include "base/memory.h"
#include "base/params.h"
#include "base/scoped.h"
#include "base/waiter.h"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

constexpr const char* kName = "WEFT_TEST_SETTING";

template <typename Setting>
auto value_of(const Setting& setting, const char* text) {
  const ScopedSetting scoped(kName, text);
  return setting.get();
}

TEST(Param, IntegersTakeUnitsAndFallBackOnBadText) {
  const IntegerParam size{kName, 7, {1, int64_t{4} << 30}, ""};
  EXPECT_EQ(size.get(), 7);
  EXPECT_EQ(value_of(size, " 12 "), 12);
  EXPECT_EQ(value_of(size, "0x10"), 16);
  EXPECT_EQ(value_of(size, "3k"), 3072);
  EXPECT_EQ(value_of(size, "4G"), int64_t{4} << 30);
  for (const char* bad : {"", "0", "5G", "-1", "K", "1KB", "1.5", "99999999999999999999", "99999999999G"}) {
    EXPECT_EQ(value_of(size, bad), 7) << bad;
  }
}

TEST(Param, FlagsAndChoicesIgnoreLetterCase) {
  const FlagParam flag{kName, ""};
  for (const char* yes : {"1", "2", "0x1", "True"}) EXPECT_TRUE(value_of(flag, yes)) << yes;
  for (const char* no : {"", "0", "FALSE", "perhaps"}) EXPECT_FALSE(value_of(flag, no)) << no;

  using params::Verbosity;
  const ChoiceParam<Verbosity> choice{kName, Verbosity::warn, params::kVerbosityWords, ""};
  EXPECT_EQ(value_of(choice, "info"), Verbosity::info);
  EXPECT_EQ(value_of(choice, "inf"), Verbosity::warn);
}

TEST(Param, WarnsOnceAboutABadValue) {
  const FlagParam flag{kName, ""};
  testing::internal::CaptureStderr();
  value_of(flag, "twice");
  value_of(flag, "twice");
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_NE(log.find("WEFT_TEST_SETTING=twice is ignored: expected 0 or 1"), std::string::npos) << log;
  EXPECT_EQ(log.find("twice"), log.rfind("twice")) << log;
}

TEST(Failure, KeepsTheFirstErrorAndWakesSleepers) {
  Failure failure;
  EXPECT_NO_THROW(failure.check());
  const uint32_t rings = Doorbell::of_this_process().rings();
  std::thread sleeper([&] { sleep_until([&] { return failure.raised(); }); });
  EXPECT_TRUE(failure.raise({ncclRemoteError, "first"}));
  EXPECT_FALSE(failure.raise({ncclSystemError, "second"}));
  sleeper.join();
  EXPECT_NE(Doorbell::of_this_process().rings(), rings);
  EXPECT_EQ(failure.error().code(), ncclRemoteError);
  EXPECT_STREQ(failure.error().what(), "first");
  EXPECT_THROW(failure.check(), Error);
}

// A missed ring would outlast the test's time limit.
TEST(Doorbell, APeersRingEndsASleepWhetherItComesBeforeOrDuring) {
  const Doorbell own;
  const Doorbell peers_view(own.shareable());
  for (const auto delay : {0ms, 20ms}) {
    const uint32_t seen = own.rings();
    std::thread sleeper([&] { own.sleep(seen, 1h); });
    std::this_thread::sleep_for(delay);
    peers_view.ring();
    sleeper.join();
    EXPECT_EQ(own.rings(), seen + 1);
    own.sleep(seen, 1h);
  }
}

TEST(Waiter, SpinsThenYieldsThenSleepsUntilRestarted) {
  using enum Waiter::Stage;
  Waiter waiter(100us);
  std::vector stages{waiter.stage()};
  while (waiter.stage() != sleeping) {
    waiter.pause(Waiter::Wake::polled);
    if (waiter.stage() != stages.back()) stages.push_back(waiter.stage());
  }
  EXPECT_EQ(stages, (std::vector{spinning, yielding, sleeping}));
  waiter.pause(Waiter::Wake::rung);
  EXPECT_EQ(waiter.stage(), sleeping);
  waiter.restart();
  EXPECT_EQ(waiter.stage(), spinning);
  EXPECT_EQ(Waiter(0us).stage(), yielding);
}

TEST(Memory, MappingsShareBytesAndOutliveTheDescriptor) {
  Mapping writer;
  Mapping reader;
  int number = -1;
  {
    const Fd memory = make_shareable_memory("test", 8192);
    number = memory.get();
    EXPECT_EQ(fcntl(memory.duplicate().get(), F_GETFD), FD_CLOEXEC);
    writer = Mapping(memory, 8192);
    reader = Mapping(memory, 8192, Mapping::Access::read);
  }
  EXPECT_EQ(fcntl(number, F_GETFD), -1);
  EXPECT_EQ(reader.data()[8191], std::byte{0});
  writer.data()[8191] = std::byte{42};
  EXPECT_EQ(reader.data()[8191], std::byte{42});
}

TEST(Memory, RefusesToMapPastTheEnd) {
  EXPECT_THROW(Mapping(make_shareable_memory("test", 4096), 8192), Error);
  EXPECT_THROW(Mapping(Fd(), 4096), Error);
}

}  // namespace
}  // namespace weft::test
