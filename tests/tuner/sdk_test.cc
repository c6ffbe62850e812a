// weft/sdk/tuner.hpp, as hosts of each version see it.
#include <gmock/gmock.h>

#include <algorithm>

#include "support/results.h"
#include "tuner/script.h"

namespace weft::test {
namespace {

template <typename Table>
const Table& sdk_table(int version) {
  return *static_cast<const Table*>(fake_symbol("sdk", "ncclTunerPlugin_v" + std::to_string(version)));
}

struct Cells {
  explicit Cells(float pat) { std::ranges::fill(costs[NCCL_ALGO_PAT], pat); }
  float** declared() { return reinterpret_cast<float**>(costs); }
  float costs[NCCL_NUM_ALGORITHMS][NCCL_NUM_PROTOCOLS]{{9, 9, 9}, {5, 5, 5}};
};

TEST(TunerSdk, NamesACellForV2OnlyIfItHasAPreference) {
  const auto& table = sdk_table<ncclTuner_v2_t>(2);
  void* context = nullptr;
  ASSERT_EQ(table.init(4, 2, nullptr, &context), ncclSuccess);
  std::array answer{-1, -1, 0};
  EXPECT_EQ(table.getCollInfo(context, ncclFuncReduce, 8, 1, 1, 1, &answer[0], &answer[1], &answer[2]),
            ncclSuccess);
  EXPECT_EQ(answer, (std::array{-1, -1, 0}));
  EXPECT_EQ(table.getCollInfo(context, ncclFuncAllReduce, 8, 1, 1, 1, &answer[0], &answer[1], &answer[2]),
            ncclSuccess);
  EXPECT_EQ(answer, (std::array{NCCL_ALGO_TREE, NCCL_PROTO_LL, 6}));
  EXPECT_EQ(table.destroy(context), ncclSuccess);
}

TEST(TunerSdk, StaysWithinTheSixRowsOfAnOldV3Host) {
  const auto& table = sdk_table<ncclTuner_v3_t>(3);
  void* context = nullptr;
  ASSERT_EQ(table.init(4, 2, nullptr, &context), ncclSuccess);
  Cells cells(7);
  int channels = 0;
  EXPECT_EQ(table.getCollInfo(context, ncclFuncAllReduce, 8, 1, cells.declared(), 6, 3, &channels),
            ncclSuccess);
  EXPECT_EQ(cells.costs[NCCL_ALGO_PAT][NCCL_PROTO_LL128], 7);
  EXPECT_EQ(cells.costs[NCCL_ALGO_TREE][NCCL_PROTO_LL], 0);
  EXPECT_EQ(table.destroy(context), ncclSuccess);
}

TEST(TunerSdk, RevivesNoCellForV4) {
  const auto& table = sdk_table<ncclTuner_v4_t>(4);
  void* context = nullptr;
  ASSERT_EQ(table.init(4, 2, nullptr, &context), ncclSuccess);
  Cells cells(-1);
  int channels = 0;
  EXPECT_EQ(table.getCollInfo(context, ncclFuncAllReduce, 8, 1, cells.declared(), 7, 3, 1, &channels),
            ncclSuccess);
  EXPECT_EQ(cells.costs[NCCL_ALGO_PAT][NCCL_PROTO_LL128], -1);
  EXPECT_EQ(channels, 7);
  EXPECT_EQ(table.destroy(context), ncclSuccess);
}

template <typename Table, typename Constants>
void expect_edited_constants(int version) {
  const auto& table = sdk_table<Table>(version);
  Constants constants{};
  constants.perChMaxTreeBws[3][2] = 1;
  constants.perChMaxNVLSTreeBws[3][2] = 2;
  void* context = nullptr;
  ASSERT_EQ(table.init(&context, 40, 4, 2, nullptr, nullptr, &constants), ncclSuccess);
  EXPECT_EQ(constants.perChMaxTreeBws[3][2], 41);
  EXPECT_EQ(constants.perChMaxNVLSTreeBws[3][2], 2);
  EXPECT_EQ(table.finalize(context), ncclSuccess);
  EXPECT_EQ(table.init(&context, 40, 13, 2, nullptr, nullptr, &constants), ncclInvalidUsage);
}

TEST(TunerSdk, EditsTheConstantsOfEachLayout) {
  expect_edited_constants<ncclTuner_v5_t, ncclTunerConstants_v5_t>(5);
  expect_edited_constants<ncclTuner_v6_t, ncclTunerConstants_v6_t>(6);
  expect_edited_constants<ncclTuner_v7_t, ncclTunerConstants_v7_t>(7);
}

TEST(TunerSdk, SteersWeftAndTurnsAnExceptionIntoAReason) {
  run(tuned({.ranks = 3}, "sdk"), [](Rank& me) {
    const weftSchedule_t schedule = schedule_of(me);
    EXPECT_EQ(cell_of(schedule), "LogStep/LL128");
    EXPECT_EQ(schedule.channels, 4);
    EXPECT_EQ(schedule.chunkBytes, 32U << 10);
    EXPECT_ERROR(Operation(me, {.count = 13, .type = ncclUint8}).issue(), ncclSystemError, "everything",
                 "thirteen bytes");
    check(me);
  });
}

}  // namespace
}  // namespace weft::test
