#include "cli/shell.h"
#include "gpu/emulator/emulator.h"

namespace weft::test {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::UnorderedElementsAre;

using Launch = ShellTest;

TEST_F(Launch, TellsEachRankItsPlace) {
  const Outcome run = shell("weft run -n 3 sh -c 'echo $RANK $LOCAL_RANK $WORLD_SIZE $LOCAL_WORLD_SIZE'");
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.lines(), UnorderedElementsAre("0 0 3 3", "1 1 3 3", "2 2 3 3"));
}

TEST_F(Launch, GivesEachJobOneRendezvousAndANewSecret) {
  const Outcome run = shell(R"(
    for job in 1 2; do
      weft run -n 2 sh -c 'echo $WEFT_JOB_SECRET $MASTER_ADDR $MASTER_PORT $NCCL_COMM_ID' | uniq
    done)");
  const auto jobs = run.lines();
  const auto shape = MatchesRegex("[0-9a-f]{64} 127.0.0.1 [0-9]+ 127.0.0.1:[0-9]+");
  ASSERT_THAT(jobs, ElementsAre(shape, shape));
  EXPECT_NE(jobs[0].substr(0, 64), jobs[1].substr(0, 64));
}

TEST_F(Launch, LeavesTheProgramsArgumentsAlone) {
  for (const std::string options : {"-n 1", "--ranks=1 --bind --", "-n1"}) {
    EXPECT_EQ(shell("weft run " + options + " printf '<%s>' -n 5 --help -- '' 'a b' '[c,d]' info").output,
              "<-n><5><--help><--><><a b><[c,d]><info>");
  }
}

TEST_F(Launch, GivesStandardInputToRankZeroOnly) {
  EXPECT_THAT(shell("echo hello | weft run -n 3 sh -c 'echo $RANK:$(cat)'").lines(),
              UnorderedElementsAre("0:hello", "1:", "2:"));
}

TEST_F(Launch, BindsWithinTheAllowedProcessors) {
  const Outcome run = shell(R"sh(
    last=$(grep Cpus_allowed_list /proc/self/status | grep -o '[0-9]*$')
    taskset -c $last weft run -n 3 --bind grep -c "Cpus_allowed_list:.$last$" /proc/self/status)sh");
  EXPECT_THAT(run.lines(), ElementsAre("1", "1", "1"));
}

TEST_F(Launch, BindsRanksToCoresOfTheirOwn) {
  const Outcome run = shell(R"sh(
    cores=$(weft run -n $(nproc) --bind grep Cpus_allowed_list /proc/self/status | sort -u | wc -l)
    echo $cores
    for range in $(grep Cpus_allowed_list /proc/self/status | cut -f2 | tr , ' '); do
      seq -f /sys/devices/system/cpu/cpu%g/topology/thread_siblings ${range%-*} ${range#*-}
    done | xargs cat | sort -u | wc -l)sh");
  ASSERT_EQ(run.lines().size(), 2) << run.output;
  EXPECT_EQ(run.lines()[0], run.lines()[1]);
}

TEST_F(Launch, NamesTheRankThatFailedAndHow) {
  const Outcome exited = shell("weft run -n 3 sh -c '[ $RANK = 1 ] && exit 7; exec sleep 300'");
  EXPECT_EQ(exited.status, 7);
  EXPECT_THAT(exited.lines(), ElementsAre(ContainsRegex("rank 1 .*exited with status 7")));

  const Outcome killed = shell("weft run -n 3 sh -c '[ $RANK = 2 ] && kill -KILL $$; exec sleep 300'");
  EXPECT_EQ(killed.status, 137);
  EXPECT_THAT(killed.lines(), ElementsAre(ContainsRegex("rank 2 .*killed by SIGKILL")));
}

TEST_F(Launch, KeepsGoingOnRequestAndSucceedsIfAnyRankDoes) {
  const auto run_to = [&](const std::string& last_words) {
    return shell(R"sh(rm -f first; weft run -n 2 --keep-going bash -c '
      [[ $RANK = 0 ]] && { sleep 300 & echo $$ $! >first; kill -KILL $$; }
      await first; read -r dead orphan <first
      while [[ -e /proc/$dead ]]; do sleep 0.01; done
      sleep 0.2; echo went on; )sh" +
                 last_words + R"sh('
      echo status $?; read -r dead orphan <first; [[ -e /proc/$orphan ]] && echo $orphan survived)sh")
        .lines();
  };
  const auto named = ContainsRegex("rank 0 .*killed by SIGKILL.*; the other ranks go on");
  EXPECT_THAT(run_to("exit 0"), ElementsAre(named, "went on", "status 0"));
  EXPECT_THAT(run_to("exit 5"),
              ElementsAre(named, "went on", ContainsRegex("rank 1 .*status 5$"), "status 137"));
  EXPECT_THAT(run_to("kill -TERM $PPID; exec sleep 300"),
              ElementsAre(named, "went on", HasSubstr("SIGTERM"), "status 143"));
  EXPECT_EQ(shell("weft run -n 2 --keep-going ./absent").status, 127);
}

