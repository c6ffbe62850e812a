#include "comm/user_operators.h"

#include <atomic>

#include "base/error.h"
#include "host/kernels/fold.h"

namespace weft::comm {

int UserOperators::create(ncclDataType_t type, const void* scalar, bool read_when_run) {
  // Numbered across the process, and from afar, so that neither another communicator's nor a typo is taken.
  constexpr int kFirst = 1 << 30;
  static std::atomic<unsigned> created = 0;
  const PremultipliedSum sum{type, read_when_run ? Scalar{} : host::scalar_from_element(type, scalar),
                             read_when_run ? scalar : nullptr};
  const std::lock_guard lock(mutex_);
  for (;;) {
    const int op = kFirst + static_cast<int>(created++ % (kFirst - 1));
    if (sums_.emplace(op, sum).second) return op;
  }
}

const UserOperators::PremultipliedSum& UserOperators::find(int op) const {
  const auto found = sums_.find(op);
  if (found == sums_.end())
    fail(ncclInvalidArgument, "op {} is neither built in nor made for this communicator", op);
  return found->second;
}

void UserOperators::destroy(int op) {
  if (op >= 0 && op < ncclNumOps) fail(ncclInvalidArgument, "op {} is built in and cannot be destroyed", op);
  const std::lock_guard lock(mutex_);
  find(op);
  sums_.erase(op);
}

void UserOperators::apply(int op, host::Call& call) const {
  const std::lock_guard lock(mutex_);
  const PremultipliedSum& sum = find(op);
  if (sum.type != call.type) {
    fail(ncclInvalidArgument, "op {} was made for {}, but datatype is {} ({})", op,
         kElementTypes[sum.type].name, static_cast<int>(call.type), kElementTypes[call.type].name);
  }
  call.op = host::Operator::premultiplied_sum;
  call.scale = sum.scale;
  call.late_scale = sum.late_scale;
}

}  // namespace weft::comm
