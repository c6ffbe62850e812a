// How two calls are told apart and described, with no communicator around them.
#include "host/call_check.h"

#include <sys/time.h>

#include <csignal>

#include "life_cycle/helpers.h"

namespace weft::test {
namespace {

using host::CallHistory;
using link::CallId;
using params::Checking;
using schedule::Collective;

struct Sketch {
  Collective collective = Collective::reduce;
  size_t count = 6;
  ncclDataType_t type = ncclInt32;
  int root = 0;
  host::Operator op = host::Operator::sum;
  schedule::Algorithm algorithm = schedule::Algorithm::ring;
  schedule::Protocol protocol = schedule::Protocol::simple;
  uint8_t channels = 2;
  size_t slice = 2048;

  host::Call call() const {
    host::Call made(collective, nullptr, nullptr, count, type, root);
    made.op = op;
    return made;
  }
  CallId id() const {
    return host::identify(
        call(), {.algorithm = algorithm, .protocol = protocol, .channels = channels, .slice = slice});
  }
};

CallId id_of(const Sketch& sketch) { return sketch.id(); }

std::string verdict(const CallId& ours, const CallId& theirs, bool compared = true) {
  return error_of(
      [&] { host::CallCheck(Checking::always, "'c'", 3).expect_same(ours, 4, theirs, compared); });
}

TEST(CallId, GivesTheFieldsThatItsCallHas) {
  using enum Collective;
  const auto fields = [](const Sketch& sketch) { return host::fields_of(sketch.id()); };
  EXPECT_THAT(fields({.root = 5, .op = host::Operator::max}),
              ElementsAre("Reduce", "ncclInt32", "6", "ncclMax", "5", "Ring", "Simple", "2", "8192"));
  EXPECT_THAT(fields({broadcast, 1, ncclInt8}),
              ElementsAre("Broadcast", "ncclInt8", "1", "", "0", "Ring", "Simple", "2", "2048"));
  EXPECT_THAT(fields({all_gather}),
              ElementsAre("AllGather", "ncclInt32", "6", "", "", "Ring", "Simple", "2", "2048"));
  EXPECT_THAT(fields({all_reduce, 0}),
              ElementsAre("AllReduce", "ncclInt32", "0", "ncclSum", "", "", "", "", ""));
  EXPECT_THAT(fields({gather}), ElementsAre("Gather", "ncclInt32", "6", "", "0", "", "", "", ""));
  EXPECT_THAT(fields({barrier}), ElementsAre("Barrier", "", "", "", "", "", "", "", ""));
  EXPECT_THAT(host::fields_of(host::identify_forgone(Sketch().call())),
              ElementsAre("Reduce", "ncclInt32", "6", "ncclSum", "0", "", "", "", ""));
  EXPECT_EQ(host::describe(id_of({.root = 5})), "Reduce(count 6, ncclInt32, ncclSum, root 5)");
  EXPECT_EQ(host::describe(id_of({scatter, size_t{1} << 40})),
            "Scatter(count 1099511627776, ncclInt32, root 0)");
  EXPECT_EQ(host::describe(id_of({all_to_all})), "AlltoAll(count 6, ncclInt32)");
  EXPECT_EQ(host::describe(id_of({barrier})), "Barrier");
  EXPECT_THAT(host::describe({.arguments = ~0U}), testing::StartsWith(schedule::kCollectiveNames.back()));
}

TEST(CallId, OfAnEmptyCallHasNoScheduleAndOfARecvIsItsSends) {
  EXPECT_EQ(id_of({.count = 0}).bytes, 0U);
  EXPECT_EQ(id_of({.collective = Collective::recv, .root = 1}),
            id_of({.collective = Collective::send, .root = 2}));
  EXPECT_EQ(std::bit_cast<host::Arguments>(id_of({Collective::recv}).arguments).root, 0U);
  EXPECT_EQ(
      verdict(id_of({Collective::recv}), id_of({Collective::send, 7})),
      "ranks of communicator 'c' disagree on count: call 0 of rank 3 is Recv(count 6, ncclInt32), and call 0 "
      "of rank 4 is Send(count 7, ncclInt32)");
}

TEST(CallsThatDiffer, AreToldByTheFirstFieldThatMatters) {
  using enum Collective;
  const std::tuple<Sketch, Sketch, const char*> cases[] = {
      {{}, {all_reduce}, "the collective"},
      {{}, {.type = ncclFloat32}, "datatype"},
      {{gather}, {gather, 6, ncclInt8}, "datatype"},
      {{gather}, {gather, 24, ncclInt8, 1}, "root"},
      {{}, {.count = 7}, "count"},
      {{}, {.op = host::Operator::product}, "op"},
      {{}, {.root = 1}, "root"},
      {{}, {.algorithm = schedule::Algorithm::tree}, "the algorithm"},
      {{}, {.protocol = schedule::Protocol::ll}, "the protocol"},
      {{}, {.channels = 3}, "the channels"},
      {{}, {.slice = 1024}, "the chunk size"}};
  for (const auto& [ours, theirs, field] : cases) {
    EXPECT_THAT(verdict(ours.id(), theirs.id()), HasSubstr(fmt::format("disagree on {}:", field)));
    EXPECT_EQ(verdict(ours.id(), ours.id()), "");
  }
  EXPECT_THAT(verdict(id_of({}), host::identify_forgone(Sketch().call())),
              HasSubstr("rank 3 runs Ring/Simple (channels 2, chunkBytes 8192), and rank 4 runs nothing"));
  EXPECT_THAT(verdict(id_of({}), id_of({.root = 1})), HasSubstr("call 0 of rank 3 is Reduce("));
  CallId later = id_of({});
  later.sequence = 1;
  EXPECT_THROW(host::CallCheck(Checking::always, "", 0).expect_same(id_of({}), 1, later), link::Symptom);
}

TEST(CallsThatDiffer, PassUncomparedUnlessTheirMessagesWould) {
  const CallId other = id_of({.type = ncclFloat32, .root = 1, .op = host::Operator::product});
  EXPECT_EQ(warnings_of([&] { EXPECT_EQ(verdict(id_of({}), other, false), ""); }), "");
  EXPECT_NE(verdict(id_of({}), id_of({.count = 7}), false), "");
  const auto bits = std::bit_cast<host::Arguments>(host::significant_bits(other, false));
  EXPECT_EQ(bits.type | bits.op | bits.root, 0U);
}

TEST(CallsThatDiffer, OnlyInATypeThatNothingReducesGetOneWarning) {
  const CallId ours = id_of({Collective::gather});
  const CallId theirs = id_of({Collective::gather, 24, ncclInt8});
  const host::CallCheck check(Checking::first, "", 0);
  EXPECT_EQ(warnings_of([&] { check.expect_same(ours, 1, ours); }), "");
  EXPECT_THAT(warnings_of([&] { check.expect_same(ours, 1, theirs); }), HasSubstr("datatype"));
  EXPECT_EQ(warnings_of([&] { check.expect_same(ours, 1, theirs); }), "");
  EXPECT_EQ(warnings_of([&] { host::CallCheck(Checking::off, "", 0).expect_same(ours, 1, theirs); }), "");
}

TEST(CallsThatDiffer, WaitForAVerdictUntilItComesOrIsOverdue) {
  Failure failure;
  const double share = core_share_during(
      [&] { EXPECT_GE(time_of([&] { host::await_verdict(failure); }), host::kTimeToExplain); });
  EXPECT_LT(share, 0.1);
  failure.raise({ncclRemoteError, "a verdict"});
  EXPECT_TRUE(is_ever_within(host::kTimeToExplain / 2, [&] { host::await_verdict(failure); }));
}

TEST(CheckingFirst, RemembersSeveralShapes) {
  host::CallCheck check(Checking::first, "", 0);
  for (const bool is_new : {true, false}) {
    for (const size_t count : {1, 2, 3}) EXPECT_EQ(check.is_due(id_of({.count = count})), is_new);
    EXPECT_EQ(check.is_due({}), is_new);
  }
  EXPECT_FALSE(host::CallCheck(Checking::off, "", 0).is_due(id_of({})));
}

TEST(CallHistory, KeepsTheLatestCalls) {
  CallHistory history;
  EXPECT_FALSE(history.find(0));
  for (uint32_t sequence = 0; sequence < 40; ++sequence) {
    history.record(sequence, {0, sequence + 100, sequence + 200});
    EXPECT_EQ(history.recorded(), sequence + 1);
    EXPECT_EQ(history.since(0).size(), std::min<size_t>(sequence + 1, CallHistory::kLength));
  }
  EXPECT_FALSE(history.find(7));
  EXPECT_FALSE(history.find(40));
  EXPECT_EQ(history.find(8).value_or(CallHistory::Entry()).call, (CallId{8, 108, 208}));
  ASSERT_EQ(history.since(38).size(), 2U);
  EXPECT_EQ(history.since(38).back().sequence, 39U);
  constexpr uint64_t kFar = uint64_t{1} << 50;
  history.record(kFar, {});
  EXPECT_EQ(history.since(0).size(), 1U);
}

TEST(CallHistory, HasADigestOfAllThatWasComparedAndMatters) {
  const auto digest = [](const std::vector<Sketch>& calls, bool compared = true) {
    CallHistory history;
    for (const Sketch& call : calls) history.record(history.recorded(), call.id(), compared);
    return history.since(0).back().digest;
  };
  std::set<uint64_t> digests;
  for (int root = 0; root < 16; ++root) {
    for (size_t count = 0; count < 16; ++count) digests.insert(digest({{.count = count, .root = root}, {}}));
  }
  EXPECT_EQ(digests.size(), 256U);
  EXPECT_EQ(digest({{Collective::gather}}), digest({{Collective::gather, 24, ncclInt8}}));
  EXPECT_EQ(digest({{}}, false), digest({{.root = 1}}, false));
}

// A timer's handler stands in for the other thread, so that one core is enough to interleave the two.
TEST(CallHistory, GivesNoEntryThatIsHalfWritten) {
  static CallHistory history;
  static std::atomic<int> torn = 0;
  static std::atomic<int> interruptions = 0;
  static constexpr auto kWrite = [] { history.record(history.recorded(), {.bytes = history.recorded()}); };
  static constexpr auto kRead = [](uint64_t sequence) {
    if (const auto entry = history.find(sequence); entry && entry->call.bytes != sequence) ++torn;
  };
  const auto interleave = [](void (*work)(), void (*interruption)(int)) {
    run_alone([&] {
      std::signal(SIGALRM, interruption);
      const itimerval often{{0, 50}, {0, 50}};
      setitimer(ITIMER_REAL, &often, nullptr);
      while (interruptions < 2000) work();
      std::signal(SIGALRM, SIG_IGN);
      EXPECT_EQ(torn, 0);
    });
  };
  interleave(kWrite, [](int) {
    kRead(0);
    kRead(history.recorded() - std::min<uint64_t>(history.recorded(), CallHistory::kLength));
    ++interruptions;
  });
  interleave([] { kRead(history.recorded()); },
             [](int) {
               kWrite();
               ++interruptions;
             });
}

}  // namespace
}  // namespace weft::test
