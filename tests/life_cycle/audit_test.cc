// The audit of two ranks, over real control connections, with ledgers and a clock that the test writes.
#include "comm/audit.h"

#include "life_cycle/helpers.h"

namespace weft::test {
namespace {

using bootstrap::ControlLock;
using bootstrap::Message;
using comm::Farewell;

class Auditor final : public host::Ledger, bootstrap::Mesh::Delegate {
 public:
  explicit Auditor(int rank) : Ledger({{.rank = rank, .ranks = 2, .communicator = "'c'"}}) {
    const ControlLock lock;
    mesh_.reset(new bootstrap::Mesh(rank, 2, 60s, failure_, *this));
    audit.emplace(*mesh_, *this);
  }

  static void connect(Auditor& first, Auditor& second) {
    const bootstrap::JobId id = bootstrap::JobId::make();
    for (Auditor* one : {&first, &second}) {
      const ControlLock lock;
      one->mesh_->apply(id, {.rank = one->options_.rank, .ranks = 2}, {});
    }
    ASSERT_TRUE(eventually([&] { return first.connected_ && second.connected_; }));
  }

  void begin(uint64_t bytes) { history_.record(history_.recorded(), {.bytes = bytes}); }
  host::Queue& queue(int which) {
    return which == 0 ? collectives_ : which == 1 ? pair().sends : pair().receives;
  }

  // What it finds.
  std::string tick(std::chrono::milliseconds now = {}) {
    const ControlLock lock;
    return error_of([&] { audit->tick(Clock::time_point(now)); });
  }

  void hear(Message message) { audit->on_message(1 - options_.rank, message); }
  void hear_calls(const std::vector<host::CallHistory::Entry>& calls) {
    hear(Message(bootstrap::Kind::latest_call, calls));
  }
  Message goodbye(Farewell how) const {
    return audit->goodbye(bootstrap::Kind::goodbye, 1 - options_.rank, how);
  }

  // The sequence numbers in each report that this rank has sent since the last look.
  std::vector<std::vector<uint64_t>> reports_to(Auditor& other) {
    {
      const ControlLock lock;
      mesh_->send(other.options_.rank, Message(bootstrap::Kind::receipt));
    }
    EXPECT_TRUE(eventually([&] { return other.caught_up_.exchange(false); }));
    return std::exchange(other.reports_, {});
  }

  std::optional<comm::Audit> audit;

 private:
  Pair& pair() { return pairs_[1 - options_.rank]; }
  void on_roster() override {}
  void on_connected() override { connected_ = true; }
  void on_tick(Clock::time_point /*now*/) override {}
  void on_message(int /*peer*/, Message& message) override {
    if (message.kind() == bootstrap::Kind::receipt) {
      caught_up_ = true;
      return;
    }
    std::vector<uint64_t>& report = reports_.emplace_back();
    for (const auto& call : message.take<std::vector<host::CallHistory::Entry>>())
      report.push_back(call.sequence);
  }

