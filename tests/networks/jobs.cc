#include "networks/jobs.h"

#include <gmock/gmock.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <fstream>

#include "base/scoped.h"
#include "support/driver.h"

namespace weft::test::networks {
namespace {

void shell(const std::string& command) {
  EXPECT_EQ(std::system(("PATH=$PATH:/usr/sbin; " + command).c_str()), 0) << command;
}

}  // namespace

std::string log_of(Job job, const char* level) {
  const ScratchFolder folder;
  const std::string file = folder.path() / "log.%p";
  job.settings.insert(job.settings.end(), {{"NCCL_DEBUG", level}, {"NCCL_DEBUG_FILE", file.c_str()}});
  run(job, [](Rank& me) { check(me); });
  std::string log;
  for (const auto& entry : std::filesystem::directory_iterator(folder.path())) {
    std::ifstream in(entry.path());
    log.append(std::istreambuf_iterator(in), {});
  }
  return log;
}

void expect_failure(const Job& job, const std::vector<std::string>& words) {
  launch(job, [&](Rank& me) {
    ncclResult_t result = ncclCommInitRank(&me.comm, me.size, me.share_id(), me.rank);
    int value = 0;
    if (result == ncclSuccess) result = ncclAllReduce(&value, &value, 1, ncclInt, ncclSum, me.comm, nullptr);
    EXPECT_NE(result, ncclSuccess);
    for (const std::string& word : words) EXPECT_THAT(ncclGetLastError(nullptr), testing::HasSubstr(word));
    me.meet();
    me.abort();
  });
}

void limit_locked_memory(size_t kibibytes) {
  const rlimit limit{kibibytes << 10, kibibytes << 10};
  EXPECT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
  // Root is exempt until it gives up its capabilities.
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> kept{};
  kept[0].effective = kept[0].permitted = geteuid() == 0 ? CAP_TO_MASK(CAP_DAC_OVERRIDE) : 0;
  EXPECT_EQ(syscall(SYS_capset, &header, kept.data()), 0);
}

LoneDevice::LoneDevice() {
  shell("ip link add lone up type dummy && ip address add 198.51.100.1/24 dev lone");
  shell("rdma link add lone0 type rxe netdev lone");
}

LoneDevice::~LoneDevice() { shell("rdma link delete lone0 && ip link delete lone"); }

void LoneDevice::take_down() { shell("ip link set lone down"); }

}  // namespace weft::test::networks
