// How Weft chooses the verbs plugin, and what a job says when it cannot work.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include "networks/jobs.h"
#include "networks/rig.h"
#include "support/driver.h"

namespace weft::test::networks {
namespace {

// It names no plugin, unless the settings do.
Job job_with(std::vector<Setting> settings, const std::string& devices = "=" + device()) {
  settings.insert(settings.begin(), {{"NCCL_IB_DISABLE", "0"}, {"NCCL_NET_PLUGIN", "none"}});
  return {.route = Route::sockets, .settings = std::move(settings), .prepare = [devices](int /*rank*/) {
            setenv("NCCL_IB_HCA", devices.c_str(), 1);
          }};
}

TEST(VerbsJobs, DoNotLoadThePluginWhereItHasNoChance) {
  std::error_code absent;
  const bool has_rdma = !std::filesystem::is_empty("/sys/class/infiniband", absent) && !absent;
  const bool was_loaded = dlopen(VERBS_PLUGIN, RTLD_NOW | RTLD_NOLOAD) != nullptr;
  const Job job = job_with({{"NCCL_IB_DISABLE", has_rdma ? "1" : "0"}}, "mlx5");
  run(job, [&](Rank& me) {
    check(me);
    EXPECT_EQ(dlopen(VERBS_PLUGIN, RTLD_NOW | RTLD_NOLOAD) != nullptr, was_loaded);
  });
  EXPECT_THAT(log_of(job, "INFO"), testing::Not(testing::HasSubstr("libnccl-net-verbs")));
}

TEST(VerbsJobs, NeverFallBackFromAPluginThatWasNamed) {
  for (const Setting named : {Setting{"NCCL_NET", "ib"}, Setting{"NCCL_NET_PLUGIN", "verbs"}})
    expect_failure(job_with({named, {"NCCL_IB_DISABLE", "1"}}),
                   {"libnccl-net-verbs.so", "no device: NCCL_IB_DISABLE is set"});
}

TEST(OnRdmaVerbsJobs, TakeVerbsUnaskedUnlessToldOtherwise) {
  EXPECT_THAT(log_of(job_with({}), "INFO"), testing::HasSubstr("through IB"));
  EXPECT_THAT(log_of(job_with({{"NCCL_NET", "Socket"}}), "INFO"), testing::HasSubstr("through Socket"));
}

TEST(OnRdmaVerbsJobs, ABadSettingIsAnErrorAndNoReasonToFallBack) {
  expect_failure(job_with({}, "absent9"), {"NCCL_IB_HCA=absent9", "seen: ", device() + " port 1"});
  expect_failure(job_with({{"NCCL_IB_GID_INDEX", "200"}}),
                 {"NCCL_IB_GID_INDEX=200 is no GID of " + device(), "seen: 0 ("});
}

TEST(OnRdmaVerbsJobs, ALowLockedMemoryLimitIsNamedWithItsRemedy) {
  // The first is too low for the plugin's own memory, and the second for a link's.
  for (const size_t kibibytes : {4, 256}) {
    Job job = job_with({});
    job.prepare = [kibibytes, choose = job.prepare](int rank) {
      choose(rank);
      limit_locked_memory(kibibytes);
    };
    expect_failure(job, {device(), "locked-memory limit is " + std::to_string(kibibytes) + " KiB",
                         "ulimit -l unlimited"});
  }
}

TEST(InGuestVerbsJobs, AnUnreachablePeerAndAPortThatIsDownAreNamedWithTheirRemedies) {
  const LoneDevice lone;
  Job apart = job_with({{"NCCL_IB_TIMEOUT", "12"}, {"NCCL_IB_RETRY_CNT", "1"}});
  apart.prepare = [](int rank) { setenv("NCCL_IB_HCA", rank == 0 ? "rxe0" : "lone0", 1); };
  expect_failure(apart, {"rxe0 port 1 (RoCE v2 192.0.2.1)", "lone0 port 1 (RoCE v2 198.51.100.1)",
                         "that the two ports reach each other"});

  LoneDevice::take_down();
  const std::vector<std::string> down{"lone0 port 1 is not active (down)", "that its interface is up"};
  expect_failure(job_with({}, "lone0"), down);
  expect_failure(job_with({{"NCCL_NET", "IB"}}, "^rxe"), down);
  // Nobody asked for it.
  EXPECT_THAT(log_of(job_with({}, "^rxe"), "INFO"), testing::HasSubstr("through Socket"));
  EXPECT_EQ(log_of(job_with({}, "^rxe"), "VERSION").find("lone0"), std::string::npos);
}

TEST(InGuestVerbsJobs, RanksOnTwoDevicesWorkOverSeveralQueuePairs) {
  Job job = job_with({{"NCCL_NET", "IB"}, {"NCCL_IB_QPS_PER_CONNECTION", "3"}});
  job.ranks = 3;
  // One rank has both.
  job.prepare = [](int rank) { setenv("NCCL_IB_HCA", std::array{"rxe0", "rxe1", "rxe"}[rank], 1); };
  run(job, [](Rank& me) { check(me, {.count = 100'000}); });
}

}  // namespace
}  // namespace weft::test::networks
