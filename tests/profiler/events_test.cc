// What profilers of each ABI version are told about real jobs.
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <unistd.h>
#include <weft.h>
#include <weft/abi/profiler.h>

#include <map>
#include <span>

#include "profiler/fake_profiler.h"
#include "support/driver.h"
#include "support/results.h"

namespace weft::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::array kTypeNames{"Group",    "Coll",      "P2p",      "ProxyOp", "ProxyStep", "ProxyCtrl",
                                "KernelCh", "NetPlugin", "GroupApi", "CollApi", "P2pApi",    "KernelLaunch"};

// One fake profiler, as the calling rank has it.
class Fake {
 public:
  explicit Fake(int version) : Fake("profiler-v" + std::to_string(version)) {}
  explicit Fake(const std::string& name)
      : notes_(*static_cast<Notes*>(
            dlsym(dlopen((FAKES "/libnccl-" + name + ".so").c_str(), RTLD_NOW), "fake_notes"))) {}

  Notes* operator->() const { return &notes_; }
  std::span<const Note> all() const { return {notes_.notes, notes_.count}; }

  std::vector<const Note*> starts(int type) const {
    std::vector<const Note*> found;
    for (const Note& note : all()) {
      if (note.action == kStart && note.type == type) found.push_back(&note);
    }
    return found;
  }

  std::vector<const Note*> states(const Note* event) const {
    std::vector<const Note*> found;
    for (const Note& note : all()) {
      if (note.action == kState && note.event == event) found.push_back(&note);
    }
    return found;
  }

  // Such as "Coll<CollApi" for a start under that parent, "22" for a state and "/Coll" for a stop.
  std::string story() const {
    const auto name = [](const Note* event) {
      return std::string(kTypeNames.at(__builtin_ctz(event->type)));
    };
    std::string text;
    for (const Note& note : all()) {
      if (!text.empty()) text += " ";
      if (note.action == kStart)
        text += name(&note) + (note.parent != nullptr ? "<" + name(note.parent) : "");
      if (note.action == kState) text += std::to_string(note.type);
      if (note.action == kStop) text += "/" + name(note.event);
    }
    return text;
  }

  void expect_one_stop_for_each_start() const {
    std::map<const Note*, int> stops;
    for (const Note& note : all()) {
      EXPECT_EQ(stops[note.event], 0) << "told of a stopped event: " << story();
      if (note.action == kStop) ++stops[note.event];
    }
    for (const auto& [event, count] : stops) EXPECT_EQ(count, 1) << story();
  }

 private:
  Notes& notes_;
};

Job profiled(const char* profilers, Job job = {}) {
  job.settings.push_back({"WEFT_PLUGIN_PATH", FAKES});
  job.settings.push_back({"NCCL_PROFILER_PLUGIN", profilers});
  return job;
}

constexpr const char* kEveryVersion = "v1,v2,v3,v4,v5,v6,v7";
constexpr const char* kWholeStory =
    "GroupApi 23 CollApi<GroupApi /CollApi 24 KernelLaunch<GroupApi /KernelLaunch Group Coll<CollApi /Coll "
    "/Group "
    "/GroupApi KernelCh<Coll 22 /KernelCh";

std::string stderr_of(const std::function<void()>& body) {
  testing::internal::CaptureStderr();
  body();
  return testing::internal::GetCapturedStderr();
}

TEST(Profilers, OfEveryVersionHearWhatTheyKnowOfACollective) {
  launch(profiled(kEveryVersion, {.ranks = 3, .settings = {{"NCCL_ALGO", "Ring"}}}), [](Rank& me) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    std::string name = "a name that is too long to be stored in place";
    config.commName = name.c_str();
    ASSERT_OK(ncclCommInitRankConfig(&me.comm, me.size, me.share_id(), me.rank, &config));
    name.assign(name.size(), '?');
    check(me, {.kind = Kind::reduce, .count = 77, .root = 2});
    for (int version = 1; version <= 7; ++version) {
      SCOPED_TRACE(version);
      const Fake fake(version);
      const std::string early = "Group Coll<Group /Coll /Group";
      EXPECT_EQ(fake.story(), version <= 2   ? early
                              : version == 3 ? early + " KernelCh<Coll /KernelCh"
                              : version == 4 ? early + " KernelCh<Coll 22 /KernelCh"
                                             : kWholeStory);
      const Note& call = *fake.starts(ncclProfileColl).at(0);
      EXPECT_STREQ(call.function, "Reduce");
      EXPECT_STREQ(call.datatype, "ncclFloat32");
      EXPECT_STREQ(call.algorithm, "RING");
      EXPECT_THAT((std::array{call.rank, call.peer, static_cast<int>(call.count)}),
                  ElementsAre(me.rank, 2, 77));
      EXPECT_EQ(version >= 5 ? call.group : call.parent, fake.starts(ncclProfileGroup).at(0));
      EXPECT_STREQ(fake->name, "a name that is too long to be stored in place");

      EXPECT_EQ(fake->id, Fake(7)->id);
      if (version >= 4) {
        EXPECT_THAT((std::array{fake->machines, fake->ranks, fake->rank}), ElementsAre(1, 3, me.rank));
      }
    }
    uint64_t first_ranks_id = Fake(7)->id;
    EXPECT_OK(ncclBcast(&first_ranks_id, 1, ncclUint64, 0, me.comm, nullptr));
    EXPECT_EQ(first_ranks_id, Fake(7)->id);
    me.destroy();
  });
}

