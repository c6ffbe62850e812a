// Owners of what the benchmark gets from the library.
#pragma once

#include <nccl.h>

#include <cstddef>
#include <exception>
#include <string>

#include "base/error.h"
#include "base/param.h"

namespace weft::cli {

inline void check(ncclResult_t result) {
  if (result != ncclSuccess) fail(result, "{} ({})", ncclGetLastError(nullptr), ncclGetErrorString(result));
}

// Asks the library, which also sees the settings files and the env plugin. Empty if it is not set.
inline std::string setting(const Param& param) {
  const char* value = nullptr;
  int length = 0;
  return ncclParamGetParameter(param.name(), &value, &length) == ncclSuccess && length > 0 ? value : "";
}

class Communicator {
 public:
  Communicator(const ncclUniqueId& id, int rank, int ranks) {
    check(ncclCommInitRank(&comm_, ranks, id, rank));
  }
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() { std::uncaught_exceptions() > 0 ? ncclCommAbort(comm_) : ncclCommDestroy(comm_); }

  ncclComm_t get() const { return comm_; }

 private:
  ncclComm_t comm_ = nullptr;
};

class Registration {
 public:
  Registration(ncclComm_t comm, void* memory, size_t bytes) : comm_(comm) {
    check(ncclCommRegister(comm, memory, bytes, &handle_));
  }
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration() { ncclCommDeregister(comm_, handle_); }

 private:
  ncclComm_t comm_;
  void* handle_ = nullptr;
};

}  // namespace weft::cli
