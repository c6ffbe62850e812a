#include <fstream>
#include <iterator>
#include <nlohmann/json.hpp>
#include <sstream>

#include "cli/shell.h"
#include "gpu/emulator/emulator.h"

namespace weft::test {
namespace {

using testing::_;
using testing::ElementsAre;
using testing::HasSubstr;

using Row = std::vector<std::string>;

std::vector<Row> table(const Outcome& outcome) {
  std::vector<Row> rows;
  for (const std::string& line : outcome.lines()) {
    std::istringstream words(line);
    if (line.starts_with(' '))
      rows.emplace_back(std::istream_iterator<std::string>(words), std::istream_iterator<std::string>());
  }
  return rows;
}

std::string on_emulator(int devices) {
  return "WEFT_DEVICE=hip WEFT_PLUGIN_PATH='" + emulator::file().parent_path().string() +
         "' EMULATED_GPUS=" + std::to_string(devices) + " ";
}

class Bench : public ShellTest {
 protected:
  std::vector<Row> expect_right(const std::string& script) const {
    const Outcome outcome = shell(script);
    EXPECT_EQ(outcome.status, 0) << script << "\n" << outcome.output;
    EXPECT_THAT(outcome.output, HasSubstr("# Wrong elements    : 0 OK")) << script;
    return table(outcome);
  }

