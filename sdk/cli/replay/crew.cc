#include "replay/crew.h"

#include <algorithm>

namespace weft::cli::recorded {
namespace {

// NCCL_COMM_ID makes it the same in every process.
ncclUniqueId id_of_launcher() {
  ncclUniqueId id;
  check(ncclGetUniqueId(&id));
  return id;
}

}  // namespace

Crew::Crew(const Workspace& space, int rank, int ranks)
    : space_(space), rank_(rank), comm_(id_of_launcher(), rank, ranks) {}

void Crew::reduce(std::span<double> numbers, ncclRedOp_t op) const {
  while (!numbers.empty()) {
    const std::span<double> part = numbers.first(std::min(numbers.size(), kCrewBytes / sizeof(double)));
    stage(std::as_bytes(part));
    check(ncclAllReduce(space_.output(), space_.output(), part.size(), ncclDouble, op, comm_.get(),
                        space_.stream()));
    fetch(std::as_writable_bytes(part));
    numbers = numbers.subspan(part.size());
  }
}

void Crew::send(const ncclUniqueId& id, int to) const {
  stage(std::as_bytes(std::span(&id, 1)));
  check(ncclSend(space_.output(), sizeof id, ncclUint8, to, comm_.get(), space_.stream()));
  await(comm_.get());
}

ncclUniqueId Crew::receive(int from) const {
  ncclUniqueId id{};
  check(ncclRecv(space_.output(), sizeof id, ncclUint8, from, comm_.get(), space_.stream()));
  fetch(std::as_writable_bytes(std::span(&id, 1)));
  return id;
}

void Crew::await(ncclComm_t comm) const {
  if (space_.stream() == nullptr) return;
  space_.wait();
  ncclResult_t state = ncclSuccess;
  check(ncclCommGetAsyncError(comm, &state));
  check(state);
}

void Crew::stage(std::span<const std::byte> bytes) const {
  space_.write({space_.output(), bytes.size()},
               [&](Workspace::Bytes part, size_t at) { std::copy_n(&bytes[at], part.size(), part.begin()); });
}

void Crew::fetch(std::span<std::byte> bytes) const {
  await(comm_.get());
  space_.read({space_.output(), bytes.size()},
              [&](Workspace::Bytes part, size_t at) { std::copy(part.begin(), part.end(), &bytes[at]); });
}

}  // namespace weft::cli::recorded