TEST(Profilers, HearTheTagOfTheCallThatHasOne) {
  run(profiled("v7"), [](Rank& me) {
    ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
    config.userProfilerTag = 77;
    int value = 0;
    EXPECT_OK(ncclAllReduceConfig(&value, &value, 1, ncclInt32, ncclSum, me.comm, nullptr, &config));
    EXPECT_OK(ncclAllReduce(&value, &value, 1, ncclInt32, ncclSum, me.comm, nullptr));
    const auto calls = Fake(7).starts(ncclProfileColl);
    EXPECT_THAT((std::array{calls.at(0)->tag, calls.at(1)->tag}), ElementsAre(77, 0));
  });
}

TEST(Profilers, KernelEventsTimeTheWorkAndNotTheQueueing) {
  run(profiled("v7"), [](Rank& me) {
    const auto now = [] {
      return static_cast<uint64_t>(
          std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count());
    };
    weftStream_t stream = nullptr;
    ASSERT_OK(weftStreamCreate(&stream));
    Operation operation(me, {});
    const uint64_t before = now();
    if (me.rank == 0) {
      EXPECT_OK(operation.issue(stream));
    }
    me.meet();
    const uint64_t met = now();
    me.meet();
    if (me.rank == 1) {
      EXPECT_OK(operation.issue(stream));
    }
    EXPECT_OK(weftStreamDestroy(stream));
    const Fake fake(7);
    ASSERT_EQ(fake.story(), kWholeStory);
    const Note* kernel = fake.starts(ncclProfileKernelCh)[0];
    const uint64_t ended = fake.states(kernel)[0]->number;
    EXPECT_TRUE(before <= kernel->number && kernel->number <= ended && met <= ended && ended <= now());
  });
}

TEST(Profilers, HearOfAGroupOnceAndOfNoEmptyCollective) {
  run(profiled("v1,v7"), [](Rank& me) {
    check(me, {.count = 0});
    EXPECT_EQ(Fake(7).story(), "");
    check(me);
    const int peer = 1 - me.rank;
    check_group({{me, {.kind = Kind::send, .count = 5, .root = peer}},
                 {me, {.kind = Kind::recv, .count = 5, .root = peer}},
                 {me, {.kind = Kind::all_to_all}},
                 {me, {}}});
    for (const int version : {1, 7}) {
      const Fake fake(version);
      fake.expect_one_stop_for_each_start();
      EXPECT_EQ(fake.starts(ncclProfileGroup).size(), 2U);
      std::vector<std::string> calls;
      for (const Note* call : fake.starts(ncclProfileColl))
        calls.push_back(call->function + std::to_string(call->number));
      for (const Note* call : fake.starts(ncclProfileP2p))
        calls.push_back(call->function + std::to_string(call->count));
      EXPECT_THAT(calls, ElementsAre("AllReduce0", version == 1 ? "SendRecv0" : "AlltoAll0", "AllReduce1",
                                     "Send5", "Recv5"));
      EXPECT_EQ(fake.starts(ncclProfileP2p).at(0)->peer, peer);
    }
    EXPECT_THAT(Fake(7).story(),
                HasSubstr("GroupApi 23 P2pApi<GroupApi /P2pApi P2pApi<GroupApi /P2pApi CollApi"));
    EXPECT_EQ(Fake(7).starts(ncclProfileKernelCh).size(), 5U);
  });
}

