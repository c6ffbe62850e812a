// Send and Recv, and the groups that make calls advance together.
#include <gtest/gtest.h>
#include <weft.h>

#include <algorithm>
#include <thread>

#include "support/driver.h"
#include "support/process.h"
#include "support/results.h"

namespace weft::test {
namespace {

Call send_to(int peer, size_t count, uint64_t seed = 0, Memory memory = Memory::heap) {
  return {.kind = Kind::send, .count = count, .root = peer, .memory = memory, .seed = seed};
}

Call recv_from(int peer, size_t count, uint64_t seed = 0, Memory memory = Memory::heap) {
  return {.kind = Kind::recv, .count = count, .root = peer, .memory = memory, .seed = seed};
}

void run_on_each_route(int ranks, const Body& body) {
  for (const Route route : kRoutes) run({.ranks = ranks, .route = route}, body);
  run({.ranks = ranks, .hosting = Hosting::threads}, body);
  run({.ranks = ranks, .prepare = [](int) { pin_to_one_processor(); }}, body);
}

TEST(SendRecv, PairInOrderWhetherGroupedOrNot) {
  run_on_each_route(2, [](Rank& me) {
    for (const int grouping_ranks : {0b00, 0b01, 0b10, 0b11}) {
      std::vector<MemberCall> calls;
      uint64_t seed = 100 * grouping_ranks;
      for (const size_t count : std::vector<size_t>{5, 5, 0, kBulk, 1, 0, 0, 4099, 4099, 70'001, 5}) {
        ++seed;
        const Memory memory = kMemories[(seed + me.rank) % kMemories.size()];
        calls.push_back(
            {me, me.rank == 0 ? send_to(1, count, seed, memory) : recv_from(0, count, seed, memory)});
      }
      if (((grouping_ranks >> me.rank) & 1) != 0) {
        check_group(calls);
      } else {
        for (const MemberCall& each : calls) check(me, each.call);
      }
    }
  });
}

// Once the link exists these skip the queue, until it is full or the receiver has to wait.
TEST(SendRecv, ShortOnesKeepTheirOrderWhereverTheyMustWait) {
  run({}, [](Rank& me) {
    uint64_t seed = 0;
    for (const int each_way : {1, 1, 3, 50, 2, 1}) {
      std::vector<MemberCall> calls;
      for (int i = 0; i < each_way; ++i) {
        const size_t count = ++seed * 37 % 121;
        calls.push_back({me, recv_from(1 - me.rank, count, seed)});
        calls.push_back({me, send_to(1 - me.rank, count, seed)});
      }
      check_group(calls);
    }
  });
}

TEST(SendRecv, AShortOneWaitsBehindOneOnAStreamAndIsStillChecked) {
  run({}, [](Rank& me) {
    const auto transfer = me.rank == 0 ? send_to : recv_from;
    const auto of = [&](size_t count) { return transfer(1 - me.rank, count, count, Memory::heap); };
    check(me, of(1));
    Operation first(me, of(kBulk));
    const Stream stream;
    EXPECT_OK(first.issue(stream.get()));
    check(me, of(2));
    EXPECT_OK(stream.wait(me));
    first.verify();

    Operation unequal(me, of(3 + me.rank));
    if (me.rank == 0) {
      EXPECT_OK(unequal.issue());
    }
    me.meet();
    if (me.rank == 1) {
      EXPECT_ERROR(unequal.issue(), ncclInvalidUsage, "count");
    }
    me.meet();
    me.abort();
  });
}

TEST(SendRecv, CarryEveryType) {
  run({}, [](Rank& me) {
    for (const Element& element : kElements) {
      for (const int sender : {0, 1}) {
        const Kind kind = me.rank == sender ? Kind::send : Kind::recv;
        check(me, {.kind = kind, .count = 1001, .type = element.type, .root = 1 - me.rank});
      }
    }
  });
}

TEST(SendRecv, OfNothingNeedNoBuffer) {
  run({}, [](Rank& me) {
    EXPECT_OK(me.rank == 0 ? ncclSend(nullptr, 0, ncclFloat32, 1, me.comm, usual_stream(me))
                           : ncclRecv(nullptr, 0, ncclFloat32, 0, me.comm, usual_stream(me)));
    check(me, me.rank == 0 ? send_to(1, 9) : recv_from(0, 9));
  });
}

TEST(SendRecv, ExchangeBulkAmongAllInOneGroup) {
  run_on_each_route(4, [](Rank& me) {
    for (const Memory memory : {Memory::heap, Memory::registered}) {
      std::vector<MemberCall> calls;
      calls.reserve(2 * me.size);
      for (int peer = 0; peer < me.size; ++peer) calls.push_back({me, send_to(peer, kBulk, 0, memory)});
      for (int peer = 0; peer < me.size; ++peer) calls.push_back({me, recv_from(peer, kBulk, 0, memory)});
      check_group(calls);
    }
  });
}

TEST(SendRecv, ManySmallOnesFitInOneGroup) {
  run_on_each_route(2, [](Rank& me) {
    std::vector<MemberCall> calls;
    for (const auto make : {recv_from, send_to}) {
      for (uint64_t i = 0; i < 200; ++i) calls.push_back({me, make(1 - me.rank, i % 20, i, Memory::heap)});
    }
    check_group(calls);
  });
}

TEST(SendRecv, ReachTheSameRankWithinAGroup) {
  for (const int ranks : {1, 2}) {
    run({.ranks = ranks}, [](Rank& me) {
      check_group({{me, recv_from(me.rank, 7, 1)},
                   {me, send_to(me.rank, 7, 1)},
                   {me, send_to(me.rank, 0)},
                   {me, send_to(me.rank, kBulk)},
                   {me, recv_from(me.rank, 0)},
                   {me, recv_from(me.rank, kBulk)}});
    });
  }
}

TEST(SendRecv, ToTheSameRankNeedTheirOtherHalf) {
  for (const Call& call : {send_to(0, 7), recv_from(0, 7)}) {
    run({.ranks = 1}, [&](Rank& me) { EXPECT_ERROR(Operation(me, call).issue(), ncclInvalidUsage); });
    run({.ranks = 1}, [&](Rank& me) {
      Operation half(me, call);
      EXPECT_ERROR(issue_group({&half}), ncclInvalidUsage);
    });
  }
}

TEST(SendRecv, AmongSomeRanksDoNotDisturbCollectives) {
  run({.ranks = 3}, [](Rank& me) {
    for (int sender = 0; sender < me.size; ++sender) {
      const int receiver = (sender + 1) % me.size;
      if (me.rank == sender) check(me, send_to(receiver, 33));
      if (me.rank == receiver) check(me, recv_from(sender, 33));
      check(me);
    }
  });
}

TEST(Groups, MixTransfersCollectivesAndCommunicatorsInAnyOrder) {
  run_on_each_route(3, [](Rank& me) {
    const Member other = me.connect();
    const int next = (me.rank + 1) % me.size;
    const int previous = (me.rank + me.size - 1) % me.size;
    for (const size_t count : {size_t{3}, kBulk / 2}) {
      std::vector<MemberCall> calls{
          {me, send_to(next, count, 1)},          {me, {.count = count, .seed = 2}},
          {other, recv_from(previous, count, 3)}, {other, {.kind = Kind::all_gather, .count = count}},
          {me, recv_from(previous, count, 1)},    {other, send_to(next, count, 3)},
      };
      std::rotate(calls.begin(), calls.begin() + 2 * me.rank, calls.end());
      check_group(calls);
    }
    EXPECT_OK(ncclCommDestroy(other.comm));
  });
}

TEST(Groups, HoldEveryCollectiveAtOnce) {
  run_on_each_route(3, [](Rank& me) {
    for (const size_t count : {9, 50'021}) {
      std::vector<MemberCall> calls;
      for (const Call& call : every_collective(me.size, count)) calls.push_back({me, call});
      check_group(calls);
    }
  });
}

TEST(Groups, RunOnlyAtTheOutermostEnd) {
  run({}, [](Rank& me) {
    Operation operation(me, {});
    const Bytes before = operation.output();
    EXPECT_OK(ncclGroupStart());
    EXPECT_OK(issue_group({&operation}));
    EXPECT_OK(issue_group({}));
    me.meet();
    EXPECT_TRUE(operation.output() == before);
    EXPECT_OK(ncclGroupEnd());
    operation.verify();
    EXPECT_OK(issue_group({}));
  });
}

TEST(Groups, BelongToOneThread) {
  run({}, [](Rank& me) {
    EXPECT_OK(ncclGroupStart());
    std::thread([&] {
      check(me);
      EXPECT_ERROR(ncclGroupEnd(), ncclInvalidUsage);
    }).join();
    EXPECT_OK(ncclGroupEnd());
  });
}

TEST(Groups, AnUnmatchedEndIsInvalid) {
  run({}, [](Rank& me) {
    EXPECT_ERROR(ncclGroupEnd(), ncclInvalidUsage, "ncclGroupEnd");
    check_group({{me, {}}});
    EXPECT_ERROR(ncclGroupEnd(), ncclInvalidUsage, "ncclGroupEnd");
    check(me);
  });
}

TEST(Groups, AFailedCallDiscardsTheWholeGroup) {
  run({}, [](Rank& me) {
    if (me.rank == 0) {
      Operation discarded(me, {.count = 7});
      const Bytes before = discarded.output();
      EXPECT_OK(ncclGroupStart());
      EXPECT_OK(discarded.issue());
      EXPECT_OK(ncclGroupStart());
      EXPECT_ERROR(Operation(me, send_to(42, 1)).issue(), ncclInvalidArgument, "peer", "42");
      EXPECT_OK(ncclGroupEnd());
      EXPECT_ERROR(ncclGroupEnd(), ncclInvalidArgument, "peer", "42");
      EXPECT_TRUE(discarded.output() == before);
    }
    check_group({{me, {}}});
  });
}

void drive_from_one_thread(const std::vector<ncclComm_t>& comms,
                           const std::vector<size_t>& counts = {0, 1, 4099, 150'001}) {
  const int ranks = static_cast<int>(comms.size());
  std::vector<Member> members;
  for (ncclComm_t comm : comms) {
    Member member{comm, -1, -1};
    ASSERT_OK(ncclCommUserRank(comm, &member.rank));
    ASSERT_OK(ncclCommCount(comm, &member.size));
    ASSERT_OK(ncclCommCuDevice(comm, &member.device));
    ASSERT_EQ(member.rank, static_cast<int>(members.size()));
    ASSERT_EQ(member.size, ranks);
    members.push_back(member);
  }
  for (const size_t count : counts) {
    for (const Memory memory : {Memory::heap, Memory::registered}) {
      for (const Call& call : every_collective(ranks, count, memory)) {
        std::vector<MemberCall> calls;
        calls.reserve(members.size());
        for (const Member& member : members) calls.push_back({member, call});
        check_group(calls);
      }
    }
    std::vector<MemberCall> ring;
    for (const Member& member : members) {
      ring.push_back({member, recv_from((member.rank + ranks - 1) % ranks, count)});
      ring.push_back({member, send_to((member.rank + 1) % ranks, count)});
    }
    check_group(ring);
  }
  for (ncclComm_t comm : comms) EXPECT_OK(ncclCommDestroy(comm));
}

TEST(OneThread, DrivesTheRanksOfInitAll) {
  for (const Route route : {Route::shared_memory, Route::sockets}) {
    launch({.ranks = 1, .route = route}, [](Rank&) {
      for (const int ranks : {1, 2, 5}) {
        std::vector<ncclComm_t> comms(ranks);
        std::vector<int> devices(ranks);
        for (int rank = 0; rank < ranks; ++rank) devices[rank] = device_of_rank(rank);
        const bool has_one_each = !on_gpu() || devices.back() == ranks - 1;
        ASSERT_OK(ncclCommInitAll(comms.data(), ranks, has_one_each ? nullptr : devices.data()));
        drive_from_one_thread(comms);
      }
    });
  }
}

TEST(Briefly, OneThreadDrivesRanksOnTheSameDeviceAndOnOthers) {
  run_alone([] {
    const std::array devices{device_of_rank(0), device_of_rank(1), device_of_rank(0)};
    std::vector<ncclComm_t> comms(devices.size());
    ASSERT_OK(ncclCommInitAll(comms.data(), devices.size(), on_gpu() ? devices.data() : nullptr));
    drive_from_one_thread(comms, {4099});
  });
}

TEST(OneThread, DrivesRanksInitialisedInAGroup) {
  launch({.ranks = 1}, [](Rank& me) {
    constexpr int kRanks = 3;
    const ncclUniqueId id = me.share_id();
    std::vector<ncclComm_t> comms(kRanks);
    EXPECT_OK(ncclGroupStart());
    for (int rank = kRanks - 1; rank >= 0; --rank)
      EXPECT_OK(ncclCommInitRank(&comms[rank], kRanks, id, rank));
    ASSERT_OK(ncclGroupEnd());
    drive_from_one_thread(comms);
  });
}

TEST(OneThread, DrivesTwoRanksInEachProcess) {
  launch({}, [](Rank& me) {
    const ncclUniqueId id = me.share_id();
    std::array<Member, 2> mine{{{nullptr, 2 * me.rank, 4}, {nullptr, 2 * me.rank + 1, 4}}};
    EXPECT_OK(ncclGroupStart());
    for (Member& member : mine) EXPECT_OK(ncclCommInitRank(&member.comm, member.size, id, member.rank));
    ASSERT_OK(ncclGroupEnd());
    for (const size_t count : {5, 150'001}) {
      for (const Call& call : every_collective(4, count)) check_group({{mine[0], call}, {mine[1], call}});
    }
    for (const Member& member : mine) EXPECT_OK(ncclCommDestroy(member.comm));
  });
}

}  // namespace
}  // namespace weft::test