  Failure failure_;
  std::atomic<bool> connected_ = false;
  std::atomic<bool> caught_up_ = false;
  std::vector<std::vector<uint64_t>> reports_;
  bootstrap::LockedPtr<bootstrap::Mesh> mesh_;
};

void with_auditors(const std::function<void(Auditor& ours, Auditor& theirs)>& body) {
  run_alone([&] {
    Auditor ours(0);
    Auditor theirs(1);
    body(ours, theirs);
  });
}

TEST(Audit, ReportsEachCallOnceAndNotTooOften) {
  with_auditors([](Auditor& ours, Auditor& theirs) {
    Auditor::connect(ours, theirs);
    ours.tick(1000ms);
    ours.begin(1);
    ours.tick(1000ms);
    ours.begin(1);
    ours.tick(1399ms);
    ours.begin(1);
    ours.tick(1400ms);
    ours.begin(1);
    ours.tick(5000ms);
    ours.tick(9000ms);
    EXPECT_THAT(ours.reports_to(theirs), ElementsAre(ElementsAre(0), ElementsAre(1, 2), ElementsAre(3)));
  });
}

TEST(Audit, ComparesACallOnceThisRankHasBegunIt) {
  with_auditors([](Auditor& ours, Auditor& theirs) {
    for (const uint64_t bytes : {1, 2, 3}) theirs.begin(bytes);
    ours.hear_calls(theirs.history().since(0));
    for (const uint64_t bytes : {1, 2}) {
      ours.begin(bytes);
      EXPECT_EQ(ours.tick(), "");
    }
    ours.begin(4);
    EXPECT_THAT(ours.tick(), HasSubstr("disagree on count: call 2 of rank 0"));
  });
}

TEST(Audit, ComparesTheCallsInAGoodbyeAndSeesADifferenceBeforeThoseItHears) {
  with_auditors([](Auditor& ours, Auditor& theirs) {
    theirs.begin(1);
    ours.begin(2);
    ours.hear(theirs.goodbye(Farewell::destroyed));
    EXPECT_THAT(ours.tick(), HasSubstr("disagree on count: call 0 of rank 0"));
    theirs.begin(3);
    ours.begin(3);
    theirs.hear_calls(ours.history().since(1));
    EXPECT_THAT(theirs.tick(),
                HasSubstr("rank 1 and rank 0 of communicator 'c' disagree on a collective before call 1"));
  });
}

TEST(Audit, KeepsTheOldestCallsOfARankThatRunsAheadAndMakesRoomAsItCatchesUp) {
  constexpr uint64_t kLength = host::CallHistory::kLength;
  with_auditors([](Auditor& ours, Auditor& theirs) {
    // Of these, the second batch is dropped for the third. The one that differs is in it.
    for (uint64_t call = 0; call < 3 * kLength; ++call) {
      theirs.begin(call == kLength + 1 ? 2 : 1);
      if (call % kLength == kLength - 1) ours.hear_calls(theirs.history().since(0));
    }
    for (uint64_t call = 0; call <= 2 * kLength; ++call) {
      ours.begin(1);
      EXPECT_EQ(ours.tick().empty(), call < 2 * kLength) << call;
    }
  });
  with_auditors([](Auditor& ours, Auditor& theirs) {
    // A call that is heard twice takes one place, and none once it is compared.
    for (uint64_t call = 0; call < 2 * kLength; ++call) {
      theirs.begin(call == 2 * kLength - 4 ? 2 : 1);
      ours.hear_calls(theirs.history().since(call - std::min<uint64_t>(call, 1)));
      if (call >= kLength) continue;
      ours.begin(1);
      EXPECT_EQ(ours.tick(), "");
    }
    while (ours.history().recorded() < 2 * kLength) ours.begin(1);
    EXPECT_THAT(ours.tick(), HasSubstr("disagree on count"));
  });
  with_auditors([](Auditor& ours, Auditor& theirs) {
    theirs.begin(2);
    for (uint64_t call = 0; call <= kLength; ++call) ours.begin(1);
    ours.hear_calls(theirs.history().since(0));
    EXPECT_EQ(ours.tick(), "") << "it is too long ago to compare";
  });
}

TEST(Audit, NamesARankThatLeftWithoutItsPart) {
  const std::tuple<Farewell, int, int, const char*> cases[] = {
      {Farewell::destroyed, 0, 0,
       "rank 1 destroyed its communicator without its part in collective 5 of rank 0"},
      {Farewell::revoked, 1, 2, "rank 1 revoked its communicator without its part in Send 5 of rank 0"},
      {Farewell::exited, 2, 1, "rank 1 exited without its part in Recv 5 of rank 0"}};
  for (const auto& one : cases) {
    with_auditors([&](Auditor& ours, Auditor& theirs) {
      const auto& [how, our_queue, their_queue, text] = one;
      ours.queue(our_queue).issued = theirs.queue(their_queue).completed = 5;
      ours.hear(theirs.goodbye(how));
      EXPECT_EQ(ours.tick(), "");
      ++ours.queue(our_queue).issued;
      EXPECT_EQ(ours.tick(), text);
    });
  }
  with_auditors([](Auditor& ours, Auditor& theirs) {
    ours.hear(theirs.goodbye(Farewell::interrupted));
    EXPECT_EQ(ours.tick(), "rank 1 aborted its communicator in the middle of a call");
  });
}

TEST(Audit, WarnsOfTheFirstNameThatDiffers) {
  const auto warnings = [](const std::vector<const char*>& names) {
    bootstrap::Roster roster;
    for (const char* name : names) roster.push_back({.communicator = name});
    return warnings_of([&] { comm::compare_names(roster); });
  };
  EXPECT_EQ(warnings({"a", "a"}), "");
  EXPECT_THAT(warnings({"a", "a", "b", "c"}),
              AllOf(HasSubstr(R"(rank 0 gave "a" and rank 2 gave "b")"), Not(HasSubstr("rank 3"))));
  EXPECT_THAT(warnings({"a", "b"}), HasSubstr(R"(rank 0 gave "a" and rank 1 gave "b")"));
}

}  // namespace
}  // namespace weft::test
