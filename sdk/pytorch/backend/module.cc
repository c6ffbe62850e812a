// weft._backend, which weft/_torch.py registers with PyTorch.
#include <torch/csrc/utils/pybind.h>

#include "backend.h"

namespace weft::pytorch {
namespace {

pybind11::bytes fresh_id_bytes() {
  const ncclUniqueId id = fresh_id();
  return {id.internal, sizeof id.internal};
}

c10::intrusive_ptr<c10d::Backend> join(const std::string& id_bytes, int rank, int size,
                                       const std::string& name, std::vector<int64_t> global_ranks,
                                       int64_t timeout_ms) {
  ncclUniqueId id;
  TORCH_CHECK_WITH(DistStoreError, id_bytes.size() == sizeof id, "the store holds no id of Weft's");
  id_bytes.copy(id.internal, sizeof id.internal);
  const Timeout timeout(timeout_ms);
  auto host = Communicator::join(c10::kCPU, id, {rank, size}, name, timeout);
  return c10::make_intrusive<Backend>(
      std::make_unique<Group>(name, std::move(global_ranks), std::move(host), timeout));
}

void settle() { ending_all_waits(Lanes::await_quiet); }

}  // namespace
}  // namespace weft::pytorch

PYBIND11_MODULE(_backend, module) {
  module.def("fresh_id", weft::pytorch::fresh_id_bytes);
  module.def("join", weft::pytorch::join);
  module.def("settle", weft::pytorch::settle);
}
