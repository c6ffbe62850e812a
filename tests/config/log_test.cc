#include "base/log.h"

#include <unistd.h>

#include <array>
#include <cstring>
#include <nlohmann/json.hpp>

#include "config/settings.h"

namespace weft::test {
namespace {

// What is shown of a plugin's messages at levels 1 to 6: the label of each, and its level.
void expect_shown(const std::vector<Setting>& settings, const std::string& expected) {
  launch({.ranks = 1, .settings = settings}, [&](Rank&) {
    std::istringstream lines(printed_by([] {
                               for (int level = 1; level <= 6; ++level) {
                                 log::from_plugin(static_cast<ncclDebugLogLevel>(level), NCCL_INIT, "", 0,
                                                  "%d", level);
                               }
                             }).out);
    std::string shown;
    for (std::string line; std::getline(lines, line);) {
      const size_t label = line.find("NCCL ");
      shown += "[" + line.substr(label == std::string::npos ? 0 : label + 5) + "]";
    }
    EXPECT_EQ(shown, expected);
  });
}

TEST(Log, EachLevelIncludesThoseBeforeIt) {
  for (const char* silent : {"", "NONE", "loud"}) expect_shown({{"NCCL_DEBUG", silent}}, "");
  expect_shown({{"NCCL_DEBUG", "Version"}}, "[1]");
  expect_shown({{"NCCL_DEBUG", "warn"}}, "[1][WARN 2]");
  expect_shown({{"NCCL_DEBUG", "INFO"}}, "[1][WARN 2][INFO 3]");
  expect_shown({{"NCCL_DEBUG", "ABORT"}}, "[1][WARN 2][INFO 3][ABORT 4]");
  expect_shown({{"NCCL_DEBUG", "TRACE"}}, "[1][WARN 2][INFO 3][ABORT 4][TRACE 5][TRACE 6]");
  expect_shown({{"NCCL_DEBUG", "TRACE"}, {"WEFT_PLUGIN_LOG_LEVELS", "rccl"}},
               "[WARN 1][2][WARN 3][INFO 4][ABORT 5][TRACE 6]");
}

TEST(Log, SubsystemsFilterAllButWarnings) {
  for (const char* with_init : {"", "net, Init", "^NET", "all", "NET,UNHEARD_OF"}) {
    expect_shown({{"NCCL_DEBUG", "INFO"}, {"NCCL_DEBUG_SUBSYS", with_init}}, "[1][WARN 2][INFO 3]");
  }
  for (const char* without : {"NET,ENV", "^net,init", "^ALL"}) {
    expect_shown({{"NCCL_DEBUG", "INFO"}, {"NCCL_DEBUG_SUBSYS", without}}, "[1][WARN 2]");
  }
}

TEST(Log, HasNcclsLinesOnStandardOutputAndNoticesOnStandardError) {
  run_alone([] {
    set("NCCL_DEBUG", "INFO");
    const std::string lengthy(5000, 'x');
    const Printed printed = printed_by([&] {
      log::info(NCCL_ENV, "{}", "100%s {}");
      log::from_plugin(NCCL_LOG_WARN, NCCL_ALL, "net.c", 7, "%s", lengthy.c_str());
      log::warn("mind");
    });
    const std::string who = "[^ :]+:" + std::to_string(getpid()) + ":[0-9]+ \\[0\\] ";
    const std::string when = R"(\[[-0-9]{10} [:0-9]{8}\] )";
    EXPECT_THAT(printed.out,
                MatchesRegex(who + "NCCL INFO 100%s \\{\\}\n" + when + who + "net.c:7 NCCL WARN x+\n"));
    EXPECT_THAT(printed.err, MatchesRegex(when + who + "NCCL WARN mind\n"));
    EXPECT_EQ(log::take_plugin_warning(), lengthy);
  });
}

TEST(Log, ShowsNoticesUnlessSilencedAndTheVersionIfAsked) {
  for (const std::string level : {"", "NONE", "VERSION"}) {
    run_alone([&] {
      set("NCCL_DEBUG", level);
      set("WEFT_UNHEARD_OF", "1");
      const Printed printed = printed_by([] {
        make_a_communicator();
        make_a_communicator();
      });
      EXPECT_THAT(printed.out, MatchesRegex(level == "VERSION" ? "NCCL version 2.30.7\\+weft[.0-9]+\n" : ""));
      EXPECT_THAT(printed.err, MatchesRegex(level == "NONE" ? "" : "[^\n]*WEFT_UNHEARD_OF[^\n]*\n"));
    });
  }
}

TEST(Log, ShowsEachCallAndItsScheduleIfAsked) {
  launch({.settings = {{"NCCL_DEBUG", "INFO"}, {"NCCL_DEBUG_SUBSYS", "COLL,TUNING"}, {"NCCL_ALGO", "Ring"}}},
         [](Rank& me) {
           const Member member = me.connect();
           int value = 1;
           const Printed printed = printed_by(
               [&] { EXPECT_OK(ncclAllReduce(&value, &value, 1, ncclInt, ncclMax, member.comm, nullptr)); });
           EXPECT_THAT(printed.out, ContainsRegex("AllReduce: sendbuff 0x.* count 1 datatype 2 op 2 root 0"));
           EXPECT_THAT(printed.out, HasSubstr("AllReduce: 4 Bytes -> Algo Ring proto Simple"));
           EXPECT_OK(ncclCommDestroy(member.comm));
         });
}

TEST(LogFile, IsNamedByHostAndProcessAndEmptiedOnce) {
  const ScratchFolder folder;
  run_alone([&] {
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    const std::string name =
        std::string(host.data(), std::strcspn(host.data(), ".")) + "." + std::to_string(getpid()) + ".%h.%q%";
    folder.write(name, "stale");
    set("NCCL_DEBUG", "INFO");
    set("NCCL_DEBUG_FILE", folder.path() / "%h.%p.%%h.%q%");
    set("WEFT_UNHEARD_OF", "1");
    const Printed printed = printed_by([] {
      make_a_communicator();
      ncclResetDebugInit();
      make_a_communicator();
    });
    EXPECT_EQ(printed.out, "");
    EXPECT_THAT(contents(folder.path() / name),
                AllOf(Not(HasSubstr("stale")), HasSubstr("WARN WEFT_UNHEARD_OF"),
                      ContainsRegex("NCCL version.*rank 0 of 1.*rank 0 of 1")));
  });
}

TEST(LogFile, AppliesFromWarnUpAndGivesWayToStandardOutput) {
  const ScratchFolder folder;
  run_alone([&] {
    set("NCCL_DEBUG", "VERSION");
    set("NCCL_DEBUG_FILE", folder.path() / "log");
    EXPECT_THAT(printed_by([] { make_a_communicator(); }).out, HasSubstr("NCCL version"));
    EXPECT_TRUE(std::filesystem::is_empty(folder.path()));

    set("NCCL_DEBUG", "WARN");
    set("NCCL_DEBUG_FILE", folder.path() / "absent/log");
    const Printed printed = printed_by([] {
      ncclResetDebugInit();
      ncclGetVersion(nullptr);
    });
    EXPECT_THAT(printed.out, HasSubstr("NCCL WARN version is NULL"));
    EXPECT_THAT(printed.err, HasSubstr("absent/log: No such file"));
  });
}

TEST_F(WeftConfig, TheLogCanBeTurnedOnByAFileOrAPluginAndLeavesBenchsJsonValid) {
  save("f", "NCCL_DEBUG=info\n");
  for (const std::string source :
       {"NCCL_CONF_FILE=f", "FAKE_NCCL_DEBUG=info NCCL_ENV_PLUGIN=" FAKES "/libnccl-env-v1.so"}) {
    const Outcome outcome = shell(source + " weft bench all_reduce -e 8 -n 1 --ranks 2 --json results");
    EXPECT_THAT(outcome.output, AllOf(HasSubstr("rank 1 of 2"), HasSubstr("rank 1 links to")));
    EXPECT_TRUE(nlohmann::json::accept(contents(folder_ / "results")));
  }
}

}  // namespace
}  // namespace weft::test
