// A bad argument is refused with its name and its value, and does no harm.
#include <gtest/gtest.h>
#include <weft.h>

#include <utility>

#include "support/driver.h"
#include "support/results.h"

namespace weft::test {
namespace {

using Words = std::vector<std::string>;

// The arguments of all data calls, good unless a test spoils one.
struct Arguments {
  ncclComm_t comm;
  const void* sendbuff;
  void* recvbuff;
  size_t count = 4;
  ncclDataType_t datatype = ncclFloat32;
  ncclRedOp_t op = ncclSum;
  int root = 0;
};

// A data call and its parameters' names; null where it has no such parameter.
struct DataCall {
  const char* name;
  const char *sendbuff, *recvbuff, *count, *op, *root;
  ncclResult_t (*make)(const Arguments&);
};

constexpr std::array<DataCall, 11> kDataCalls{{
    {"AllReduce", "sendbuff", "recvbuff", "count", "op", nullptr,
     [](auto& a) {
       return ncclAllReduce(a.sendbuff, a.recvbuff, a.count, a.datatype, a.op, a.comm, nullptr);
     }},
    {"Reduce", "sendbuff", "recvbuff", "count", "op", "root",
     [](auto& a) {
       return ncclReduce(a.sendbuff, a.recvbuff, a.count, a.datatype, a.op, a.root, a.comm, nullptr);
     }},
    {"ReduceScatter", "sendbuff", "recvbuff", "recvcount", "op", nullptr,
     [](auto& a) {
       return ncclReduceScatter(a.sendbuff, a.recvbuff, a.count, a.datatype, a.op, a.comm, nullptr);
     }},
    {"Broadcast", "sendbuff", "recvbuff", "count", nullptr, "root",
     [](auto& a) {
       return ncclBroadcast(a.sendbuff, a.recvbuff, a.count, a.datatype, a.root, a.comm, nullptr);
     }},
    {"Bcast", nullptr, "buff", "count", nullptr, "root",
     [](auto& a) { return ncclBcast(a.recvbuff, a.count, a.datatype, a.root, a.comm, nullptr); }},
    {"AllGather", "sendbuff", "recvbuff", "sendcount", nullptr, nullptr,
     [](auto& a) { return ncclAllGather(a.sendbuff, a.recvbuff, a.count, a.datatype, a.comm, nullptr); }},
    {"AlltoAll", "sendbuff", "recvbuff", "count", nullptr, nullptr,
     [](auto& a) { return ncclAlltoAll(a.sendbuff, a.recvbuff, a.count, a.datatype, a.comm, nullptr); }},
    {"Gather", "sendbuff", "recvbuff", "count", nullptr, "root",
     [](auto& a) {
       return ncclGather(a.sendbuff, a.recvbuff, a.count, a.datatype, a.root, a.comm, nullptr);
     }},
    {"Scatter", "sendbuff", "recvbuff", "count", nullptr, "root",
     [](auto& a) {
       return ncclScatter(a.sendbuff, a.recvbuff, a.count, a.datatype, a.root, a.comm, nullptr);
     }},
    {"Send", "sendbuff", nullptr, "count", nullptr, "peer",
     [](auto& a) { return ncclSend(a.sendbuff, a.count, a.datatype, a.root, a.comm, nullptr); }},
    {"Recv", nullptr, "recvbuff", "count", nullptr, "peer",
     [](auto& a) { return ncclRecv(a.recvbuff, a.count, a.datatype, a.root, a.comm, nullptr); }},
}};

#define EXPECT_REFUSED(call, ...) EXPECT_ERROR(call, ncclInvalidArgument, __VA_ARGS__)

// Only rank 0 errs, so the call afterwards also shows that a refused one is not counted.
void err_on_one_rank(const Body& body) {
  run({}, [&](Rank& me) {
    if (me.rank == 0) body(me);
    check(me);
  });
}

TEST(BadInput, ToDataCalls) {
  err_on_one_rank([](Rank& me) {
    const Array in(me, std::vector<float>(8));
    const Array out(me, std::vector<float>(8));
    for (const DataCall& call : kDataCalls) {
      const auto spoil = [&](auto member, auto value, const char* name, const std::string& shown) {
        if (name == nullptr) return;
        Arguments arguments{me.comm, in.data(), out.data()};
        arguments.*member = value;
        EXPECT_REFUSED(call.make(arguments), name, shown) << call.name;
      };
      spoil(&Arguments::comm, nullptr, "comm", "NULL");
      spoil(&Arguments::sendbuff, nullptr, call.sendbuff, "NULL");
      spoil(&Arguments::recvbuff, nullptr, call.recvbuff, "NULL");
      for (const size_t count : {SIZE_MAX, SIZE_MAX / 4 + 2}) {
        spoil(&Arguments::count, count, call.count, std::to_string(count));
      }
      for (const int type : {12, 15}) {
        spoil(&Arguments::datatype, static_cast<ncclDataType_t>(type), "datatype", std::to_string(type));
      }
      for (const int op : {5, 77, INT_MAX}) {
        spoil(&Arguments::op, static_cast<ncclRedOp_t>(op), call.op, std::to_string(op));
      }
      for (const int root : {-1, 2, INT_MAX}) spoil(&Arguments::root, root, call.root, std::to_string(root));
    }
  });
}

TEST(BadInput, CountsThatOverflowOnlyOverAllRanks) {
  run({.ranks = 4}, [](Rank& me) {
    constexpr size_t kCount = SIZE_MAX / 4 + 2;
    const std::string shown = std::to_string(kCount);
    char in = 0;
    char out = 0;
    EXPECT_REFUSED(ncclAllGather(&in, &out, kCount, ncclInt8, me.comm, nullptr), "sendcount", shown);
    EXPECT_REFUSED(ncclReduceScatter(&in, &out, kCount, ncclInt8, ncclSum, me.comm, nullptr), "recvcount",
                   shown);
    EXPECT_REFUSED(ncclAlltoAll(&in, &out, kCount, ncclInt8, me.comm, nullptr), "count", shown);
    check(me);
  });
}

TEST(BadInput, ToAlltoAllv) {
  err_on_one_rank([](Rank& me) {
    const std::array<size_t, 2> counts{1, 1};
    const std::array<size_t, 2> offsets{0, 1};
    const std::array<size_t, 2> huge{1, SIZE_MAX / 2};
    const Array in(me, std::vector<float>(2));
    const Array out(me, std::vector<float>(2));
    const std::array good{counts.data(), offsets.data(), counts.data(), offsets.data()};
    const auto make = [&](const void* sendbuff, void* recvbuff, const std::array<const size_t*, 4>& tables) {
      return ncclAlltoAllv(sendbuff, tables[0], tables[1], recvbuff, tables[2], tables[3], ncclFloat32,
                           me.comm, nullptr);
    };
    const Words names{"sendcounts", "sdispls", "recvcounts", "rdispls"};
    for (size_t i = 0; i < names.size(); ++i) {
      auto tables = good;
      tables[i] = nullptr;
      EXPECT_REFUSED(make(in.data(), out.data(), tables), names[i], "NULL");
      tables[i] = huge.data();
      EXPECT_REFUSED(make(in.data(), out.data(), tables), names[i], std::to_string(huge[1]));
    }
    EXPECT_REFUSED(make(nullptr, out.data(), good), "sendbuff", "NULL");
    EXPECT_REFUSED(make(in.data(), nullptr, good), "recvbuff", "NULL");
  });
}

void expect_every_use_refused(ncclComm_t comm, const Words& words) {
  std::array<float, 8> data{};
  int number = 0;
  void* handle = nullptr;
  ncclResult_t state = ncclSuccess;
  ncclRedOp_t op = ncclSum;
  for (const DataCall& call : kDataCalls) {
    EXPECT_REFUSED(call.make({comm, data.data(), data.data()}), words) << call.name;
  }
  for (const auto query : {ncclCommCount, ncclCommUserRank, ncclCommCuDevice}) {
    EXPECT_REFUSED(query(comm, &number), words);
  }
  EXPECT_REFUSED(ncclCommGetAsyncError(comm, &state), words);
  EXPECT_REFUSED(ncclCommRegister(comm, data.data(), sizeof data, &handle), words);
  EXPECT_REFUSED(ncclRedOpCreatePreMulSum(&op, data.data(), ncclFloat32, ncclScalarHostImmediate, comm),
                 words);
  EXPECT_REFUSED(weftBarrier(comm, nullptr), words);
  if (comm == nullptr) return;
  for (const auto end : {ncclCommFinalize, ncclCommDestroy, ncclCommAbort}) EXPECT_REFUSED(end(comm), words);
}

TEST(BadInput, HandlesThatNameNoCommunicator) {
  launch({}, [](Rank& me) {
    expect_every_use_refused(nullptr, {"comm", "NULL"});
    for (const auto end : {ncclCommDestroy, ncclCommAbort}) {
      ncclComm_t ended = me.connect().comm;
      me.meet();
      EXPECT_OK(end(ended));
      me.comm = me.connect().comm;  // It may well take the ended one's place.
      for (ncclComm_t comm : {ended, reinterpret_cast<ncclComm_t>(&me), reinterpret_cast<ncclComm_t>(0x1234),
                              reinterpret_cast<ncclComm_t>(UINTPTR_MAX)}) {
        expect_every_use_refused(comm, {"comm", (testing::Message() << comm).GetString()});
      }
      check(me);
      me.destroy();
    }
  });
}

TEST(BadInput, NullResultPointers) {
  err_on_one_rank([](Rank& me) {
    float scalar = 1;
    ncclRedOp_t op = ncclSum;
    EXPECT_REFUSED(ncclCommCount(me.comm, nullptr), "count", "NULL");
    EXPECT_REFUSED(ncclCommUserRank(me.comm, nullptr), "rank", "NULL");
    EXPECT_REFUSED(ncclCommCuDevice(me.comm, nullptr), "device", "NULL");
    EXPECT_REFUSED(ncclCommGetAsyncError(me.comm, nullptr), "asyncError", "NULL");
    EXPECT_REFUSED(ncclMemAlloc(nullptr, 64), "ptr", "NULL");
    EXPECT_REFUSED(ncclCommRegister(me.comm, &scalar, sizeof scalar, nullptr), "handle", "NULL");
    EXPECT_REFUSED(ncclRedOpCreatePreMulSum(nullptr, &scalar, ncclFloat32, ncclScalarDevice, me.comm), "op",
                   "NULL");
    EXPECT_REFUSED(ncclRedOpCreatePreMulSum(&op, nullptr, ncclFloat32, ncclScalarDevice, me.comm), "scalar",
                   "NULL");
  });
}

TEST(BadInput, ToMemoryCalls) {
  err_on_one_rank([](Rank& me) {
    void* memory = nullptr;
    void* handle = nullptr;
    EXPECT_TRUE(failed(ncclMemAlloc(&memory, SIZE_MAX)));
    EXPECT_OK(ncclMemFree(nullptr));
    EXPECT_REFUSED(ncclMemFree(&handle), "ptr");
    ASSERT_OK(ncclMemAlloc(&memory, 100));
    EXPECT_OK(ncclMemFree(memory));
    EXPECT_REFUSED(ncclMemFree(memory), "ptr");
    EXPECT_REFUSED(ncclCommRegister(me.comm, nullptr, 100, &handle), "buff", "NULL");
    EXPECT_REFUSED(ncclCommDeregister(me.comm, &memory), "handle");
  });
}

TEST(BadInput, OperatorsOfAnotherTypeOrCommunicator) {
  run({}, [](Rank& me) {
    const Member other = me.connect();
    float value = 1;
    const Array<float> data(me, {1});
    const auto reduce = [&](ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm) {
      return finish(ncclAllReduce(data.data(), data.data(), 1, type, op, comm, usual_stream(me)), me);
    };
    ncclRedOp_t op = ncclSum;
    ncclRedOp_t others_op = ncclSum;
    EXPECT_REFUSED(ncclRedOpCreatePreMulSum(&op, &value, ncclNumTypes, ncclScalarHostImmediate, me.comm),
                   "datatype", "12");
    ASSERT_OK(ncclRedOpCreatePreMulSum(&op, &value, ncclFloat32, ncclScalarHostImmediate, me.comm));
    ASSERT_OK(ncclRedOpCreatePreMulSum(&others_op, &value, ncclFloat32, ncclScalarHostImmediate, other.comm));
    EXPECT_GE(op, ncclNumOps);
    EXPECT_REFUSED(reduce(ncclInt32, op, me.comm), "op");
    EXPECT_REFUSED(reduce(ncclFloat32, op, other.comm), "op");
    EXPECT_REFUSED(ncclRedOpDestroy(op, other.comm), "op");
    EXPECT_REFUSED(ncclRedOpDestroy(ncclSum, me.comm), "op");
    EXPECT_OK(reduce(ncclFloat32, op, me.comm));
    EXPECT_EQ(data.read()[0], 2);
    EXPECT_OK(ncclRedOpDestroy(op, me.comm));
    EXPECT_REFUSED(ncclRedOpDestroy(op, me.comm), "op");
    EXPECT_REFUSED(reduce(ncclFloat32, op, me.comm), "op");
    EXPECT_OK(ncclCommDestroy(other.comm));
  });
}

TEST(BadInput, ToInit) {
  launch({}, [](Rank& me) {
    const ncclUniqueId id = me.share_id();
    EXPECT_REFUSED(ncclCommInitRank(nullptr, 2, id, me.rank), "comm", "NULL");
    for (const int nranks : {0, -3}) {
      EXPECT_REFUSED(ncclCommInitRank(&me.comm, nranks, id, 0), "nranks", std::to_string(nranks));
      EXPECT_REFUSED(ncclCommInitAll(&me.comm, nranks, nullptr), "ndev", std::to_string(nranks));
    }
    for (const int rank : {-1, 2, 99}) {
      EXPECT_REFUSED(ncclCommInitRank(&me.comm, 2, id, rank), "rank", std::to_string(rank));
    }
    EXPECT_REFUSED(ncclCommInitAll(nullptr, 2, nullptr), "comm", "NULL");
    ASSERT_OK(ncclCommInitRank(&me.comm, 2, id, me.rank));
    check(me);
    me.destroy();
  });
}

TEST(BadInput, InAConfig) {
  launch({.ranks = 1}, [](Rank& me) {
    const ncclUniqueId id = me.share_id();
    const auto init_with = [&](auto field, auto value) {
      ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
      config.*field = value;
      return ncclCommInitRankConfig(&me.comm, 1, id, 0, &config);
    };
    EXPECT_REFUSED(init_with(&ncclConfig_t::magic, 0x1234U), "magic");
    EXPECT_REFUSED(init_with(&ncclConfig_t::size, 0U));
    EXPECT_REFUSED(init_with(&ncclConfig_t::blocking, 7), "blocking", "7");
    EXPECT_REFUSED(init_with(&ncclConfig_t::cgaClusterSize, -4), "cgaClusterSize", "-4");
    EXPECT_REFUSED(init_with(&ncclConfig_t::maxCTAs, 0), "maxCTAs", "0");
    EXPECT_REFUSED(init_with(&ncclConfig_t::splitShare, 2), "splitShare", "2");
    EXPECT_REFUSED(init_with(&ncclConfig_t::CTAPolicy, 9), "CTAPolicy", "9");
    ASSERT_OK(init_with(&ncclConfig_t::blocking, 1));
    me.destroy();
  });
}

}  // namespace
}  // namespace weft::test
