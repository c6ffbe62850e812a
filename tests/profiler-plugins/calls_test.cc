// What Weft tells of whole calls, as a trace shows it.
#include <dlfcn.h>

#include <weft/sdk/operation_id.hpp>

#include "api/window.h"
#include "gpu/device_clock.h"
#include "gpu/engine/emulated.h"
#include "profiler-plugins/counting_profiler.h"
#include "profiler-plugins/output.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

class Calls : public testing::TestWithParam<Device> {
 protected:
  Job traced(Job job = {}) const {
    job.device = GetParam();
    return output_.for_job("trace", std::move(job));
  }
  static bool on_host() { return GetParam() == Device::host; }

  Output output_;
};
INSTANTIATE_TEST_SUITE_P(On, Calls, testing::Values(Device::host, Device::emulated),
                         [](const auto& one) { return one.param == Device::host ? "Host" : "EmulatedGpus"; });

int64_t nanoseconds(const json& microseconds) { return std::llround(microseconds.get<double>() * 1000); }

TEST_P(Calls, OfEveryKindHaveTheirArgumentsAndOneIdOnAllRanks) {
  launch(traced({.ranks = 3}), [](Rank& me) {
    connect_as(me, "dp");
    EXPECT_OK(weftCommSetSchedule(me.comm, "algorithm", "AllReduce:Ring"));
    check(me, {.kind = Kind::all_reduce, .count = 50, .type = ncclFloat64, .op = ncclMax});
    check(me, {.kind = Kind::reduce, .count = 7, .op = kPreMulSum, .root = 2});
    EXPECT_ERROR(ncclBcast(nullptr, 0, ncclInt8, 3, me.comm, nullptr), ncclInvalidArgument, "root");
    check(me, {.kind = Kind::reduce_scatter, .count = 5, .type = ncclBfloat16, .op = ncclAvg});
    check(me, {.kind = Kind::broadcast, .count = 0, .root = 1});
    for (const Kind kind : {Kind::all_gather, Kind::all_to_all, Kind::gather, Kind::scatter})
      check(me, {.kind = kind, .count = 10, .type = ncclInt8});
    EXPECT_OK(finish(weftBarrier(me.comm, usual_stream(me)), me));
    me.destroy();
  });
  const json expected = R"([
    {"name": "AllReduce", "type": "ncclFloat64", "op": "ncclMax", "count": 50, "bytes": 400, "root": null,
     "algorithm": "Ring"},
    {"name": "Reduce", "type": "ncclFloat32", "op": "PreMulSum", "count": 7, "bytes": 28, "root": 2},
    {"name": "ReduceScatter", "type": "ncclBfloat16", "op": "ncclAvg", "count": 5, "bytes": 30},
    {"name": "Broadcast", "op": null, "count": 0, "bytes": 0, "root": 1},
    {"name": "AllGather", "type": "ncclInt8", "count": 10, "bytes": 30},
    {"name": "AlltoAll", "count": 10, "bytes": 30},
    {"name": "Gather", "count": 10, "bytes": 30, "root": 0},
    {"name": "Scatter", "count": 10, "bytes": 30, "root": 0},
    {"name": "Barrier", "type": null, "count": null, "bytes": 0}])"_json;
  const sdk::OperationIds ids("dp", std::array{0, 1, 2});
  for (int rank = 0; rank < 3; ++rank) {
    const std::vector<json> calls = output_.calls(rank, {"collective"});
    ASSERT_EQ(calls.size(), expected.size());
    for (const json& call : calls) {
      const size_t sequence = call.at("seq");
      expect_fields(call, expected.at(sequence));
      expect_fields(call, R"({"comm": "dp", "members": [0, 1, 2], "p2p": false, "group": null, "error": null,
                              "untimed": null})"_json);
      EXPECT_EQ(call.at("id"), id_text(ids.collective(sequence)));
      EXPECT_EQ(call.at("async"), !on_host());
      EXPECT_EQ(call.contains("waiting_ns"), on_host());
      EXPECT_EQ(call.value<int64_t>("waiting_ns", 0) + call.at("transfer_ns").get<int64_t>(),
                nanoseconds(call.at("dur")));
    }
  }
}

