// Jobs that are stuck, stopped or cut in two: what they say by themselves, and what `weft status` says of
// them. Each test has its own network, where the command can find no other job.
#include <unistd.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "cli/machines.h"
#include "cli/shell.h"
#include "gpu/emulator/emulator.h"

namespace weft::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class Status : public ShellTest {
 protected:
  // `start NEAR ALL STEP...` starts ALL scripted ranks, of which the first NEAR are on this machine.
  void play(const std::string& script) const {
    const Outcome outcome = shell(on_two_machines("FAKES='" FAKES "'" + std::string(R"sh(
      export NCCL_COMM_ID=192.0.2.1:4000 WEFT_JOB_SECRET=secret
      start() {
        local near=$1 all=$2; shift 2
        for ((rank = 0; rank < all; ++rank)); do
          local machine=near enter=()
          ((rank < near)) || machine=far enter=(nsenter --target "$(cat holder)" --net)
          RANK=$rank WORLD_SIZE=$all NCCL_HOSTID=$machine "${enter[@]}" "$FAKES/scripted_rank" "$@" >>log 2>&1 &
          echo $! >>started
          disown
        done
      }
      until_stuck() { until weft status --json >json 2>/dev/null && grep -q "$1" json; do sleep 0.1; done; weft status >text; }
      touch started
      trap 'kill -KILL $(cat holder started) 2>/dev/null' EXIT
    )sh") + script));
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(outcome.output, "");
  }

  std::string read(const std::string& name) const {
    return (std::ostringstream() << std::ifstream(folder_ / name).rdbuf()).str();
  }
  json report() const { return json::parse(read("json")); }
};

class StatusOnEveryRoute : public Status, public testing::WithParamInterface<std::string> {};
INSTANTIATE_TEST_SUITE_P(, StatusOnEveryRoute, testing::Values("SharedMemory", "Sockets", "Gpus"),
                         [](const auto& route) { return route.param; });

TEST_P(StatusOnEveryRoute, OneWarningAndTheCommandNameTheLateRanks) {
  const std::string gpus =
      "export WEFT_DEVICE=hip WEFT_PLUGIN_PATH='" + emulator::file().parent_path().string() + "'\n";
  play((GetParam() == "Gpus" ? gpus : "") + "near=" + (GetParam() == "Sockets" ? "2" : "5") + R"sh(
    WEFT_WARN_AFTER=2 NCCL_ALGO=Ring start $near 5 init=data max=3 max=3 mark 024:sum=7
    await pid.{0..4}
    until grep -qs 'in call 2' log; do sleep 0.1; done
    until_stuck '"late"'
  )sh");
  EXPECT_THAT(
      read("log"),
      ContainsRegex("communicator 'data' has waited 2 s \\(WEFT_WARN_AFTER\\) in call 2, "
                    "AllReduce\\(count 7, ncclInt32, ncclSum\\). Not joined: rank 1 on [^ ]+, "
                    "rank 3 on [^ ]+ \\[last in call 1, AllReduce\\(count 3, ncclInt32, ncclMax\\)]"));
  EXPECT_EQ(read("log").find("in call 2"), read("log").rfind("in call 2"));
  EXPECT_THAT(read("text"), AllOf(StartsWith("Held up by ranks 1, 3 of 'data'"),
                                  HasSubstr("ranks 0, 2, 4 of 'data' have waited"),
                                  HasSubstr("pending: call 2, AllReduce(count 7, ncclInt32, ncclSum)"),
                                  HasSubstr("recent:  calls 0-1, AllReduce(count 3, ncclInt32, ncclMax)")));
  const json all = report();
  EXPECT_EQ(all["format_version"], 1);
  EXPECT_EQ(all["causes"].size(), 1);
  EXPECT_EQ(all["causes"][0]["ranks"], json({1, 3}));
  EXPECT_EQ(all["waits"][0]["call"]["count"], 7);
  EXPECT_EQ(all["communicators"][0]["groups"], json({{0, 2, 4}, {1, 3}}));
  EXPECT_EQ(all["communicators"][0]["ranks"][3]["pid"], std::stoi(read("pid.3")));
  EXPECT_EQ(all["communicators"][0]["ranks"][3]["recent"][1]["op"], "ncclMax");
}

// No communicator joins this machine to the rank at fault.
TEST_F(Status, FollowsWaitsAcrossCommunicatorsAndMachines) {
  play(R"sh(
    start 1 4 init=all split=a01 split=b12 split=c23 sum=1 destroy=0 mark \
      0:use=1 0:sum=4 1:use=2 1:recv=1 2:use=3 2:sum=6
    await pid.{0..3}
    until_stuck "rank 1 of 'c23'"
  )sh");
  EXPECT_THAT(read("text"),
              ContainsRegex(
                  "^Held up by rank 1 of 'c23' \\([^ ]+, pid " + std::to_string(std::stoi(read("pid.3"))) +
                  "\\): not waiting in any[^\n]*\n"
                  "  rank 0 of 'c23' has waited [^\n]*count 6[^\n]*\n"
                  "  rank 0 of 'b12' has waited [^\n]* Recv\\(count 5, ncclInt8\\) from rank 1[^\n]*\n"
                  "  rank 0 of 'a01' has waited [^\n]*; rank 1 is stuck as rank 0 of 'b12'\n\nCommunicator"));
}

TEST_F(Status, FindsACycleAndWhatWaitsBehindIt) {
  play(R"sh(
    start 2 3 init=all split=a01 split=b01 sum=1 mark 0:use=1 1:use=2 sum=4
    await pid.{0..2}
    until_stuck '"cycle"'
  )sh");
  EXPECT_THAT(read("text"), AllOf(StartsWith("Deadlock"), HasSubstr("\n  rank 0 of 'a01' has waited"),
                                  HasSubstr("\n  rank 1 of 'b01' has waited"),
                                  HasSubstr("behind them, rank 2 of 'all'"), Not(HasSubstr("Held up"))));
  EXPECT_EQ(report()["causes"].size(), 1);
  EXPECT_EQ(report()["causes"][0]["cycle_length"], 2);
}

TEST_F(Status, ShowsAMismatchFieldByFieldAndKeepsNamesAsText) {
  play(R"sh(
    start 2 4 init=$'a\n\e[2J"' sum=1 013:sum=8 2:max=9
    await error.{0..3}
    until_stuck '"mismatch": {'
  )sh");
  EXPECT_THAT(read("text"), StartsWith("The ranks of 'a  [2J\"' disagree on call 1\n"));
  EXPECT_THAT(read("text"), ContainsRegex("\n  count: +8 on ranks? [-013, ]+; 9 on rank 2\n"
                                          "  op: +ncclMax on rank 2; ncclSum on ranks? [-013, ]+\n"));
  const json communicator = report()["communicators"][0];
  EXPECT_EQ(communicator["name"], "'a\n\x1b[2J\"'");
  EXPECT_EQ(communicator["mismatch"]["fields"]["op"]["ncclMax"], json({2}));
  EXPECT_EQ(communicator["ranks"][2]["state"], "failed");
}

TEST_F(Status, ListsStoppedRanksInTimeAndThenADeadOne) {
  play(R"sh(
    WEFT_WARN_AFTER=1 start 2 4 init=data sum=1 mark await sum=2
    await pid.{0..3}
    kill -STOP $(cat pid.1 pid.2)
    touch enough
    timeout 5 weft status >silent
    until grep -qs 'no answer' log; do sleep 0.1; done
    kill -KILL $(cat pid.2)
    kill -CONT $(cat pid.1)
    await error.{0,1,3}
    far weft status --json $(cat pid.3) >json
  )sh");
  EXPECT_THAT(read("silent"), AllOf(ContainsRegex("Held up by rank 1 of 'data' [^\n]*: stopped by a signal"),
                                    ContainsRegex("Held up by rank 2 of 'data' [^\n]*: no answer"),
                                    ContainsRegex("ranks 0, 3 [^\n]*: waiting")));
  EXPECT_THAT(read("log"), ContainsRegex("Not joined: rank 1 on [^ ]+, rank 2 on [^ ]+ \\[no answer"));
  EXPECT_EQ(report()["causes"][0]["kind"], "failure");
  EXPECT_EQ(report()["causes"][0]["ranks"], json({2}));
  EXPECT_EQ(report()["communicators"][0]["ranks"][1]["state"], "failed");
}

TEST_F(Status, ShowsRanksInInitAndSaysWhenThereIsNoJob) {
  play(R"sh(
    weft status 2>none && echo found
    start 3 3 mark 01:init=data
    until_stuck 'known of rank 2:'
    weft status $$ 2>>none && echo found
    kill -KILL $(cat started)
    ended started
    until ! grep -q weft /proc/net/unix; do sleep 0.01; done
  )sh");
  EXPECT_THAT(read("none"), ContainsRegex("no process of yours has.*\n.*no process of yours with pid"));
  EXPECT_THAT(read("text"), ContainsRegex("ranks 0-1 [^\n]*: in init"));
}

TEST_F(Status, AskersThatStallOrDieDoNotDisturbTheJob) {
  play(R"sh(
    start 1 2 init=data mark repeat=9
    await pid.{0,1}
    python3 - <<'PYTHON'
import os, socket, subprocess
name = next(row.split("@")[1].strip() for row in open("/proc/net/unix") if "@weft-status-" in row)
held = []
for words in [b"", b"x", os.urandom(8), os.urandom(5000)] * 8:
    for stays in (True, False):
        asker = socket.socket(socket.AF_UNIX)
        asker.connect("\0" + name)
        try:
            asker.send(words)
        except BrokenPipeError:
            pass
        held.append(asker) if stays else asker.close()
subprocess.run("weft status --json >json", shell=True, check=True)
PYTHON
    [[ ! -e error.0 && ! -e error.1 && ! -s log ]]
  )sh");
  for (const json& rank : report()["communicators"][0]["ranks"].get<std::vector<json>>())
    EXPECT_THAT(rank["state"], testing::AnyOf("running", "waiting"));
  EXPECT_EQ(report()["communicators"][0]["ranks"].size(), 2);
}

TEST_F(Status, AnswersOnlyTheJobsUser) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can be two users";
  const Outcome outcome =
      shell("FAKES='" FAKES R"sh(' PATH=$PATH:/usr/sbin:/sbin unshare --net python3 - <<'PYTHON'
import os, socket, subprocess, time
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
job = subprocess.Popen([os.environ["FAKES"] + "/scripted_rank", "init=data", "mark"],
                       env=os.environ | {"RANK": "0", "WORLD_SIZE": "1"})
while not os.path.exists("pid.0"):
    time.sleep(0.01)
name = next(row.split("@")[1].strip() for row in open("/proc/net/unix") if "@weft-status-" in row)
for user in (65534, 0):
    os.seteuid(user)
    asker = socket.socket(socket.AF_UNIX)
    asker.connect("\0" + name)
    try:
        asker.send(os.urandom(8))
        print(user, asker.recv(1) != b"")
    except ConnectionError:
        print(user, False)
job.kill()
PYTHON
  )sh");
  EXPECT_EQ(outcome.output, "65534 False\n0 True\n");
}

using CutNetwork = Status;

// Rank 0 goes on making empty calls, so its reports of them are never acknowledged and no keep-alive is sent.
// Rank 1 is idle, and rank 2 waits in a call.
TEST_F(CutNetwork, IsNoticedInTheSetTimeOnBothSides) {
  play(R"sh(
    WEFT_NETWORK_TIMEOUT=2 start 1 3 init=data sum=1 mark 0:repeat=0 2:recv=0
    await pid.{0..2}
    far ip address flush dev cable
    SECONDS=0
    await error.{0..2}
    ((SECONDS < 10))
  )sh");
  const std::string cut = " on [^ ]+ has died or is cut off: .* 2 s \\(WEFT_NETWORK_TIMEOUT\\)";
  EXPECT_THAT(read("error.0"), ContainsRegex("^6 rank [12]" + cut));
  EXPECT_THAT(read("error.1"), ContainsRegex("^6 rank 0" + cut));
  EXPECT_THAT(read("error.2"), ContainsRegex("^6 rank 0" + cut));
}

TEST_F(CutNetwork, IsNotAStoppedRankWhoseSocketIsFull) {
  play(R"sh(
    far sh -c 'echo 4096 4096 4096 >/proc/sys/net/ipv4/tcp_rmem'
    WEFT_NETWORK_TIMEOUT=2 start 1 2 init=data sum=1 mark repeat=0 mark=done
    await pid.{0,1}
    kill -STOP $(cat pid.1)
    until ss -tno | grep -q persist; do sleep 0.1; done
    sleep 3.5
    kill -CONT $(cat pid.1)
    touch enough
    until [[ -s done.0 && -s done.1 || -s error.0 ]]; do sleep 0.01; done
    [[ ! -e error.0 && ! -e error.1 ]]
  )sh");
}

}  // namespace
}  // namespace weft::test