  std::string sizes(const std::string& arguments) const {
    std::string sizes;
    for (const Row& row : expect_right("weft bench --ranks 2 -n 1 -w 0 " + arguments)) sizes += row[0] + " ";
    return sizes;
  }
};

TEST_F(Bench, ChecksEveryCollectiveInEveryTypeAndOperator) {
  const std::string bench = "weft bench --ranks 3 -b 100 -e 100K -f 1000 -n 1 -w 0 -r 2 -d all -o all ";
  for (const char* name : {"all_reduce", "reduce", "ReduceScatter"}) {
    EXPECT_EQ(expect_right(bench + name).size(), 2 * 12 * 6) << name;
  }
  for (const char* name :
       {"bcast", "all-gather", "all_to_all", "alltoallv", "gather", "scatter", "sendrecv"}) {
    EXPECT_EQ(expect_right(bench + name).size(), 2 * 12) << name;
  }
}

TEST_F(Bench, KeepsItsValuesExactAtAnyRankCountAndInAnySchedule) {
  const std::string bench = "weft bench all_reduce -b 3K -e 3K -n 1 -w 0 -o all ";
  expect_right(bench + "--ranks 1 -d all");
  expect_right(bench + "--ranks 9 -d f8e5m2");
  expect_right("NCCL_ALGO=Ring " + bench + "--ranks 5 -d all");
}

TEST_F(Bench, PrintsTheColumnsOfNcclTests) {
  EXPECT_THAT(expect_right("weft bench reduce --ranks 2 -b 1K -e 1K -d bf16 -o max -r 1 --registered"),
              ElementsAre(ElementsAre("1024", "512", "bfloat16", "max", "1", _, _, _, "0", _, _, _, "0")));
  EXPECT_THAT(expect_right("weft bench alltoallv --ranks 2 -b 1K -e 1K"),
              ElementsAre(ElementsAre("1024", "128", "float", "none", "-1", _, _, _, "0", "N/A", _, _, _)));
  EXPECT_THAT(table(shell("weft bench all_gather --ranks 2 -e 8 -c 0")),
              ElementsAre(ElementsAre("8", "1", "float", "none", "-1", _, _, _, "N/A", _, _, _, "N/A")));
  EXPECT_THAT(table(shell("weft bench barrier")),
              ElementsAre(ElementsAre("0", "0", "none", "none", "-1", _, _, _, "N/A", _, _, _, _)));
}

TEST_F(Bench, StepsThroughSizes) {
  EXPECT_EQ(sizes("all_reduce -b 0.5k -e 9KiB -f 4"), "512 2048 8192 ");
  EXPECT_EQ(sizes("all_reduce -b 1M -e 3M -i 1M"), "1048576 2097152 3145728 ");
  EXPECT_EQ(sizes("all_gather -b 0 -e 32"), "0 8 16 32 ");
}

TEST_F(Bench, WritesJson) {
  expect_right("weft bench all_reduce --ranks 4 -b 4K -e 8K --json 'a \"b\".json'");
  const auto report = nlohmann::json::parse(std::ifstream(folder_ / "a \"b\".json"));
  EXPECT_EQ(report.at("format_version").get<int>(), 1);
  EXPECT_EQ(report.at("ranks").get<int>(), 4);
  ASSERT_EQ(report.at("results").size(), 2);
  const auto& measured = report.at("results").at(1).at("in_place");
  const double bandwidth = 8192 / measured.at("time_us").get<double>() / 1000;
  EXPECT_DOUBLE_EQ(measured.at("algbw_gb_per_s").get<double>(), bandwidth);
  EXPECT_DOUBLE_EQ(measured.at("busbw_gb_per_s").get<double>(), 1.5 * bandwidth);
  EXPECT_EQ(measured.at("wrong").get<int>(), 0);
}

TEST_F(Bench, CountsWrongElementsAndFails) {
  const Outcome outcome = shell("export ASAN_OPTIONS=verify_asan_link_order=0; cp '" FAULTY_LIBRARY
                                "' faulty.so; LD_PRELOAD=./faulty.so weft bench all_reduce --ranks 2 "
                                "-b 1M -e 1M -n 1 -d int32 -c 3");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(table(outcome), ElementsAre(ElementsAre(_, _, _, _, _, _, _, _, "3", _, _, _, "3")));
  EXPECT_THAT(outcome.output, HasSubstr("6 FAILED"));
}

TEST_F(Bench, RejectsBadFlagsBeforeMeasuring) {
  for (const auto& [arguments, cause] : {std::pair{"all_sort", "unknown collective 'all_sort'"},
                                         {"reduce -b 2M -e 1M", "is above the last"},
                                         {"reduce -b -8", "'-8' is not a size"},
                                         {"reduce -e 4X", "'4X' is not a size"},
                                         {"reduce -f 1", "--stepfactor"},
                                         {"reduce -i 0", "-i must be at least 1"},
                                         {"reduce -i 1", "more than 1000000 sizes"},
                                         {"reduce -n 0", "--iters"},
                                         {"reduce -t 0", "--nthreads"},
                                         {"reduce -t 3", "--ranks 2 is not a multiple of -t 3"},
                                         {"reduce -G 1", "-G needs a GPU"},
                                         {"reduce -d float128", "unknown type 'float128'"},
                                         {"reduce -o xor", "unknown operator 'xor'"},
                                         {"reduce -r 2", "root 2 is not among the ranks 0 to 1"},
                                         {"reduce -e 900T", "GiB is available"},
                                         {"reduce -e 1e30", "beyond any machine's memory"}}) {
    const Outcome outcome = shell(std::string("weft bench --ranks 2 ") + arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(outcome.lines(), ElementsAre(HasSubstr(cause)));
  }
  const Outcome unwritable = shell("weft bench reduce --json absent/out.json");
  EXPECT_EQ(unwritable.status, 1);
  EXPECT_THAT(unwritable.output, HasSubstr("cannot write 'absent/out.json': No such file or directory"));
  EXPECT_TRUE(table(unwritable).empty());
}

TEST_F(Bench, RunsRanksAsThreads) {
  const auto has_count = [](const char* count) {
    return ElementsAre(ElementsAre("24", count, _, _, _, _, _, _, _, _, _, _, _));
  };
  EXPECT_THAT(expect_right("weft bench all_gather -t 3 -b 24 -e 24"), has_count("2"));
  EXPECT_THAT(expect_right("weft run -n 2 weft bench all_gather -t 3 -b 24 -e 24"), has_count("1"));
}

TEST_F(Bench, ChecksDeviceBuffers) {
  const std::string bench = on_emulator(2) + "weft bench -b 20K -e 20K -n 2 -w 1 ";
  for (const char* arguments :
       {"all_reduce -o mulsum", "alltoallv --ranks 4 -t 2 --registered", "sendrecv -t 3 -G 2"})
    EXPECT_EQ(expect_right(bench + arguments).size(), 1) << arguments;
}

TEST_F(Bench, SetsTheNecessaryBytesBesideADeviceCopy) {
  for (const auto& [collective, buffers] :
       {std::pair{"all_reduce", 6}, {"all_gather", 4}, {"broadcast", 4}}) {
    expect_right(on_emulator(1) + "weft bench -t 3 -b 3K -e 3K -n 1 -w 0 --json out.json " + collective);
    const auto report = nlohmann::json::parse(std::ifstream(folder_ / "out.json"));
    const double microseconds = report.at("results").at(0).at("out_of_place").at("time_us");
    EXPECT_DOUBLE_EQ(report.at("necessary_gb_per_s").get<double>(), buffers * 3072 / microseconds / 1000);
    EXPECT_GT(report.at("copy_gb_per_s").get<double>(), 0);
    EXPECT_THAT(report.at("device").get<std::string>(), HasSubstr("emulated"));
  }
}

TEST_F(Bench, SaysWhyItCannotUseADevice) {
  for (const auto& [script, cause] :
       {std::pair{on_emulator(0) + "weft bench all_reduce", "there is no device"},
        {on_emulator(1) + "weft bench all_reduce -t 2 -e 1T", "out of memory"}}) {
    const Outcome outcome = shell(script);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.output, HasSubstr(cause));
  }
}

TEST_F(Bench, JoinsTheRanksOfWeftRun) {
  EXPECT_THAT(expect_right("weft run -n 3 weft bench all_gather -b 24 -e 24"),
              ElementsAre(ElementsAre("24", "2", _, _, _, _, _, _, _, _, _, _, _)));
  EXPECT_THAT(shell("weft run -n 2 weft bench reduce --ranks 3").output,
              HasSubstr("--ranks is 3, but the launcher started 2"));
}

// `weft run` starts the processes, and each then sees only the variables of another launcher.
TEST_F(Bench, JoinsOtherLaunchersByTheirVariables) {
  for (const std::string variables :
       {"RANK=$RANK WORLD_SIZE=3 LOCAL_WORLD_SIZE=3 MASTER_ADDR=unused MASTER_PORT=$MASTER_PORT",
        "RANK=$RANK WORLD_SIZE=3 MASTER_ADDR=127.0.0.1 MASTER_PORT=$MASTER_PORT",
        "OMPI_COMM_WORLD_RANK=$RANK OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_LOCAL_SIZE=3 PMIX_NAMESPACE=$PPID",
        "PMI_RANK=$RANK PMI_SIZE=3 NCCL_COMM_ID=$NCCL_COMM_ID WEFT_JOB_SECRET=$WEFT_JOB_SECRET",
        ("SLURM_PROCID=$RANK SLURM_STEP_NUM_TASKS=3 SLURM_STEP_NUM_NODES=3 SLURM_JOB_ID=$PPID "
         "SLURM_STEP_NODELIST=127.0.0.[1-2,4],127.0.0.9")}) {
    EXPECT_THAT(expect_right("weft run -n 3 sh -c 'exec env -u RANK -u WORLD_SIZE -u LOCAL_WORLD_SIZE "
                             "-u NCCL_COMM_ID -u WEFT_JOB_SECRET " +
                             variables + " weft bench all_gather -b 24 -e 24'"),
                ElementsAre(ElementsAre("24", "2", _, _, _, _, _, _, _, _, _, _, _)));
  }
}

TEST_F(Bench, SaysWhatALauncherLeftOut) {
  for (const auto& [variables, cause] :
       {std::pair{"OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2",
                  "NCCL_COMM_ID="},
        {"RANK=2 WORLD_SIZE=2", "RANK=2 is not below WORLD_SIZE=2"},
        {"PMI_RANK=0 PMI_SIZE=many", "PMI_SIZE=many"}}) {
    const Outcome outcome = shell(std::string(variables) + " weft bench all_reduce");
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.lines(), ElementsAre(HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace weft::test
