// Prints the GB/s at which rank 0 sends messages to rank 1, as ucx_perftest's tag_bw has it:
// weft run -n 2 one_way BYTES COUNT
#include <weft.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

void check(ncclResult_t result) {
  if (result == ncclSuccess) return;
  std::fprintf(stderr, "%s: %s\n", ncclGetErrorString(result), ncclGetLastError(nullptr));
  std::exit(EXIT_FAILURE);
}

}  // namespace

int main(int argc, char** argv) {
  const char* rank_text = std::getenv("RANK");
  if (argc != 3 || rank_text == nullptr) {
    std::fputs("usage: weft run -n 2 one_way BYTES COUNT\n", stderr);
    return EXIT_FAILURE;
  }
  const int rank = std::atoi(rank_text);
  const int count = std::atoi(argv[2]);
  std::vector<char> data(std::atol(argv[1]), 1);

  ncclUniqueId id;
  ncclComm_t comm = nullptr;
  check(ncclGetUniqueId(&id));
  check(ncclCommInitRank(&comm, 2, id, rank));
  const auto seconds_for = [&](int messages) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < messages; ++i) {
      check(rank == 0 ? ncclSend(data.data(), data.size(), ncclChar, 1, comm, nullptr)
                      : ncclRecv(data.data(), data.size(), ncclChar, 0, comm, nullptr));
    }
    check(weftBarrier(comm, nullptr));
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  seconds_for(count / 8 + 1);
  const double seconds = seconds_for(count);
  if (rank == 0) std::printf("%.2f\n", 1e-9 * count * data.size() / seconds);
  check(ncclCommDestroy(comm));
}
