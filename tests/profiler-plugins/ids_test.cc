#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <set>
#include <weft/sdk/operation_id.hpp>

namespace weft::test {
namespace {

using sdk::OperationIds;

RC_GTEST_PROP(Ids, ChangeWithEachOfTheirParts,
              (const std::string& name, std::vector<int> members, uint32_t sequence)) {
  members.push_back(7);
  const OperationIds ids(name, members);
  std::vector<int> others = members;
  others.back() = 8;
  const std::set<uint64_t> all{0,
                               ids.collective(sequence),
                               ids.collective(sequence + uint64_t{1}),
                               ids.transfer(0, 0, sequence),
                               ids.transfer(0, 1, sequence),
                               ids.transfer(1, 0, sequence),
                               ids.transfer(1, 0, sequence + uint64_t{1}),
                               OperationIds(name + "x", members).collective(sequence),
                               OperationIds(name, others).collective(sequence),
                               OperationIds(name, std::span(members).subspan(1)).collective(sequence)};
  RC_ASSERT(all.size() == 10U);
}

// Files of different releases are matched by these. The values are from the recipe in docs/profiling.md.
TEST(Ids, StayTheSameForEver) {
  const OperationIds ids("tp", std::array{0, 2});
  EXPECT_EQ(ids.collective(5), 0x62b579dbf8b78cb8U);
  EXPECT_EQ(ids.transfer(1, 0, 5), 0x704ea30c4c805a21U);
}

}  // namespace
}  // namespace weft::test
