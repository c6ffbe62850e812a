// The trace profiler, called as a host other than Weft would call it.
#include <dlfcn.h>
#include <sys/wait.h>
#include <weft/abi/profiler.h>

#include "profiler-plugins/output.h"

namespace weft::test {
namespace {

template <typename Table>
const Table& table(const char* symbol) {
  return *static_cast<const Table*>(dlsym(dlopen(TRACE_PROFILER, RTLD_NOW), symbol));
}

// Rank 1 of 4.
class Nccl {
 public:
  Nccl() {
    int mask = 0;
    EXPECT_EQ(plugin_.init(&context_, 0xabc, &mask, "tp", 2, 4, 1, nullptr), ncclSuccess);
    EXPECT_EQ(mask, ncclProfileColl | ncclProfileP2p | ncclProfileKernelCh);
  }
  Nccl(const Nccl&) = delete;
  ~Nccl() { EXPECT_EQ(plugin_.finalize(context_), ncclSuccess); }

  void* queue_all_gather(uint64_t sequence) const {
    ncclProfilerEventDescr_v5_t event{.type = ncclProfileColl};
    event.coll = {.seqNumber = sequence,
                  .func = "AllGather",
                  .count = 10,
                  .datatype = "ncclFloat16",
                  .nChannels = 2,
                  .algo = "RING",
                  .proto = "LL"};
    return queue(event);
  }

  void* queue_send(int peer) const {
    ncclProfilerEventDescr_v5_t event{.type = ncclProfileP2p};
    event.p2p = {.func = "Send", .datatype = "ncclInt8", .count = 3, .peer = peer, .nChannels = 1};
    return queue(event);
  }

  void run_channel(void* call, uint64_t from, uint64_t until) const {
    ncclProfilerEventDescr_v5_t event{.type = ncclProfileKernelCh, .parentObj = call};
    event.kernelCh.pTimer = from;
    void* channel = nullptr;
    EXPECT_EQ(plugin_.startEvent(context_, &channel, &event), ncclSuccess);
    ncclProfilerEventStateArgs_v5_t arguments{};
    arguments.kernelCh.pTimer = until;
    EXPECT_EQ(plugin_.recordEventState(channel, ncclProfilerKernelChStop, &arguments), ncclSuccess);
    EXPECT_EQ(plugin_.stopEvent(channel), ncclSuccess);
  }

 private:
  void* queue(ncclProfilerEventDescr_v5_t& event) const {
    void* call = nullptr;
    EXPECT_EQ(plugin_.startEvent(context_, &call, &event), ncclSuccess);
    EXPECT_EQ(plugin_.stopEvent(call), ncclSuccess);
    return call;
  }

  const ncclProfiler_v5_t& plugin_ = table<ncclProfiler_v5_t>("ncclProfiler_v5");
  void* context_ = nullptr;
};

class OtherHosts : public testing::Test {
 protected:
  void in_a_process(const std::function<void()>& body) const {
    launch(output_.for_job("none", {.ranks = 1, .device = Device::host}), [&](Rank&) { body(); });
  }

  Output output_;
};

TEST_F(OtherHosts, GetCallsPiecedTogetherFromTheirEvents) {
  in_a_process([] {
    constexpr uint64_t kDate = 1'800'000'000'000'000'000;
    const Nccl nccl;
    void* on_nvidia = nccl.queue_all_gather(8);
    void* on_amd = nccl.queue_all_gather(9);
    for (const int peer : {2, 3, 2}) nccl.queue_send(peer);
    nccl.run_channel(on_nvidia, kDate + 10, kDate + 30);
    nccl.run_channel(on_amd, 10, 11);
    usleep(1);
    nccl.run_channel(on_nvidia, kDate + 20, kDate + 50);
    nccl.run_channel(on_amd, 10, 11);
  });
  const std::vector<json> calls = output_.calls(1, {"collective", "p2p"});
  ASSERT_EQ(calls.size(), 5U);
  expect_fields(calls[0], R"({"name": "AllGather", "comm": "tp", "nth": 8, "type": "ncclFloat16", "bytes": 80,
                              "algorithm": "RING", "protocol": "LL", "transfer_ns": 40, "id": null,
                              "seq": null, "members": null, "waiting_ns": null})"_json);
  EXPECT_GE(calls[1].at("transfer_ns"), 1000) << "AMD's ticks are not nanoseconds";
  expect_fields(calls[3], {{"name", "Send"}, {"peer", 3}, {"nth", 0}, {"untimed", true}});
  expect_fields(calls[4], {{"peer", 2}, {"nth", 1}});
  expect_fields(output_.events("communicator").at(0).at("args"),
                {{"instance", id_text(0xabc)}, {"ranks", 4}});
}

TEST_F(OtherHosts, ThatMakeNoCallLeaveNoFile) {
  in_a_process([] { const Nccl nccl; });
  EXPECT_TRUE(std::filesystem::is_empty(output_.folder()));
}

TEST_F(OtherHosts, ThatForkGiveTheChildAFileOfItsOwn) {
  in_a_process([] {
    Nccl().queue_send(0);
    const pid_t child = fork();
    if (child == 0) {
      Nccl().queue_send(2);
      _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    Nccl().queue_send(3);
  });
  EXPECT_EQ(output_.files(".json").size(), 2U);
  EXPECT_THAT(column(output_.calls(1, {"p2p"}), "peer"), testing::UnorderedElementsAre(0, 2, 3));
}

TEST_F(OtherHosts, ThatTellMoreThanMemoryMayHoldHaveTheRestCounted) {
  in_a_process([] {
    constexpr int kRanks = 300'000;  // Their counts exceed the backlog however fast the disk is.
    const std::vector<int> members(kRanks);
    const std::vector<uint64_t> counts(kRanks);
    const weftProfilerComm_t comm{.size = sizeof comm, .members = members.data(), .nRanks = kRanks};
    const auto& plugin = table<weftProfilerExtension_t>("weftProfilerExtension");
    void* context = nullptr;
    int mask = 0;
    ASSERT_EQ(plugin.init(&context, &mask, &comm, nullptr), ncclSuccess);
    for (const weftFunc_t func : {weftFuncInit, weftFuncAlltoAllv, weftFuncBarrier, weftFuncAlltoAllv}) {
      weftProfilerCall_t call{.size = sizeof call, .func = func};
      if (func == weftFuncAlltoAllv) call.sendCounts = call.recvCounts = counts.data();
      uint64_t note = 0;
      EXPECT_EQ(plugin.issueCall(context, &call, &note), ncclSuccess);
      EXPECT_EQ(plugin.endCall(context, &call, note), ncclSuccess);
    }
    EXPECT_EQ(table<ncclProfiler_v5_t>("ncclProfiler_v5").finalize(context), ncclSuccess);
  });
  const std::string trace = text_of(output_.files(".json").at(0));
  EXPECT_EQ(occurrences(R"("cat":"collective")", trace), 1U);
  EXPECT_THAT(trace.substr(trace.rfind("dropped")), testing::ContainsRegex(R"("calls": +2\}\})"));
}

}  // namespace
}  // namespace weft::test
