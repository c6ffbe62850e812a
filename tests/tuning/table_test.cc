// The `table` tuner, through NCCL's ABI and in real jobs.
#include <dlfcn.h>
#include <fmt/core.h>
#include <weft/abi/tuner.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <fstream>

#include "cli/shell.h"

namespace weft::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string warnings;

// NOLINTNEXTLINE(modernize-avoid-variadic-functions): the ABI's logger.
void keep_warning(ncclDebugLogLevel level, unsigned long /*flags*/, const char* /*file*/, int /*line*/,
                  const char* format, ...) {
  std::array<char, 1024> text{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text.data(), text.size(), format, arguments);
  va_end(arguments);
  if (level == NCCL_LOG_WARN) warnings.append(text.data()).append("\n");
}

struct Question {
  ncclFunc_t func = ncclFuncAllReduce;
  size_t bytes = 0;
  int pipelined = 1;
  int registered = 0;
};

// For 8 ranks on 2 machines, under a host that can run all but NVLS.
class Table : public ShellTest {
 protected:
  ~Table() override { unload(); }

  ncclResult_t load(const std::string& text) {
    unload();
    warnings.clear();
    // Each has a name of its own, since the same warnings are given only once.
    const std::string path = folder_ / fmt::format("{}-site.csv", ++loads_);
    std::ofstream(path) << text;
    setenv("NCCL_TUNER_CONFIG_FILE", path.c_str(), 1);
    const ncclResult_t result = tuner_->init(&context_, 0, 8, 2, keep_warning, nullptr, nullptr);
    unsetenv("NCCL_TUNER_CONFIG_FILE");
    return result;
  }

  // Such as "ring/ll x4", or "-" if it leaves the call alone.
  std::string answer(const Question& call) const {
    constexpr std::array kAlgos{"tree", "ring", "direct", "chain", "nvls", "nvls_tree", "pat"};
    constexpr std::array kProtos{"ll", "ll128", "simple"};
    std::array<float, kAlgos.size() * kProtos.size()> costs{};
    costs.fill(5);
    std::fill_n(&costs[NCCL_ALGO_NVLS * kProtos.size()], kProtos.size(), NCCL_ALGO_PROTO_IGNORE);
    int channels = 0;
    EXPECT_EQ(tuner_->getCollInfo(context_, call.func, call.bytes, call.pipelined,
                                  reinterpret_cast<float**>(costs.data()), kAlgos.size(), kProtos.size(),
                                  call.registered, &channels),
              ncclSuccess);
    const size_t cell = std::find(costs.begin(), costs.end(), 0) - costs.begin();
    const std::string choice =
        cell == costs.size() ? "-" : fmt::format("{}/{}", kAlgos[cell / 3], kProtos[cell % 3]);
    return channels == 0 ? choice : fmt::format("{} x{}", choice, channels);
  }

 private:
  void unload() {
    if (context_ != nullptr) tuner_->finalize(std::exchange(context_, nullptr));
  }

  const ncclTuner_v6_t* tuner_ =
      static_cast<ncclTuner_v6_t*>(dlsym(dlopen(TABLE_TUNER, RTLD_NOW), "ncclTunerPlugin_v6"));
  void* context_ = nullptr;
  int loads_ = 0;
};

TEST_F(Table, TakesTheFirstRowThatFitsAndCanRun) {
  ASSERT_EQ(load("allreduce,0,100,pat,ll,-1,1,-1\n"
                 "allreduce,0,100,pat,ll,-1,2,4\n"
                 "allreduce,0,100,tree,ll128,-1,-1,-1,3\n"
                 "allreduce,0,100,tree,simple,-1,-1,-1,-1,1\n"
                 "allreduce,0,150,nvls,simple,7,-1,-1\n"
                 "allreduce,10,200,ring,ll,4,2,8\n"
                 "allgather,1,-1,pat,simple,-1,-1,-1\n"),
            ncclSuccess);
  EXPECT_EQ(warnings, "");
  EXPECT_EQ(answer({.bytes = 9}), "-");
  EXPECT_EQ(answer({.bytes = 10}), "ring/ll x4");
  EXPECT_EQ(answer({.bytes = 200}), "ring/ll x4");
  EXPECT_EQ(answer({.bytes = 201}), "-");
  EXPECT_EQ(answer({.bytes = 50, .pipelined = 3}), "tree/ll128");
  EXPECT_EQ(answer({.bytes = 50, .registered = 1}), "tree/simple");
  EXPECT_EQ(answer({.func = ncclFuncBroadcast, .bytes = 50}), "-");
  EXPECT_EQ(answer({.func = ncclFuncAllGather, .bytes = SIZE_MAX}), "pat/simple");
}

