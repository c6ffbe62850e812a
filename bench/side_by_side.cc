// Times float32 collectives through MPI and through Weft, in the same processes and with the same harness.
// compare.py builds and starts it:
//
//   mpiexec -n RANKS side_by_side heap|registered ROUNDS CPU...
//
// Before each call every rank rewrites its input, as a producer would, and all meet at a barrier that belongs
// to neither library. A call takes as long as its slowest rank, and every result is checked. In each round
// the libraries take turns at a series of calls, and the series' medians are printed:
//
//   timing OPERATION BYTES MPI_MICROSECONDS WEFT_MICROSECONDS
#define OMPI_SKIP_MPICXX
#include <mpi.h>
#include <nccl.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <string>
#include <vector>

namespace {

constexpr std::array<size_t, 8> kSizes{8, 256, 4 << 10, 32 << 10, 256 << 10, 2 << 20, 16 << 20, 64 << 20};
constexpr size_t kFloatsPerCacheLine = 16;

enum Operation { kAllReduce, kAllGather, kReduceScatter, kBroadcast, kAllToAll, kSendRecv };
constexpr std::array kNames{"all_reduce", "all_gather", "reduce_scatter",
                            "broadcast",  "alltoall",   "sendrecv"};

void require(bool condition, const char* problem) {
  if (condition) return;
  std::fprintf(stderr, "side_by_side: %s\n", problem);
  MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

void check(ncclResult_t result) {
  if (result != ncclSuccess) require(false, ncclGetLastError(nullptr));
}

// The ranks, each pinned to one of the given processors.
class World {
 public:
  explicit World(const std::vector<int>& cpus) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    crowded = static_cast<size_t>(ranks) > cpus.size();
    cpu_set_t own{};
    CPU_SET(cpus[rank % cpus.size()], &own);
    require(sched_setaffinity(0, sizeof own, &own) == 0, "cannot pin a rank to its processor");

    void* shared = nullptr;
    MPI_Aint bytes = rank == 0 ? sizeof *arrivals_ : 0;
    int unit = 1;
    MPI_Win_allocate_shared(bytes, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &shared, &window_);
    MPI_Win_shared_query(window_, 0, &bytes, &unit, &shared);
    arrivals_ = static_cast<std::atomic<long>*>(shared);
    if (rank == 0) arrivals_->store(0);
    MPI_Barrier(MPI_COMM_WORLD);

    ncclUniqueId id{};
    if (rank == 0) check(ncclGetUniqueId(&id));
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    check(ncclCommInitRank(&comm, ranks, id, rank));
  }
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World() {
    check(ncclCommDestroy(comm));
    MPI_Win_free(&window_);
  }

  void barrier() {
    goal_ += ranks;
    arrivals_->fetch_add(1);
    while (arrivals_->load() < goal_) {
      if (crowded) sched_yield();
    }
  }

  int next() const { return (rank + 1) % ranks; }
  int previous() const { return (rank + ranks - 1) % ranks; }

  int rank = 0;
  int ranks = 0;
  bool crowded = false;
  ncclComm_t comm = nullptr;

 private:
  MPI_Win window_{};
  std::atomic<long>* arrivals_ = nullptr;
  long goal_ = 0;
};

// `whole` elements fill the larger buffer, and `part` of them are one rank's share.
struct Cell {
  Operation operation;
  size_t part;
  size_t whole;
};

void call_mpi(const World& world, const Cell& cell, const float* in, float* out) {
  const int part = static_cast<int>(cell.part);
  const int whole = static_cast<int>(cell.whole);
  switch (cell.operation) {
    case kAllReduce:
      MPI_Allreduce(in, out, whole, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
      return;
    case kAllGather:
      MPI_Allgather(in, part, MPI_FLOAT, out, part, MPI_FLOAT, MPI_COMM_WORLD);
      return;
    case kReduceScatter:
      MPI_Reduce_scatter_block(in, out, part, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
      return;
    case kBroadcast:
      MPI_Bcast(out, whole, MPI_FLOAT, 0, MPI_COMM_WORLD);
      return;
    case kAllToAll:
      MPI_Alltoall(in, part, MPI_FLOAT, out, part, MPI_FLOAT, MPI_COMM_WORLD);
      return;
    case kSendRecv:
      MPI_Sendrecv(in, whole, MPI_FLOAT, world.next(), 0, out, whole, MPI_FLOAT, world.previous(), 0,
                   MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

void call_weft(const World& world, const Cell& cell, const float* in, float* out) {
  switch (cell.operation) {
    case kAllReduce:
      return check(ncclAllReduce(in, out, cell.whole, ncclFloat, ncclSum, world.comm, nullptr));
    case kAllGather:
      return check(ncclAllGather(in, out, cell.part, ncclFloat, world.comm, nullptr));
    case kReduceScatter:
      return check(ncclReduceScatter(in, out, cell.part, ncclFloat, ncclSum, world.comm, nullptr));
    case kBroadcast:
      return check(ncclBcast(out, cell.whole, ncclFloat, 0, world.comm, nullptr));
    case kAllToAll:
      return check(ncclAlltoAll(in, out, cell.part, ncclFloat, world.comm, nullptr));
    case kSendRecv:
      check(ncclGroupStart());
      check(ncclSend(in, cell.whole, ncclFloat, world.next(), world.comm, nullptr));
      check(ncclRecv(out, cell.whole, ncclFloat, world.previous(), world.comm, nullptr));
      check(ncclGroupEnd());
  }
}

// A library and its buffers, which last as long as the process.
struct Contender {
  const char* name;
  decltype(&call_mpi) call;
  float* in;
  float* out;
};

float* allocate(const World& world, bool registered) {
  void* memory = nullptr;
  if (registered) {
    void* registration = nullptr;
    check(ncclMemAlloc(&memory, kSizes.back()));
    check(ncclCommRegister(world.comm, memory, kSizes.back(), &registration));
  } else {
    memory = std::aligned_alloc(4096, kSizes.back());
    require(memory != nullptr, "out of memory");
  }
  return new (memory) float[kSizes.back() / sizeof(float)]();
}

// Whole numbers that depend on the rank, the position and the call, and whose sums are exact.
float input(int rank, size_t i, int salt) {
  return static_cast<float>(static_cast<int>(static_cast<uint32_t>(i) * 0x9e3779b9U >> 18) + rank + salt);
}

float expected(const World& world, const Cell& cell, size_t i, int salt) {
  const size_t own = world.rank * cell.part;
  const auto sum = [&](size_t at) { return world.ranks * (input(0, at, salt) + (world.ranks - 1) / 2.0F); };
  switch (cell.operation) {
    case kAllReduce:
      return sum(i);
    case kAllGather:
      return input(i / cell.part, i % cell.part, salt);
    case kReduceScatter:
      return sum(own + i);
    case kBroadcast:
      return input(0, i, salt);
    case kAllToAll:
      return input(i / cell.part, own + i % cell.part, salt);
    default:
      return input(world.previous(), i, salt);
  }
}

// The median time of a series of calls, in microseconds.
double time_series(World& world, const Cell& cell, const Contender& contender) {
  static int salt = 0;
  const size_t in_count = cell.operation == kAllGather ? cell.part : cell.whole;
  const size_t out_count = cell.operation == kReduceScatter ? cell.part : cell.whole;
  float* source = cell.operation == kBroadcast && world.rank == 0 ? contender.out : contender.in;
  const int calls = std::clamp<size_t>((16 << 20) / cell.whole, 3, world.crowded ? 50 : 500);

  std::vector<double> times(calls);
  for (int call = -1 - calls / 4; call < calls; ++call) {  // Those below 0 warm up.
    const int own_salt = ++salt % 1024;
    const int rank = world.rank;
    for (size_t i = 0; i < in_count; ++i) source[i] = input(rank, i, own_salt);
    world.barrier();
    const auto start = std::chrono::steady_clock::now();
    contender.call(world, cell, contender.in, contender.out);
    const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    if (call >= 0) times[call] = took.count();
    world.barrier();  // Checking must not compete with a rank that is still in its call.

    // Every cache line is read after every call, and every element after the last.
    for (size_t i = 0; i < out_count; i += call + 1 < calls ? kFloatsPerCacheLine : 1) {
      if (contender.out[i] == expected(world, cell, i, own_salt)) continue;
      std::fprintf(stderr, "%s, %s: element %zu of %zu is %g\n", contender.name, kNames[cell.operation], i,
                   out_count, contender.out[i]);
      require(false, "wrong result");
    }
  }
  MPI_Allreduce(MPI_IN_PLACE, times.data(), calls, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  std::sort(times.begin(), times.end());
  return times[calls / 2];
}

void compare(World& world, bool registered, int rounds) {
  const Contender mpi{"MPI", call_mpi, allocate(world, false), allocate(world, false)};
  Contender weft{"Weft", call_weft, mpi.in, mpi.out};
  if (registered) {
    weft.in = allocate(world, true);
    weft.out = allocate(world, true);
  }
  for (size_t operation = 0; operation < kNames.size(); ++operation) {
    for (const size_t bytes : kSizes) {
      const size_t part = std::max<size_t>(1, bytes / sizeof(float) / world.ranks);
      const Cell cell{static_cast<Operation>(operation), part, part * world.ranks};
      for (int round = 0; round < rounds; ++round) {
        std::array<double, 2> times{};
        for (const int turn : {round % 2, 1 - round % 2}) {
          times[turn] = time_series(world, cell, turn == 0 ? mpi : weft);
        }
        if (world.rank == 0)
          std::printf("timing %s %zu %g %g\n", kNames[operation], bytes, times[0], times[1]);
      }
      std::fflush(stdout);
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  require(argc > 3, "usage: side_by_side heap|registered ROUNDS CPU...");
  {
    std::vector<int> cpus(argc - 3);
    std::transform(argv + 3, argv + argc, cpus.begin(), std::atoi);
    World world(cpus);
    require(world.ranks > 1, "there is one rank only: do mpicxx and mpiexec belong to the same MPI?");
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    MPI_Get_library_version(version, &length);
    if (world.rank == 0) std::printf("version %s\n", version);
    compare(world, argv[1] == std::string("registered"), std::atoi(argv[2]));
  }
  MPI_Finalize();
}