TEST_F(Launch, EndsStubbornRanksAndEscapedDescendants) {
  const Outcome run = shell(R"sh(
    weft run -n 3 bash -c '
      case $RANK in
        0) (setsid sleep 300 & echo $! >orphan); await stubborn polite; exit 3 ;;
        1) trap "" TERM; sleep 300 & echo $$ $! >stubborn; wait ;;
        2) trap "echo cleaned up; exit" TERM; sleep 300 & echo $! >polite; wait ;;
      esac'
    echo status $?
    for pid in $(cat orphan stubborn polite); do [[ -e /proc/$pid ]] && echo $pid survived; done)sh");
  EXPECT_THAT(run.lines(), ElementsAre(HasSubstr("rank 0"), "cleaned up", "status 3"));
}

TEST_F(Launch, SparesChildrenThatItInherited) {
  const Outcome run = shell(R"sh(
    bash -c '(await finished; echo alive) & exec weft run -n 1 false'
    echo yes >finished)sh");
  EXPECT_THAT(run.lines(), ElementsAre(HasSubstr("rank 0"), "alive"));
}

TEST_F(Launch, PassesSignalsOn) {
  const Outcome run = shell(R"sh(
    weft run -n 2 bash -c '
      trap "echo yes >usr$RANK" USR1
      trap "echo rank $RANK stops; exit 0" TERM
      echo yes >up$RANK
      while :; do sleep 0.01; done' &
    await up0 up1; kill -USR1 $!
    await usr0 usr1; kill -TERM $!
    wait $!)sh");
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.lines(), UnorderedElementsAre("rank 0 stops", "rank 1 stops"));
}

TEST_F(Launch, TakesItsRanksAlongWhenKilled) {
  const Outcome run = shell(R"sh(
    weft run -n 2 sh -c 'echo $$ >pid$RANK; exec sleep 300' &
    await pid0 pid1; kill -KILL $!
    ended pid0 pid1; echo gone)sh");
  EXPECT_THAT(run.output, EndsWith("gone\n"));
}

TEST_F(Launch, SharesTheTerminalWithItsRanks) {
  const Outcome run = shell(R"sh(
    cat >rank <<'END'
      trap 'echo interrupted >>signals$RANK' INT
      if [[ $RANK = 0 ]]; then read -r line; echo "$line" >typed; fi
      echo yes >up$RANK
      until [[ -s finish ]]; do sleep 0.01; done
END
    { echo hello; await up0 up1; printf '\3'; await signals0 signals1; sleep 0.1; echo yes >finish; } |
      script -qec 'exec weft run -n 2 bash rank' /dev/null >/dev/null
    echo status $?; cat typed signals0 signals1)sh");
  EXPECT_THAT(run.lines(), ElementsAre("status 0", "hello", "interrupted", "interrupted"));
}

TEST_F(Launch, SaysOnceWhyAProgramCannotRun) {
  const Outcome missing = shell("weft run -n 4 ./absent");
  EXPECT_EQ(missing.status, 127);
  EXPECT_EQ(missing.output, "weft: cannot run './absent': No such file or directory\n");

  const Outcome plain = shell("touch plain; weft run -n 4 ./plain");
  EXPECT_EQ(plain.status, 126);
  EXPECT_EQ(plain.output, "weft: cannot run './plain': Permission denied\n");
}

TEST_F(Launch, RejectsBadUsage) {
  for (const auto& [arguments, cause] : {std::pair{"run true", "--ranks"},
                                         {"run -n 0 true", "--ranks"},
                                         {"run -n two true", "two"},
                                         {"run -n 2", "PROGRAM"},
                                         {"run -n 2 --bond true", "--bond"},
                                         {"walk", "walk"}}) {
    const Outcome run = shell(std::string("weft ") + arguments);
    EXPECT_EQ(run.status, 2) << arguments;
    EXPECT_THAT(run.lines(), ElementsAre(HasSubstr(cause)));
  }
}

using Info = ShellTest;

TEST_F(Info, ListsGpusOrSaysWhyThereAreNone) {
  const std::string info = " WEFT_PLUGIN_PATH='" + emulator::file().parent_path().string() + "' weft info";
  EXPECT_THAT(shell("EMULATED_GPUS=2" + info).output,
              ContainsRegex(
                  "through hip:\n[^\n]*libweft-gpu-hip.so\n +0: Emulated[^\n]*\n +1: Emulated[^\n]*\nGPUs"));
  EXPECT_THAT(shell("EMULATED_GPUS=0" + info).output, ContainsRegex("through hip:\n +none: [^\n]*no device"));
}

TEST_F(Info, ShowsTheMachineAndEachPlugin) {
  const Outcome info = shell("NCCL_NET_PLUGIN=$PWD/absent.so weft info");
  EXPECT_EQ(info.status, 0);
  for (const char* fact :
       {"Processor target: [A-Z]", "Usable cores: +[1-9]", "Devices: +host", "absent.so\n +not taken: ",
        "Socket, ABI v12 .exports v6, v7.*\n +device lo", "Env plugins.*env-file.so\n[^\n]*\n +taken",
        "Tuner plugins.*no such file: libnccl-tuner.so, librccl-tuner.so", "Profiler plugins"}) {
    EXPECT_THAT(info.output, ContainsRegex(fact));
  }
}

}  // namespace
}  // namespace weft::test
