// What an ncclUniqueId holds, and what takes its place under NCCL_COMM_ID.
#include "bootstrap/job_id.h"
#include "bootstrap/root.h"
#include "life_cycle/helpers.h"

namespace weft::test {
namespace {

using bootstrap::JobId;

auto contents_of(const JobId& id) {
  return std::tuple(id.root.text(), id.secret, id.rank0_starts_root, id.host, id.old_ranks, id.parent);
}

TEST(UniqueId, KeepsEveryField) {
  const JobId id{detail::parse_address("[::1]:4321"), bootstrap::random_secret(), true, 5, 6, 7};
  EXPECT_EQ(contents_of(JobId::decode(id.encode())), contents_of(id));
}

TEST(UniqueId, OfOtherBytesIsRefusedByName) {
  ncclUniqueId bytes{};
  bytes.internal[0] = 0x2a;
  EXPECT_EQ(error_of([&] { JobId::decode(bytes, "commId"); }),
            "commId, which begins 0x000000000000002a, is not from this library's ncclGetUniqueId");
}

TEST(UniqueId, IsFreshAndHasItsRootInThisProcess) {
  run_alone([] {
    const JobId one = JobId::make();
    const JobId other = JobId::make();
    EXPECT_NE(one.secret, other.secret);
    EXPECT_NE(one.hash(), other.hash());
    EXPECT_FALSE(one.rank0_starts_root);
    const bootstrap::ControlLock lock;
    EXPECT_NE(bootstrap::Root::find(one.secret), nullptr);
  });
}

TEST(UniqueId, UnderCommIdFollowsFromTheAddressAndTheSecret) {
  run_alone([] {
    const ncclUniqueId filled = JobId{bootstrap::SocketAddress::loopback()}.encode();
    setenv("NCCL_COMM_ID", "127.0.0.1:4321", 1);
    setenv("WEFT_JOB_SECRET", "ours", 1);
    JobId id;
    EXPECT_EQ(warnings_of([&] { id = JobId::make(); }), "");
    EXPECT_EQ(id.root.text(), "127.0.0.1:4321");
    EXPECT_TRUE(id.rank0_starts_root);
    EXPECT_EQ(contents_of(JobId::decode({})), contents_of(id));
    EXPECT_FALSE(JobId::decode(filled).rank0_starts_root);

    unsetenv("WEFT_JOB_SECRET");
    EXPECT_THAT(warnings_of([&] { EXPECT_NE(JobId::make().secret, id.secret); }),
                HasSubstr("WEFT_JOB_SECRET"));
    EXPECT_EQ(warnings_of(JobId::make), "");

    setenv("NCCL_COMM_ID", "127.0.0.1:0", 1);
    EXPECT_THAT(error_of(JobId::make), HasSubstr("NCCL_COMM_ID=127.0.0.1:0: the port must not be 0"));
    setenv("NCCL_COMM_ID", "127.0.0.1", 1);
    EXPECT_THAT(error_of(JobId::make),
                AllOf(HasSubstr("NCCL_COMM_ID=127.0.0.1: "), Not(HasSubstr("must not be 0"))));
  });
}

}  // namespace
}  // namespace weft::test