TEST_F(Table, ReadsWhatPeopleAndSpreadsheetsSave) {
  const std::string clean = "allreduce,1024,4194304,ring,ll128,2,-1,8";
  const std::string header = "collective_type,min_bytes,max_bytes,algorithm,protocol,channels,nNodes,nRanks";
  for (const std::string& text : std::initializer_list<std::string>{
           clean,
           "\xEF\xBB\xBF" + clean + "\r\n",
           "# ours\r" + clean + "\r",
           fmt::format("Our site, May,,\n\n,,,,\n{}\n{}\n,,,,,,,\n", header, clean),
           "sep=;\nallreduce;1024;4194304;ring;ll128;2;-1;8;;\n",
           "allreduce\t1024\t4194304\tring\tll128\t2\t\t8",
           "allreduce  1K  4M  ring  ll128  2  any  8",
           R"("allreduce","1,024","4,194,304","ring","ll128","2","-1","8")",
           " All_Reduce , 1 KiB , 4mb , RING , LL128 , 2.0 , \u22121 , 8  # measured in May",
           "allreduce;1k;4.194.304;Ring;Ll128;2;*;8",
           ",," + clean,
           "\"Ours: ring, tree, 2 nodes, 8, May, 2026\",,\n" + clean,
           fmt::format("\"{}\"\n\"{}\",,\n", header, clean),
           fmt::format("{};;\n{};;\n", header, clean),
           "allreduce;1K;4M;ring;ll128;2;-1;8,,",
           "'allreduce', '1K', '4M', \u2018ring\u2019, \u201cll128\u201d, 2, -1, 8",
           "coll,min,max,algo,proto,# channels,# nodes,# ranks\nallreduce,0,4M,tree,ll,1,-1,4\n" + clean,
           "Ranks,Algo,Proto,Coll,Min,Max,Channels,Notes\n8,ring,ll128,allreduce,1K,4M,2,\"fine, so far\"",
       }) {
    SCOPED_TRACE(text);
    ASSERT_EQ(load(text), ncclSuccess) << warnings;
    EXPECT_EQ(warnings, "");
    EXPECT_EQ(answer({.bytes = 1023}) + answer({.bytes = 4194305}), "--");
    EXPECT_EQ(answer({.bytes = 1024}), "ring/ll128 x2");
    EXPECT_EQ(answer({.bytes = 4194304}), "ring/ll128 x2");
  }
}

TEST_F(Table, RefusesAMistakeWithItsFileLineAndColumn) {
  for (const auto& [row, message] : std::initializer_list<std::pair<std::string, const char*>>{
           {"alreduce,0,1,ring,ll,-1,-1,-1", "column 1: collective_type 'alreduce' is none of broadcast,"},
           {"allreduce,0,1,rign,ll,-1,-1,-1", "column 4: algorithm 'rign' is none of tree, ring,"},
           {"allreduce,0,1,ring,fast,-1,-1,-1", "column 5: protocol 'fast' is none of ll, ll128, simple"},
           {"allreduce,4M,1M,ring,ll,-1,-1,-1", "column 3: the range runs backwards"},
           {"allreduce,0,4X,ring,ll,-1,-1,-1", "column 3: max_bytes '4X' is not a size"},
           {"allreduce,-5,4,ring,ll,-1,-1,-1", "column 2: min_bytes '-5' is negative"},
           {"allreduce,0,4.29E+09,ring,ll,-1,-1,-1", "column 3: max_bytes '4.29E+09' may have been rounded"},
           {"allreduce,0,1.500M,ring,ll,-1,-1,-1", "column 3: max_bytes '1.500M' may have thousands or"},
           {"allreduce,0,1,ring,ll,#REF!,-1,-1", "column 6: channels '#REF!' is neither a number nor -1"},
           {"allreduce,0,1,ring,ll,-1,-1", "column 8: nRanks is missing"},
           {"allreduce,0,1,ring,ll,-1,-1,-1,-1,-1,7", "column 11: '7' follows regBuff"},
           {"hello", "column 1: 'hello' is no row, and none follows"},
       }) {
    EXPECT_EQ(load("# ours\n\n" + row), ncclInvalidUsage) << row;
    EXPECT_THAT(warnings, HasSubstr(std::string("site.csv:3: ") + message));
  }
}

