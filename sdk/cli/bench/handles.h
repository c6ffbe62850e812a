// Owners of what the benchmark gets from the library.
#pragma once

#include <nccl.h>

#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <memory>

#include "base/error.h"

namespace weft::cli {

inline void check(ncclResult_t result) {
  if (result != ncclSuccess) fail(result, "{} ({})", ncclGetLastError(nullptr), ncclGetErrorString(result));
}

class Communicator {
 public:
  Communicator(int rank, int ranks) {
    ncclUniqueId id;
    check(ncclGetUniqueId(&id));  // NCCL_COMM_ID makes it the same on every rank.
    check(ncclCommInitRank(&comm_, ranks, id, rank));
  }
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() { std::uncaught_exceptions() > 0 ? ncclCommAbort(comm_) : ncclCommDestroy(comm_); }

  ncclComm_t get() const { return comm_; }

 private:
  ncclComm_t comm_ = nullptr;
};

// Page-aligned, and touched so that no timed call meets a page fault.
class Buffer {
 public:
  Buffer(ncclComm_t comm, size_t bytes, bool registered) : comm_(comm) {
    void* memory = nullptr;
    if (registered) {
      check(ncclMemAlloc(&memory, bytes));
      memory_ = {memory, [](void* allocated) { ncclMemFree(allocated); }};
    } else {
      if (const int cause = posix_memalign(&memory, 4096, bytes)) {
        fail_system(fmt::format("allocate {} bytes", bytes), cause);
      }
      memory_.reset(memory);
    }
    std::memset(memory, 0, bytes);
    if (registered) check(ncclCommRegister(comm, memory, bytes, &registration_));
  }
  ~Buffer() {
    if (registration_ != nullptr) ncclCommDeregister(comm_, registration_);
  }

  std::byte* data() const { return static_cast<std::byte*>(memory_.get()); }

 private:
  ncclComm_t comm_;
  std::unique_ptr<void, void (*)(void*)> memory_{nullptr, std::free};
  void* registration_ = nullptr;
};

}  // namespace weft::cli
