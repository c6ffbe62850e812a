// Where and when the profilers write, and what happens when they cannot.
#include <sys/resource.h>

#include "profiler-plugins/output.h"
#include "support/driver.h"
#include "support/process.h"
#include "support/results.h"

namespace weft::test {
namespace {

constexpr const char* kBoth = "trace,metrics";
constexpr std::string_view kAllReduceEvent = R"("name":"AllReduce")";

void make_calls(Rank& me, int calls) {
  me.comm = me.connect().comm;
  for (int i = 0; i < calls; ++i) EXPECT_OK(ncclAllReduce(&i, &i, 1, ncclInt32, ncclSum, me.comm, nullptr));
}

class Files : public testing::Test {
 protected:
  Job alone(const char* profilers = kBoth) const {
    return output_.for_job(profilers, {.ranks = 1, .device = Device::host});
  }

  Output output_;
};

TEST_F(Files, AreOneForEachProcessAndCurrentAfterEachDestroy) {
  run(output_.for_job(kBoth), [&](Rank& me) {
    for (size_t calls = 1; calls <= 2; ++calls) {
      const Member other = me.connect();
      check(other);
      EXPECT_OK(ncclCommDestroy(other.comm));
      EXPECT_EQ(occurrences(kAllReduceEvent, output_.own_text(".json")), calls);
      EXPECT_TRUE(json::accept(output_.own_text(".json")));
      EXPECT_THAT(output_.own_text(".prom"),
                  testing::ContainsRegex("weft_calls_total[^ ]* " + std::to_string(calls) + "\n"));
    }
  });
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(output_.folder()), {}), 4);
}

TEST_F(Files, GoOnAfterTheLastCommunicatorAndHoldNothingMeanwhile) {
  launch(alone(), [](Rank& me) {
    make_calls(me, 1);
    me.destroy();
    const Resources before = Resources::held();
    make_calls(me, 2);
    me.destroy();
    EXPECT_TRUE(eventually([&] { return Resources::held().within(before); }));
  });
  EXPECT_EQ(output_.files(".json").size(), 1U);
  EXPECT_THAT(column(output_.calls(0, {"collective"}), "handle"), testing::ElementsAre(1, 2, 2));
}

TEST_F(Files, BeginAnewIfTheyWereTakenAwayOrTheFolderChanges) {
  const Output other;
  launch(alone(), [&](Rank& me) {
    for (const int calls : {1, 2, 3}) {
      if (calls == 2) std::filesystem::remove_all(output_.folder());
      if (calls == 3) setenv("WEFT_OUTPUT_DIR", other.folder().c_str(), 1);
      make_calls(me, calls);
      me.destroy();
    }
    EXPECT_THAT(other.own_text(".prom"), testing::ContainsRegex("weft_calls_total[^ ]* 3\n"));
  });
  EXPECT_EQ(output_.calls(0, {"collective"}).size(), 2U);
  EXPECT_EQ(other.calls(0, {"collective"}).size(), 3U);
}

TEST_F(Files, OfAnotherJobWithTheSameProcessNumberStay) {
  launch(alone(), [&](Rank& me) {
    std::array<char, HOST_NAME_MAX + 1> host{};
    gethostname(host.data(), host.size() - 1);
    const std::string tail = "-" + std::string(host.data()) + "-" + std::to_string(getpid());
    std::ofstream(output_.folder() / ("trace" + tail + ".json")) << "earlier";
    std::ofstream(output_.folder() / ("metrics" + tail + ".prom")) << "earlier";
    make_calls(me, 1);
    me.destroy();
    for (const char* extension : {".json", ".prom"}) EXPECT_EQ(output_.own_text(extension), "earlier");
    EXPECT_TRUE(json::accept(text_of(output_.folder() / ("trace" + tail + "-2.json"))));
    EXPECT_THAT(text_of(output_.folder() / ("metrics" + tail + "-2.prom")), testing::HasSubstr("AllReduce"));
  });
}

TEST_F(Files, HoldANameAsTextAndNeverInTheirPath) {
  launch(alone(), [&](Rank& me) {
    for (const char* name : {kOddName, "../a\nb\t\xff"}) {
      connect_as(me, name);
      check(me);
      me.destroy();
    }
    EXPECT_THAT(output_.own_text(".prom"),
                testing::AllOf(testing::HasSubstr(R"(comm="tp \"0\"\\é</script>")"),
                               testing::HasSubstr("comm=\"../a\\nb\t\uFFFD\"")));
  });
  EXPECT_THAT(column(output_.calls(0, {"collective"}), "comm"),
              testing::ElementsAre(kOddName, "../a\nb\t\uFFFD"));
}

TEST_F(Files, AreWrittenWhileAJobRunsAndOutlastAKill) {
  Job job = alone();
  job.killed = {0};
  launch(job, [&](Rank& me) {
    make_calls(me, 5);
    EXPECT_TRUE(eventually([&] {
      const std::string trace = output_.own_text(".json");
      return occurrences(kAllReduceEvent, trace) == 5 && json::accept(trace) &&
             occurrences("AllReduce", output_.own_text(".prom")) > 0;
    }));
    me.die();
  });
  EXPECT_EQ(output_.calls(0, {"collective"}).size(), 5U);
}

TEST_F(Files, AreCompletedAtAnExitWithoutDestroy) {
  launch(alone(), [](Rank& me) { make_calls(me, 5); });
  EXPECT_EQ(output_.calls(0, {"collective"}).size(), 5U);
  EXPECT_THAT(text_of(output_.files(".prom").at(0)), testing::ContainsRegex("weft_calls_total[^ ]* 5\n"));
}

TEST_F(Files, ThatCannotBeMadeCostOneWarningEach) {
  std::ofstream(output_.folder() / "file") << "no folder";
  for (const std::string& folder : {(output_.folder() / "file/below").string(), std::string("/proc")}) {
    Job job = alone();
    job.settings.push_back({"WEFT_OUTPUT_DIR", folder.c_str()});
    launch(job, [&](Rank& me) {
      const std::string warnings = warnings_of([&] {
        for (int i = 0; i < 2; ++i) {
          make_calls(me, 3);
          me.destroy();
        }
      });
      EXPECT_EQ(occurrences("WARN", warnings), 2U) << warnings;
      EXPECT_EQ(occurrences(folder, warnings), 2U) << warnings;
    });
  }
}

TEST_F(Files, ThatCannotGrowWarnOnceStayValidAndCountWhatTheyLack) {
  constexpr size_t kCalls = 200;
  launch(alone(), [&](Rank& me) {
    make_calls(me, 2);
    me.destroy();
    const std::string warnings = warnings_of([&] {
      me.comm = me.connect().comm;
      const rlimit limit{output_.own_text(".json").size() + 2000, RLIM_INFINITY};
      ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
      for (size_t i = 2; i < kCalls; ++i) check(me, {.count = i});
      me.destroy();
    });
    EXPECT_EQ(occurrences("WARN", warnings), 2U) << warnings;
    EXPECT_EQ(occurrences("File too large", warnings), 2U) << warnings;
    EXPECT_THAT(output_.own_text(".prom"), testing::ContainsRegex("weft_calls_total[^ ]* 2\n"));
  });
  const size_t dropped = output_.events("loss").back().at("args").at("calls");
  EXPECT_GT(dropped, 0U);
  EXPECT_EQ(output_.calls(0, {"collective", "life-cycle"}).size() + dropped, kCalls + 4);
  EXPECT_THAT(output_.files(".tmp"), testing::IsEmpty());
}

}  // namespace
}  // namespace weft::test
