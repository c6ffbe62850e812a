#include <weft.h>

#include "profiler-plugins/output.h"
#include "support/driver.h"
#include "support/process.h"
#include "support/results.h"

namespace weft::test {
namespace {

// The values of a metric's series that have those labels, in the file's order.
std::vector<double> samples(const std::string& text, const std::string& metric,
                            std::string_view labels = "") {
  std::vector<double> values;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(metric + "{") && line.find(labels) != line.npos)
      values.push_back(std::stod(line.substr(line.rfind(' '))));
  }
  return values;
}

TEST(Metrics, CountCallsBytesAndTimesByCollectiveAndSize) {
  using testing::ElementsAre;
  const Output output;
  run(output.for_job("metrics,trace"), [&](Rank& me) {
    for (const size_t count : {0, 65, 256, 257}) check(me, {.count = count});
    check(me, {.kind = Kind::all_gather, .count = 100});
    EXPECT_ERROR(Operation(me, {.count = 100U + me.rank}).issue(), ncclInvalidUsage, "count");
    me.meet();
    me.destroy();
    const std::string text = output.own_text(".prom");
    EXPECT_THAT(samples(text, "weft_calls_total", R"("AllReduce")"), ElementsAre(1, 3, 1));
    EXPECT_THAT(samples(text, "weft_call_bytes_total", R"("AllGather",size="1024")"), ElementsAre(800));
    constexpr std::string_view kSeries = R"(collective="AllReduce",size="1024")";
    EXPECT_THAT(samples(text, "weft_call_bytes_total", kSeries), ElementsAre(260 + 1024));
    EXPECT_THAT(samples(text, "weft_call_errors_total", kSeries), ElementsAre(1));
    EXPECT_THAT(samples(text, "weft_call_duration_seconds_count", kSeries), ElementsAre(2));
    EXPECT_THAT(samples(text, "weft_calls_in_flight"), ElementsAre(0));

    me.meet();
    const std::vector<json> calls = output.calls(me.rank, {"collective"});
    const std::array<double, 2> microseconds{calls.at(1).at("dur"), calls.at(2).at("dur")};
    EXPECT_NEAR(samples(text, "weft_call_duration_seconds_sum", kSeries).at(0) * 1e6,
                microseconds[0] + microseconds[1], 1e-3);
    const std::vector<double> buckets = samples(text, "weft_call_duration_seconds_bucket", kSeries);
    ASSERT_EQ(buckets.size(), 23U);
    EXPECT_EQ(buckets.back(), 2);
    for (size_t i = 0; i + 1 < buckets.size(); ++i) {
      const double bound = std::array{1, 2, 5}[i % 3] * std::pow(10, i / 3);
      EXPECT_EQ(buckets[i], (microseconds[0] <= bound) + (microseconds[1] <= bound)) << bound;
    }
  });
}

TEST(Metrics, ShowACallThatHangs) {
  const Output output;
  run(output.for_job("metrics", {.device = Device::host}), [&](Rank& me) {
    const Stream stream;
    if (me.rank == 1) me.meet();
    EXPECT_OK(weftBarrier(me.comm, stream.get()));
    if (me.rank == 1) return;
    EXPECT_TRUE(eventually(
        [&] { return samples(output.own_text(".prom"), "weft_calls_in_flight") == std::vector{1.0}; }));
    me.meet();
  });
}

TEST(Metrics, ForgetAllButTheLatestCommunicatorsThatHaveEnded) {
  const Output output;
  launch(output.for_job("metrics", {.ranks = 1, .device = Device::host}), [&](Rank& me) {
    for (int i = 0; i < 260; ++i) {
      connect_as(me, std::to_string(i).c_str());
      me.destroy();
    }
    const std::string text = output.own_text(".prom");
    EXPECT_EQ(samples(text, "weft_calls_in_flight").size(), 257U);
    EXPECT_EQ(samples(text, "weft_calls_in_flight", R"(comm="259")").size(), 1U);
  });
}

#ifdef PROMTOOL
TEST(Metrics, PassPromtool) {
  const Output output;
  launch(output.for_job("metrics"), [](Rank& me) {
    for (const char* name : {kOddName, "", "a\nb\r\t\xff"}) {
      connect_as(me, name);
      check_every_collective(me, {0, 1000});
      me.destroy();
    }
  });
  ASSERT_EQ(output.files(".prom").size(), 2U);
  for (const auto& file : output.files(".prom"))
    EXPECT_EQ(std::system(("'" PROMTOOL "' check metrics <'" + file.string() + "'").c_str()), 0);
}
#endif

}  // namespace
}  // namespace weft::test