TEST_P(Calls, OfUnevenSizesHaveACountForEachPeer) {
  run(traced(), [](Rank& me) {
    const Array<int> from(me, ascending(20, 0));
    const Array<int> to(me, ascending(20, 0));
    const size_t rank = me.rank;
    const std::array<size_t, 2> sent{1 + 2 * rank, 2 + 2 * rank};
    const std::array<size_t, 2> received{1 + rank, 3 + rank};
    const std::array<size_t, 2> offsets{0, 10};
    EXPECT_OK(finish(ncclAlltoAllv(from.data(), sent.data(), offsets.data(), to.data(), received.data(),
                                   offsets.data(), ncclInt32, me.comm, usual_stream(me)),
                     me));
  });
  expect_fields(output_.calls(0, {"collective"}).at(0),
                R"({"send_counts": [1, 2], "recv_counts": [1, 3], "bytes": 16})"_json);
  expect_fields(output_.calls(1, {"collective"}).at(0),
                R"({"send_counts": [3, 4], "recv_counts": [2, 4], "bytes": 28})"_json);
}

TEST_P(Calls, ThatSendShareTheirIdWithTheReceive) {
  run(traced(), [](Rank& me) {
    const Kind mine = me.rank == 0 ? Kind::send : Kind::recv;
    for (const size_t count : {1, 2}) check(me, {.kind = mine, .count = count, .root = 1 - me.rank});
    check(me);
    std::vector<MemberCall> group;
    for (const Kind kind : {Kind::send, Kind::recv}) {
      for (int peer = 0; peer < me.size; ++peer)
        group.push_back({me, {.kind = kind, .count = 3, .root = peer}});
    }
    check_group(group);
  });
  std::map<std::string, std::multiset<std::string>> by_id;
  for (int rank = 0; rank < 2; ++rank) {
    std::set<json> groups;
    for (const json& call : output_.calls(rank, {"p2p"})) {
      const bool sends = call.at("name") == "Send";
      const int peer = call.at("peer");
      const uint64_t id = sdk::OperationIds("", std::array{0, 1})
                              .transfer(sends ? rank : peer, sends ? peer : rank, call.at("seq"));
      expect_fields(call, {{"id", id_text(id)}, {"p2p", true}, {"algorithm", nullptr}});
      by_id[id_text(id)].insert(call.at("name").get<std::string>());
      EXPECT_EQ(call.contains("group"), call.at("count") == 3);
      if (call.contains("group")) groups.insert(call.at("group"));
    }
    EXPECT_EQ(groups.size(), 1U);
    EXPECT_EQ(output_.calls(rank, {"collective"}).at(0).at("seq"), 0);
  }
  EXPECT_EQ(by_id.size(), 6U);
  for (const auto& [id, names] : by_id) EXPECT_THAT(names, ElementsAre("Recv", "Send"));
}

TEST_P(Calls, OfALoneRankCountToo) {
  run(traced({.ranks = 1}), [](Rank& me) {
    for (const size_t count : {4, 0}) check(me, {.count = count});
  });
  EXPECT_THAT(column(output_.calls(0, {"collective"}), "bytes"), testing::UnorderedElementsAre(16, 0));
}

TEST_P(Calls, OnAStreamAreQueuedUntilTheEarlierOnesEnd) {
  run(traced(), [](Rank& me) {
    check(me);  // A GPU's first call waits for its link.
    const Stream stream;
    Operation first(me, {});
    Operation second(me, {});
    if (me.rank == 1) me.meet();
    EXPECT_OK(first.issue(stream.get()));
    EXPECT_OK(second.issue(stream.get()));
    if (me.rank == 0) me.meet();
    EXPECT_OK(stream.wait(me));
  });
  std::map<int, json> calls;
  for (const json& call : output_.calls(0, {"collective"})) calls[call.at("seq")] = call;
  ASSERT_EQ(calls.size(), 3U);
  EXPECT_EQ(calls[2].at("async"), true);
  EXPECT_GT(calls[2].at("queued_ns"), 0);
  if (!on_host()) return;  // A device's times are only near those of the host.
  const int64_t first_ended = nanoseconds(calls[1].at("ts")) + nanoseconds(calls[1].at("dur"));
  EXPECT_GE(nanoseconds(calls[2].at("ts")), first_ended);
  EXPECT_LT(nanoseconds(calls[2].at("ts")) - calls[2].at("queued_ns").get<int64_t>(), first_ended);
}

TEST_P(Calls, ThatFailHaveTheirError) {
  run(traced(), [](Rank& me) {
    EXPECT_ERROR(Operation(me, {.count = 100U + me.rank}).issue(), ncclInvalidUsage, "count");
    me.meet();
    me.abort();
  });
  for (int rank = 0; rank < 2; ++rank) {
    EXPECT_THAT(column(output_.calls(rank, {"collective"}), "error"), ElementsAre(ncclInvalidUsage));
    EXPECT_THAT(column(output_.calls(rank, {"life-cycle"}), "name"), ElementsAre("Init", "Abort"));
  }
}