TEST_F(Table, NeitherDemandsNorDropsWhatItsHeaderLacks) {
  ASSERT_EQ(load("coll,min,max,algo,proto\nallreduce,0,9,ring,ll"), ncclSuccess);
  EXPECT_EQ(answer({.bytes = 9}), "ring/ll");
  EXPECT_EQ(load("algo,proto,coll,min,max\nring,ll,allreduce,0,9,4"), ncclInvalidUsage);
  EXPECT_THAT(warnings, HasSubstr("site.csv:2: column 6: '4' has no name in the header"));
}

TEST_F(Table, RefusesWhatIsTooLongOrNoText) {
  std::string rows;
  for (int i = 0; i <= 10'000; ++i) rows += "reduce,0,1,ring,ll,,,\n";
  EXPECT_EQ(load(rows), ncclInvalidUsage);
  EXPECT_THAT(warnings, HasSubstr("site.csv:10001: column 1: a table may have 10000 rows"));
  EXPECT_EQ(load({"\xFF\xFE#\0", 4}), ncclInvalidUsage);
  EXPECT_THAT(warnings, HasSubstr("save it as UTF-8"));
}

TEST_F(Table, WarnsOfRowsThatCanNeverMatch) {
  for (const auto& [row, reason] : std::initializer_list<std::pair<std::string, const char*>>{
           {"allreduce,10,20,ring,ll,-1,-1,8", "line 1 takes all its calls first"},
           {"allreduce,50,150,ring,ll,-1,-1,-1", "line 1 and 1 more take all its calls first"},
           {"reduce,0,9,ring,ll,-1,4,2", "nNodes is above nRanks"},
           {"reduce,0,9,ring,ll,-1,0,-1", "nNodes is 0"},
           {"allgather,0,9,tree,ll,-1,-1,-1", "tree/ll does not run allgather"},
       }) {
    ASSERT_EQ(load("allreduce,0,100,tree,ll,-1,-1,-1\nallreduce,101,200,pat,ll,-1,-1,-1\n" + row),
              ncclSuccess);
    EXPECT_THAT(warnings, HasSubstr(std::string("site.csv:3: the row can never match: ") + reason));
    EXPECT_EQ(answer({.bytes = 15}), "tree/ll");
  }
}

TEST_F(Table, PassesTheCheck) {
  const Outcome check =
      shell("echo allreduce,0,1M,ring,ll,2,-1,-1 >nccl_tuner.conf; weft check '" TABLE_TUNER "'");
  EXPECT_EQ(check.status, 0) << check.output;
}

TEST_F(Table, WarnsAJobThatAskedForNoLog) {
  const Outcome job = shell(R"(
    export NCCL_TUNER_PLUGIN=table
    for table in '' allgather,0,9,tree,ll,-1,-1,-1; do
      printf "$table" >nccl_tuner.conf
      weft bench all_reduce --ranks 2 -e 8 || exit
    done)");
  EXPECT_EQ(job.status, 0);
  EXPECT_THAT(job.output, AllOf(HasSubstr("nccl_tuner.conf is empty"),
                                HasSubstr("nccl_tuner.conf:1: the row can never match")));
}

TEST_F(Table, FailsAJobWhoseFileIsMissing) {
  const Outcome job =
      shell("NCCL_TUNER_PLUGIN=table NCCL_TUNER_CONFIG_FILE=gone.csv weft bench all_reduce --ranks 2 -e 8");
  EXPECT_EQ(job.status, 1);
  EXPECT_THAT(job.output, HasSubstr("cannot read tuner table gone.csv: No such file"));
}

TEST_F(Table, RanksWithDifferentTablesAreToldBothChoices) {
  const Outcome job = shell(R"(
    echo allreduce,1K,1M,ring,simple,-1,-1,-1 >0.csv
    echo allreduce,1K,1M,tree,simple,-1,-1,-1 >1.csv
    NCCL_TUNER_PLUGIN=table weft run -n 2 sh -c 'NCCL_TUNER_CONFIG_FILE=$RANK.csv exec weft bench all_reduce -b 4K -e 4K')");
  EXPECT_EQ(job.status, 1);
  EXPECT_THAT(job.output, AllOf(HasSubstr("rank 0 runs Ring/Simple"), HasSubstr("rank 1 runs Tree/Simple")));
}

}  // namespace
}  // namespace weft::test
