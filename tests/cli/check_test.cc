#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "cli/machines.h"
#include "cli/shell.h"

namespace weft::test {
namespace {

using nlohmann::json;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::Not;

constexpr int kFailsInWeft = 1;
constexpr int kUsageError = 2;
constexpr int kOnlyBreaksContract = 3;

// The reasons of a table's rules that have a given result.
std::map<std::string, std::string> rules_with(const char* result, const json& table) {
  std::map<std::string, std::string> rules;
  for (const json& rule : table.at("rules")) {
    if (rule.at("result") == result) rules[rule.at("name")] = rule["reason"].is_null() ? "" : rule["reason"];
  }
  return rules;
}

class Check : public ShellTest {
 protected:
  Check() {
    setenv("FAULTY_NET", FAKES "/libfaulty_net.so", 1);
    setenv("FAULTY_TUNER", FAKES "/libfaulty_tuner.so", 1);
    setenv("FAULTY_PROFILER", FAKES "/libfaulty_profiler.so", 1);
    setenv("FAULTY_ENV", FAKES "/libfaulty_env.so", 1);
    setenv("PLUGINS", PLUGINS, 1);
  }

  // Runs a command that ends in weft check's arguments, and gives the tables of its report.
  json tables(const std::string& command, int status) const {
    const Outcome outcome = shell(command + " --json >report");
    const json report = json::parse(std::ifstream(folder_ / "report"));
    EXPECT_EQ(outcome.status, status) << outcome.output << report.dump(1);
    return report.at("tables");
  }
};

TEST_F(Check, TheSocketPluginPassesInEveryVersion) {
  const json all = tables(R"(weft check "$PLUGINS/libnccl-net-socket.so")", 0);
  ASSERT_EQ(all.size(), 7);
  int version = 12;
  for (const json& table : all) {
    EXPECT_EQ(table["symbol"], "ncclNetPlugin_v" + std::to_string(version));
    EXPECT_EQ(table["name"], "Socket");
    EXPECT_EQ(table["works_in_weft"], true);
    EXPECT_EQ(table["meets_nccl_contract"], true);
    EXPECT_GT(table["figures"]["latency_us"], 0);
    EXPECT_GT(table["figures"]["bandwidth_gb_per_s"], 0);
    const auto passed = rules_with("passed", table);
    EXPECT_EQ(passed.contains("job"), version == 12);
    EXPECT_THAT(passed.at("depth"), HasSubstr(version == 6 ? "; 8 receives" : "; 32 receives"));
    EXPECT_THAT(passed.at("peer-death"), HasSubstr("receives fail"));
    --version;
  }
}

TEST_F(Check, TheOtherBundledPluginsPass) {
  int checked = 0;
  for (const auto& library : std::filesystem::directory_iterator(PLUGINS)) {
    const std::string name = library.path().filename();
    if (!name.starts_with("libnccl-") || name.starts_with("libnccl-net-")) continue;
    setenv("LIBRARY", library.path().c_str(), 1);
    for (const json& table : tables(R"(WEFT_CONF_DIR=. weft check "$LIBRARY")", 0)) {
      EXPECT_EQ(table["works_in_weft"], true);
      EXPECT_EQ(table["meets_nccl_contract"], true);
      ++checked;
    }
  }
  EXPECT_GE(checked, 4);
}

TEST_F(Check, SaysWhatItCouldNotTry) {
  const json all = tables(R"(weft check "$FAULTY_NET")", 0);
  ASSERT_EQ(all.size(), 2);
  EXPECT_THAT(rules_with("not tried", all[0]),
              ElementsAre(testing::Pair("gpu-memory", "the device takes only host memory")));
  EXPECT_THAT(rules_with("passed", all[0])["depth"], HasSubstr("32 receives and 64 sends"));
  EXPECT_EQ(all[1]["not_tried"], "Weft loads v6 to v12");
  EXPECT_EQ(all[1]["works_in_weft"], nullptr);
}

TEST_F(Check, AProfilerThatWantsNoEventsIsNotCreditedWithThem) {
  const json table = tables(R"(FAULT=is-idle weft check "$FAULTY_PROFILER")", 0)[0];
  EXPECT_EQ(rules_with("not tried", table)["abort"], "it asks for no events");
  EXPECT_THAT(rules_with("passed", table), ElementsAre(Key("init"), Key("job"), Key("leaks")));
}

struct Fault {
  const char* kind;
  const char* name;
  const char* rule;
  int status;
  const char* reason;
};

class CheckCatches : public Check, public testing::WithParamInterface<Fault> {};

TEST_P(CheckCatches, APluginThat) {
  const auto& [kind, name, rule, status, reason] = GetParam();
  const std::string timeout = std::string_view(name) == "blocks-in-accept" ? " --timeout 4" : "";
  const json table =
      tables(std::string("FAULT=") + name + " weft check \"$FAULTY_" + kind + "\" --rule " + rule + timeout,
             status)[0];
  EXPECT_THAT(rules_with("failed", table), ElementsAre(testing::Pair(rule, ContainsRegex(reason))));
  EXPECT_EQ(table["works_in_weft"] == false, status == kFailsInWeft);
}

const Fault kFaults[] {
  {"NET", "corrupts", "transfer", kFailsInWeft, "byte 999999 of a message of 1000003 arrived as"},
      {"NET", "overruns", "transfer", kFailsInWeft, "a receive of 8 bytes wrote outside its buffer"},
      {"NET", "overruns-handle", "connect", kFailsInWeft, "listen wrote past the 128 bytes"},
      {"NET", "reorders", "order", kFailsInWeft, "message 21 arrived in the place of message 20"},
      {"NET", "crashes", "transfer", kFailsInWeft, "killed by SIGSEGV .* while calling isend"},
      {"NET", "exits", "init", kFailsInWeft, "exited with status 0 while calling init"},
      {"NET", "crashes-at-exit", "job", kFailsInWeft, "SIGSEGV .* while running exit handlers"},
      {"NET", "raises-sigpipe", "peer-death", kOnlyBreaksContract, "killed by SIGPIPE"},
      {"NET", "fails-to-deregister", "connect", kFailsInWeft,
       "deregMr failed with code 3: the region is busy"},
      {"NET", "leaks-descriptors", "leaks", kOnlyBreaksContract, "descriptors: 1"},
      {"NET", "leaks-threads", "leaks", kOnlyBreaksContract, "threads: 1"},
      {"NET", "leaks-memory", "leaks", kOnlyBreaksContract, "bytes of heap"},
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // Their own mappings grow.
      {"NET", "leaks-mappings", "leaks", kOnlyBreaksContract, "bytes of mappings"},
#endif
      {"NET", "lacks-host-memory", "properties", kOnlyBreaksContract, "lacks NCCL_PTR_HOST"},
      {"NET", "blocks-in-accept", "early-accept", kOnlyBreaksContract, "accept waits for the peer"},
      {"NET", "drops-empty", "zero-bytes", kOnlyBreaksContract, "a message is too long"},
      {"NET", "truncates", "small-receive", kOnlyBreaksContract, "500 bytes succeeded for a send of 1000"},
      {"NET", "gives-posted-sizes", "sizes", kOnlyBreaksContract,
       "gave 300000 as the size of a message of 8 "},
      {"NET", "ignores-tags", "groups", kOnlyBreaksContract, "message 1 arrived in the place of message 0"},
      {"NET", "is-shallow", "depth", kOnlyBreaksContract, "irecv failed with code 3: no request is free"},
      {"TUNER", "refuses-large-jobs", "init", kFailsInWeft, "init failed with code 5"},
      {"TUNER", "crashes", "answers", kFailsInWeft, "SIGSEGV .* while calling getCollInfo"},
      {"TUNER", "overruns", "answers", kFailsInWeft, "wrote outside the table"},
      {"TUNER", "forbids-all", "answers", kFailsInWeft, "no algorithm for Reduce of 1 bytes among 2 ranks"},
      {"TUNER", "disagrees", "agreement", kFailsInWeft, "for Broadcast of 1024 bytes .* one process chose"},
      {"TUNER", "spoils-a-constant", "constants", kOnlyBreaksContract, "a bandwidth to -inf"},
      {"TUNER", "revives", "cells", kOnlyBreaksContract, "revives algorithm 4 with protocol 2"},
      {"TUNER", "is-greedy", "limits", kOnlyBreaksContract, "65 channels"},
      {"TUNER", "empties-chunks", "limits", kOnlyBreaksContract, "chunks of 0 bytes"},
      {"TUNER", "leaks", "leaks", kOnlyBreaksContract, "bytes of heap"},
      {"PROFILER", "needs-a-name", "init", kFailsInWeft, "SIGSEGV .* while calling init"},
      {"PROFILER", "fails-to-finalize", "init", kFailsInWeft, "finalize failed with code 2"},
      {"PROFILER", "crashes", "collectives", kFailsInWeft, "SIGSEGV .* while reporting a call's work"},
      {"PROFILER", "refuses-sends", "sends", kFailsInWeft, "startEvent failed with code 4"},
      {"PROFILER", "needs-completion", "abort", kFailsInWeft, "stopEvent failed with code 3"},
      {"PROFILER", "needs-one-thread", "concurrency", kFailsInWeft, "startEvent failed with code 5"},
      {"PROFILER", "leaks", "leaks", kOnlyBreaksContract, "bytes of heap"},
      {"PROFILER", "has-one-context", "contexts", kFailsInWeft, "startEvent failed with code 5"},
      {"ENV", "refuses", "init", kFailsInWeft, "init failed with code 2"},
      {"ENV", "gives-empty-for-unset", "unset", kFailsInWeft, "getEnv gave a text"},
      {"ENV", "wavers", "values", kFailsInWeft, "changed from one call to the next"},
      {"ENV", "fails-to-finalize", "finalize", kFailsInWeft, "finalize failed with code 2"},
      {"ENV", "shares-a-buffer", "lifetime", kOnlyBreaksContract, "changed when other names were asked for"},
      {"ENV", "leaks", "leaks", kOnlyBreaksContract, "bytes of heap"},
};

INSTANTIATE_TEST_SUITE_P(, CheckCatches, testing::ValuesIn(kFaults), [](const auto& test) {
  std::string name = std::string(test.param.kind) + "_" + test.param.name;
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
});

TEST_F(Check, WhatTheAllocatorKeepsIsNoLeak) {
  const json table = tables(R"(FAULT=frees-new-sizes weft check "$FAULTY_TUNER" --rule leaks)", 0)[0];
  EXPECT_THAT(rules_with("passed", table), testing::Contains(Key("leaks")));
}

TEST_F(Check, AHangCostsOneDeadlineAndNamesTheCall) {
  const json table =
      tables(R"(FAULT=hangs weft check "$FAULTY_NET" --timeout 2 --rule depth)", kFailsInWeft)[0];
  EXPECT_THAT(rules_with("failed", table),
              ElementsAre(testing::Pair("transfer", "timed out after 2 s while calling test on a send")));
  EXPECT_EQ(rules_with("not tried", table)["depth"], "it needs transfer to pass");
}

TEST_F(Check, RulesGoOnAfterAFailure) {
  const Outcome outcome = shell(R"(FAULT=is-shallow weft check "$FAULTY_NET" --rule depth --rule contexts)");
  EXPECT_EQ(outcome.status, kOnlyBreaksContract);
  EXPECT_THAT(outcome.output,
              ContainsRegex("FAILED +depth [^\n]*\n +for NCCL's contract: [^\n]*no request is free\n"
                            " +not tried +concurrency +not asked for\n +passed +contexts"));
  EXPECT_THAT(outcome.output, ContainsRegex("\nncclNetPlugin_v12 +Files.* unknown +no\n"));
}

TEST_F(Check, LeavesNoProcessBehindWhenInterrupted) {
  const Outcome outcome = shell(R"sh(
    FAULT=hangs-with-a-daemon weft check "$FAULTY_NET" &
    await pids
    until [[ $(wc -l <pids) == 4 ]]; do sleep 0.01; done
    kill $!
    wait $!
    echo status $?
    for pid in $(cat pids); do [[ -e /proc/$pid ]] && echo "$pid lives"; done)sh");
  EXPECT_THAT(outcome.output, HasSubstr("status 143"));
  EXPECT_THAT(outcome.output, Not(HasSubstr("lives")));
}

TEST_F(Check, APluginsTextStaysText) {
  EXPECT_EQ(tables(R"(weft check "$FAULTY_NET" --rule init)", 0)[0]["name"], "Files \"\uFFFD\"\n");
  const json table = tables(R"(FAULT=babbles weft check "$FAULTY_NET")", kFailsInWeft)[0];
  EXPECT_THAT(rules_with("failed", table)["init"], HasSubstr("\"quoted\"\n\033[2J\uFFFD\uFFFD"));
  EXPECT_EQ(table["meets_nccl_contract"], nullptr);
  const std::string text = shell(R"(FAULT=babbles weft check "$FAULTY_NET" 2>/dev/null)").output;
  EXPECT_THAT(text, HasSubstr("\"quoted\"  [2J"));
  EXPECT_THAT(text, Not(HasSubstr("noise")));
}

TEST_F(Check, APluginSeesTheSettingsFilesAndNoSettingTakesItOutOfTheJob) {
  const json table = tables(R"(printf 'FAULT=crashes-at-exit\nNCCL_NET=Socket\n' >conf
                               NCCL_CONF_FILE=conf weft check "$FAULTY_NET" --rule job)",
                            kFailsInWeft)[0];
  EXPECT_THAT(rules_with("failed", table), ElementsAre(Key("job")));
  const json other = tables(R"(echo NCCL_SOCKET_IFNAME=nowhere >conf; unset NCCL_SOCKET_IFNAME
                               NCCL_CONF_FILE=conf weft check "$PLUGINS/libnccl-net-socket.so" --rule init)",
                            kFailsInWeft)[0];
  EXPECT_THAT(rules_with("failed", other)["init"], HasSubstr("nowhere"));
  EXPECT_EQ(other["name"], "Socket");
}