TEST_P(Calls, WithoutASequenceNumberHaveNoId) {
  run(traced(), [](Rank& me) {
    const Window window(me, 8);
    const Array mine(me, ascending(3, 0));
    EXPECT_OK(window.put(mine.data(), 3, 1 - me.rank));
    EXPECT_OK(signal_to(me, 1 - me.rank));
    EXPECT_OK(wait_for(me, 1 - me.rank, 2));
    EXPECT_OK(ncclCommSuspend(me.comm, NCCL_SUSPEND_MEM));
    EXPECT_OK(ncclCommResume(me.comm));
    EXPECT_OK(ncclCommFinalize(me.comm));
    me.destroy();
  });
  const std::vector<json> calls = output_.calls(0, {"one-sided", "life-cycle"});
  ASSERT_THAT(column(calls, "name"),
              ElementsAre("PutSignal", "Signal", "WaitSignal", "Init", "WindowRegister", "Suspend", "Resume",
                          "Finalize", "Destroy"));
  for (const json& call : calls) expect_fields(call, R"({"id": null, "seq": null, "error": null})"_json);
  expect_fields(calls[0], {{"bytes", 12}, {"peer", 1}, {"untimed", on_host() ? json() : json(true)}});
  expect_fields(calls[2], {{"count", 2}, {"peer", 1}});
  EXPECT_EQ(calls[4].at("count"), 32);
}

TEST(Waiting, IsThatOfACallWhichHadToBeTriedAgain) {
  const Output output;
  launch(output.for_job("trace", {.ranks = 1, .device = Device::host}), [](Rank&) {
    const auto [first, second] = local_pair();
    const MemberCall send{first, {.kind = Kind::send, .count = 1, .root = 1}};
    check_group({{second, {.kind = Kind::recv, .count = 1}}, send});
    check(first, send.call);
    check(second, {.kind = Kind::recv, .count = 1});
    for (const Member& member : {first, second}) EXPECT_OK(ncclCommDestroy(member.comm));
  });
  EXPECT_THAT(column(output.calls(1, {"p2p"}), "waiting_ns"), ElementsAre(testing::Gt(0), 0));
  EXPECT_THAT(column(output.events("phase"), "name"),
              testing::IsSupersetOf({"queued", "waiting", "transfer"}));
}

TEST(Children, NameTheirParentAndTheirMembersInTheFirstCommunicator) {
  const Output output;
  run(output.for_job("trace", {.ranks = 3}), [](Rank& me) {
    Member reversed{nullptr, 2 - me.rank, 3};
    ASSERT_OK(ncclCommSplit(me.comm, 4, -me.rank, &reversed.comm, nullptr));
    if (int excluded = 1; me.rank != excluded) {
      Member pair{nullptr, reversed.rank / 2, 2};
      ASSERT_OK(ncclCommShrink(reversed.comm, &excluded, 1, &pair.comm, nullptr, NCCL_SHRINK_DEFAULT));
      check(pair);
      EXPECT_OK(ncclCommDestroy(pair.comm));
    }
    me.meet();
    EXPECT_OK(ncclCommDestroy(reversed.comm));
  });
  std::map<json, json> members_by_instance;
  std::map<json, json> parents_by_members;
  for (const json& event : output.events("communicator")) {
    const json& described = event.at("args");
    members_by_instance[described.at("instance")] = described.at("members");
    parents_by_members[described.at("members")] = described.value("parent", json());
  }
  ASSERT_EQ(members_by_instance.size(), 3U);
  EXPECT_EQ(members_by_instance.at(parents_by_members.at({2, 0})), json({2, 1, 0}));
  EXPECT_EQ(members_by_instance.at(parents_by_members.at({2, 1, 0})), json({0, 1, 2}));
  EXPECT_EQ(output.calls(1, {"collective"}).at(0).at("id"),
            id_text(sdk::OperationIds("", std::array{2, 0}).collective(0)));
  std::map<json, json> by_name;
  for (const json& call : output.calls(2, {"life-cycle"})) by_name[call.at("name")] = call;
  expect_fields(by_name.at("Split"), {{"color", 4}, {"key", -2}, {"members", {0, 1, 2}}});
  expect_fields(by_name.at("Shrink"), R"({"excluded": [1], "members": [2, 1, 0]})"_json);
}