TEST(Profilers, HaveAMaskEachWhichBringsAncestorsAndMayChange) {
  run(profiled("v4,v6,v7"), [](Rank& me) {
    *Fake(4)->mask = 0;
    *Fake(6)->mask = ncclProfileCollApi;
    *Fake(7)->mask = ncclProfileKernelCh;
    check(me);
    EXPECT_EQ(Fake(4).story(), "");
    EXPECT_EQ(Fake(6).story(), "GroupApi 23 CollApi<GroupApi /CollApi 24 /GroupApi");
    EXPECT_EQ(Fake(7).story(),
              "GroupApi 23 CollApi<GroupApi /CollApi 24 Group Coll<CollApi /Coll /Group /GroupApi "
              "KernelCh<Coll 22 /KernelCh");
    *Fake(4)->mask = ncclProfileGroup;
    check(me);
    EXPECT_EQ(Fake(4).story(), "Group /Group");
  });
}

TEST(Profilers, HearOfEachMessageThatCrossesTheNetwork) {
  const Job job{.ranks = 3,
                .route = Route::mixed,
                .settings = {{"NCCL_BUFFSIZE", "16K"}, {"NCCL_NET_PLUGIN", "reporting"}}};
  run(profiled(kEveryVersion, job), [](Rank& me) {
    check(me, {.kind = Kind::all_to_all, .count = 2500});
    const Fake fake(7);
    const std::vector<const Note*> flows = fake.starts(ncclProfileProxyOp);
    EXPECT_EQ(flows.size(), me.rank == 1 ? 4U : 2U);
    for (const Note* flow : flows) {
      EXPECT_EQ(flow->parent, fake.starts(ncclProfileColl).at(0));
      EXPECT_NE(flow->peer % 2, me.rank % 2);
      EXPECT_EQ(flow->number, static_cast<uint64_t>(getpid()));
      EXPECT_EQ(fake.states(flow).at(0)->type, ncclProfilerProxyOpInProgress_v4);
      size_t steps = 0;
      size_t bytes = 0;
      for (const Note* step : fake.starts(ncclProfileProxyStep)) {
        if (step->parent != flow) continue;
        EXPECT_EQ(step->number, steps++);
        std::vector<int> states;
        for (const Note* state : fake.states(step)) states.push_back(state->type);
        EXPECT_EQ(states,
                  (flow->function == std::string("Send") ? std::vector{8, 20, 9} : std::vector{10, 11, 12}));
        bytes += fake.states(step).back()->number;
      }
      EXPECT_THAT((std::array{steps, flow->count, bytes}), ElementsAre(3, 3, 10'000));
    }
    EXPECT_THAT(fake.story(), HasSubstr("NetPlugin<ProxyStep 21"));
    EXPECT_EQ(fake.starts(ncclProfileNetPlugin).at(0)->number, 0x20001U);
    EXPECT_THAT(Fake(2).story(), AllOf(HasSubstr("ProxyOp<Coll ProxyStep<ProxyOp"),
                                       Not(HasSubstr("NetPlugin")), Not(HasSubstr(" 20"))));

    check_every_collective(me, {1, 5000});
    for (int version = 1; version <= 7; ++version) Fake(version).expect_one_stop_for_each_start();
  });
}

TEST(Profilers, GetAStopForEachStartOnAbort) {
  const Job job{.route = Route::sockets, .settings = {{"NCCL_NET_PLUGIN", "reporting"}}};
  run(profiled("v3,v7", job), [](Rank& me) {
    check(me);
    if (me.rank == 0) {
      weftStream_t stream = nullptr;
      ASSERT_OK(weftStreamCreate(&stream));
      Operation stuck(me, {});
      Operation queued(me, {});
      EXPECT_OK(stuck.issue(stream));
      EXPECT_OK(queued.issue(stream));
      EXPECT_EQ(weftStreamSynchronize(stream, 200), ncclTimeout);
      me.abort();
      EXPECT_TRUE(failed(weftStreamSynchronize(stream, -1)));
      EXPECT_OK(weftStreamDestroy(stream));
      for (const int version : {3, 7}) Fake(version).expect_one_stop_for_each_start();
      const Fake fake(7);
      const std::vector<const Note*> kernels = fake.starts(ncclProfileKernelCh);
      EXPECT_EQ(fake.starts(ncclProfileColl).size(), 3U);
      for (size_t i = 0; i < kernels.size(); ++i) EXPECT_EQ(fake.states(kernels[i]).size(), i == 0 ? 1U : 0U);
      EXPECT_EQ(fake->finalizes, 1);
    }
    me.meet();
    if (me.rank == 1) me.abort();
  });
}

TEST(Profilers, GetAStopForEachStartInAGroupThatFails) {
  run(profiled("v7"), [](Rank& me) {
    Operation operation(me, {});
    EXPECT_OK(ncclGroupStart());
    EXPECT_OK(operation.issue());
    EXPECT_ERROR(ncclSend(nullptr, 0, ncclInt8, 9, me.comm, nullptr), ncclInvalidArgument, "peer");
    EXPECT_ERROR(ncclGroupEnd(), ncclInvalidArgument, "peer");
    EXPECT_EQ(Fake(7).story(), "GroupApi 23 CollApi<GroupApi /CollApi 24 /GroupApi");
  });
}

TEST(Profilers, AreFoundInTheNetPluginsLibraryUnlessTurnedOff) {
  for (const std::string setting : {"", "none"}) {
    run(profiled(setting.c_str(), {.settings = {{"NCCL_NET_PLUGIN", "reporting"}}}), [&](Rank& me) {
      check(me);
      EXPECT_EQ(Fake("net-reporting").story(), setting.empty() ? kWholeStory : "");
    });
  }
}

TEST(Profilers, PairEachInitWithOneFinalize) {
  launch(profiled("v1,v7"), [](Rank& me) {
    for (int made = 1; made <= 2; ++made) {
      const Member member = me.connect();
      check(member);
      EXPECT_OK(ncclCommDestroy(member.comm));
      for (const int version : {1, 7}) {
        EXPECT_THAT((std::array{Fake(version)->inits, Fake(version)->finalizes}), ElementsAre(made, made));
        EXPECT_EQ(Fake(version).starts(ncclProfileColl).size(), static_cast<size_t>(made));
      }
    }
  });
}

TEST(Profilers, KeepTheirMaskInAForkedChild) {
  run(profiled("v7", {.ranks = 1}), [](Rank& me) {
    me.destroy();  // TSan cannot follow the child of a process with threads.
    const int* parents_mask = Fake(7)->mask;
    run_alone([&] {
      ncclComm_t comm = nullptr;
      ASSERT_OK(ncclCommInitAll(&comm, 1, nullptr));
      EXPECT_EQ(Fake(7)->mask, parents_mask);
      EXPECT_OK(ncclCommDestroy(comm));
    });
  });
}

TEST(Profilers, ThatCannotBeUsedAreLeftOutWithOneWarningEach) {
  launch(profiled("absent, v7, v7, libnccl-net-socket.so"), [](Rank& me) {
    for (int made = 1; made <= 2; ++made) {
      Member member;
      const std::string warnings = stderr_of([&] { member = me.connect(); });
      check(member);
      EXPECT_OK(ncclCommDestroy(member.comm));
      if (made == 1) {
        EXPECT_EQ(Fake(7).story(), kWholeStory);
        EXPECT_THAT(warnings,
                    AllOf(HasSubstr(FAKES "/libnccl-profiler-absent.so"), HasSubstr("in the list already"),
                          HasSubstr("does not export ncclProfiler_vN; Weft accepts v1 to v7")));
      } else {
        EXPECT_EQ(warnings, "");
      }
    }
  });
}

TEST(Profilers, ThatFailAreTurnedOff) {
  for (const char* habit : {"fails init", "fails at Coll"}) {
    const auto on_rank_1 = [&](int rank) { setenv("FAKE_PROFILER", rank == 1 ? habit : "", 1); };
    launch(profiled("v7", {.prepare = on_rank_1}), [&](Rank& me) {
      const std::string warnings = stderr_of([&] {
        const Member member = me.connect();
        check(member);
        check(member);
        EXPECT_OK(ncclCommDestroy(member.comm));
      });
      const Fake fake(7);
      fake.expect_one_stop_for_each_start();
      EXPECT_EQ(fake->inits, fake->finalizes);
      const bool started = habit != std::string("fails init");
      EXPECT_EQ(fake.starts(ncclProfileGroup).size(), me.rank == 0 ? 2U : started ? 1U : 0U);
      if (me.rank == 1) {
        EXPECT_THAT(warnings,
                    HasSubstr(started ? "startEvent failed with code 3" : "init failed with code 2"));
      }
    });
  }
}

TEST(Profilers, MayDeclineAnEventOrHaveNoContext) {
  run(profiled("v4", {.settings = {{"FAKE_PROFILER", "declines Coll"}}}), [](Rank& me) {
    check(me);
    EXPECT_EQ(Fake(4).story(), "Group /Group KernelCh 22 /KernelCh");
  });
  run(profiled("v7", {.settings = {{"FAKE_PROFILER", "has no context"}}}), [](Rank& me) {
    check(me);
    me.destroy();
    EXPECT_EQ(Fake(7).story(), kWholeStory);
  });
}

}  // namespace
}  // namespace weft::test