TEST_F(Check, TakesAFileInTheWorkingFolderWhateverItsName) {
  const json table = tables(R"(cp "$FAULTY_NET" 'a, é.so' && weft check 'a, é.so' --rule job)", 0)[0];
  EXPECT_THAT(rules_with("not tried", table)["job"], HasSubstr("a path with a comma"));
}

TEST_F(Check, RefusesWhatItCannotCheck) {
  const std::map<std::string, std::string> cases{
      {"weft check missing.so", "cannot check 'missing.so': No such file or directory"},
      {"weft check .", "it is not a file"},
      {"seq 100 >text.so; weft check text.so", "invalid ELF header"},
      {R"(weft check "$PLUGINS/../libweft.so")", "exports no table, and Weft loads ncclNetPlugin_v6 to v12"},
      {R"(FAULT=crashes-on-load weft check "$FAULTY_NET")", "(Segmentation fault) while loading the library"},
      {R"(weft check "$FAULTY_NET" --table ncclNetPlugin_v9)",
       "it exports ncclNetPlugin_v5, ncclNetPlugin_v12"},
      {R"(weft check "$FAULTY_NET" --table ncclNetPlugin_v5)", "has nothing to check"},
      {R"(weft check "$FAULTY_NET" --rule odrer)", "there is no rule 'odrer'"},
      {R"(weft check "$FAULTY_NET" --timeout 0)", "--timeout"},
      {R"(weft check "$FAULTY_NET" --connect 127.0.0.1)", "expected ipv4:port"},
      {"weft check", "LIBRARY is required"},
  };
  for (const auto& [command, error] : cases) {
    const Outcome outcome = shell(command);
    EXPECT_EQ(outcome.status, kUsageError) << command;
    EXPECT_THAT(outcome.lines(), ElementsAre(HasSubstr(error))) << command;
  }
}