TEST(Children, OfAGrowCountTheirMembersAnew) {
  const Output output;
  launch(output.for_job("trace", {.ranks = 1, .device = Device::host}), [](Rank& me) {
    me.comm = me.connect().comm;
    ncclUniqueId id;
    ASSERT_OK(ncclCommGetUniqueId(me.comm, &id));
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    std::array<Member, 2> pair{{{nullptr, 0, 2}, {nullptr, 1, 2}}};
    EXPECT_EQ(ncclCommGrow(me.comm, 2, &id, -1, &pair[0].comm, &config), ncclInProgress);
    EXPECT_OK(ncclCommGrow(nullptr, 2, &id, 1, &pair[1].comm, nullptr));
    EXPECT_OK(settle(ncclInProgress, pair[0].comm));
    EXPECT_EQ(weftBarrier(pair[0].comm, nullptr), ncclInProgress);
    EXPECT_OK(weftBarrier(pair[1].comm, nullptr));
    for (const Member& member : pair) EXPECT_OK(ncclCommDestroy(member.comm));
    me.destroy();
  });
  std::map<json, json> by_name;
  for (const json& call : output.calls(0, {"life-cycle"})) by_name[call.at("name")] = call;
  expect_fields(by_name.at("Grow"), R"({"count": 2, "members": [0], "error": null})"_json);
  const std::string id = id_text(sdk::OperationIds("", std::array{0, 1}).collective(0));
  for (int rank = 0; rank < 2; ++rank)
    expect_fields(output.calls(rank, {"collective"}).at(0), {{"id", id}, {"async", rank == 0}});
}

TEST(Graphs, ShowTheirCallsOnceAndUntimed) {
  const Output output;
  run(emulated(output.for_job("trace")), [](Rank& me) {
    const Stream stream;
    Operation operation(me, {});
    void* graph = capture(me.device, stream, [&] { EXPECT_OK(operation.issue(stream.get())); });
    for (int i = 0; i < 2; ++i) expect_done(runtime().replay(me.device, graph, stream.get()));
    EXPECT_OK(stream.wait(me));
    expect_done(runtime().destroy_graph(me.device, graph));
  });
  const std::vector<json> calls = output.calls(0, {"collective"});
  ASSERT_EQ(calls.size(), 1U);
  expect_fields(calls[0], {{"captured", true}, {"untimed", true}, {"dur", 0}, {"seq", 0}});
}

TEST(DeviceClock, GoesByTheStampSeenSoonestUntilTheClocksMayHaveDrifted) {
  constexpr uint64_t kAhead = 1'800'000'000'000'000'000;
  gpu::DeviceClock clock;
  clock.notice(kAhead + 1'000, 900'000);
  clock.notice(kAhead + 899'000, 900'000);
  clock.notice(kAhead + 950'000, 1'900'000);
  EXPECT_EQ(clock.on_host(kAhead + 1'000), 2'000U);
  clock.notice(kAhead + 1'000'000'000, 1'000'050'000);
  EXPECT_EQ(clock.on_host(kAhead + 1'000'000'000), 1'000'050'000U);
}

Counted& counted() { return *static_cast<Counted*>(dlsym(dlopen(COUNTING_PROFILER, RTLD_NOW), "counted")); }

const Job kCounted{.device = Device::host, .settings = {{"NCCL_PROFILER_PLUGIN", COUNTING_PROFILER}}};

TEST(Extension, HearsOfACallThatHangsAndThenOfItsEnd) {
  run(kCounted, [](Rank& me) {
    if (me.rank == 0) {
      std::thread caller([&] { EXPECT_TRUE(failed(weftBarrier(me.comm, nullptr))); });
      EXPECT_TRUE(eventually([] { return __atomic_load_n(&counted().issues, __ATOMIC_ACQUIRE) == 2; }));
      EXPECT_EQ(counted().ends, 1);
      EXPECT_OK(ncclCommRevoke(me.comm, NCCL_REVOKE_DEFAULT));
      caller.join();
      EXPECT_EQ(counted().ends, 3);
      EXPECT_EQ(counted().notes, weftFuncInit + weftFuncBarrier + weftFuncRevoke);
    }
    me.meet();
  });
}

TEST(Extension, IsReadOnlyAsFarAsItsSizeSays) {
  launch(kCounted, [](Rank& me) {
    counted().table->size = offsetof(weftProfilerExtension_t, endCall);
    me.comm = me.connect().comm;
    check(me);
    me.destroy();
    EXPECT_EQ(counted().issues, 3);
    EXPECT_EQ(counted().ends, 0);
  });
}

TEST(Extension, ThatFailsIsTurnedOffAndTheJobGoesOn) {
  run(kCounted, [](Rank& me) {
    counted().result = ncclSystemError;
    const std::string warnings = warnings_of([&] {
      for (int i = 0; i < 3; ++i) check(me);
    });
    EXPECT_EQ(occurrences("issueCall", warnings), 1U) << warnings;
    EXPECT_EQ(counted().issues, 2);
    EXPECT_EQ(counted().ends, 2);
  });
}

}  // namespace
}  // namespace weft::test
