#pragma once

#include <map>
#include <mutex>

#include "host/call.h"

namespace weft::comm {

// A communicator's pre-multiplied sums.
class UserOperators {
 public:
  int create(ncclDataType_t type, const void* scalar, bool read_when_run);
  void destroy(int op);

  // Copies the operator into a call of its type, so that it may be destroyed before the call has run.
  void apply(int op, host::Call& call) const;

 private:
  struct PremultipliedSum {
    ncclDataType_t type;
    Scalar scale;
    const void* late_scale;
  };

  const PremultipliedSum& find(int op) const;

  mutable std::mutex mutex_;
  std::map<int, PremultipliedSum> sums_;
};

}  // namespace weft::comm