TEST_F(Check, SpansTwoMachines) {
  const Outcome outcome = shell(on_two_machines(R"sh(
    library=$PLUGINS/libnccl-net-socket.so
    far weft check "$library" --listen 192.0.2.2:4000 &
    weft check "$library" --connect 192.0.2.2:4000 --table ncclNetPlugin_v12
    echo connector $?
    wait $!
    echo listener $?
    echo "sent $(awk '/cable/ { print int($10 / 1e6) }' /proc/net/dev) MB")sh"));
  EXPECT_THAT(outcome.output, ContainsRegex("passed +speed +Latency"));
  EXPECT_THAT(outcome.output, ContainsRegex("ncclNetPlugin_v12 +Socket +yes +yes"));
  EXPECT_THAT(outcome.output, ContainsRegex("connector 0.*listener 0.*sent [0-9]{2,} MB"));
}

TEST_F(Check, ReportsTheOtherMachinesCrashAndIgnoresStrangers) {
  const Outcome outcome = shell(R"sh(
    FAULT=crashes weft check "$FAULTY_NET" --listen 127.0.0.1:0 2>log &
    await log
    port=$(grep -oP '127.0.0.1:\K\d+' log)
    echo 'GET / HTTP/1.0 and more' >/dev/tcp/127.0.0.1/$port
    weft check "$FAULTY_NET" --connect 127.0.0.1:$port --rule transfer
    wait $!
    echo listener $?)sh");
  EXPECT_THAT(outcome.output, ContainsRegex("FAILED +transfer.*SIGSEGV.*listener 1"));
}

TEST_F(Check, EndsWhenTheOtherMachineIsAbsentOrGoes) {
  const Outcome outcome = shell(on_two_machines(R"sh(
    weft check "$FAULTY_NET" --connect 192.0.2.2:4000 --timeout 1
    echo status $?
    FAULT=hangs-with-a-daemon far weft check "$FAULTY_NET" --listen 192.0.2.2:4000 &
    listener=$!
    weft check "$FAULTY_NET" --connect 192.0.2.2:4000 &
    await pids
    kill -KILL $!
    wait $listener
    echo listener $?
    ended pids)sh"));
  EXPECT_THAT(outcome.output, HasSubstr("no weft check --listen answers at 192.0.2.2:4000\nstatus 1"));
  EXPECT_THAT(outcome.output, ContainsRegex("lost the connection to the other machine.*listener 1"));
  EXPECT_EQ(outcome.status, 0);
}

}  // namespace
}  // namespace weft::test
