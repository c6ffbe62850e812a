// weft._backend, which weft/_torch.py registers with PyTorch.
#include <torch/csrc/utils/pybind.h>

#include "backend.h"

namespace weft::pytorch {
namespace {

pybind11::bytes fresh_id_bytes() {
  const ncclUniqueId id = fresh_id();
  return {id.internal, sizeof id.internal};
}

using World = std::optional<c10::intrusive_ptr<c10d::Backend>>;

// A new group has no connections yet, but the default one knows who is gone.
std::optional<std::string> lost_members(const World& world, const std::vector<int64_t>& global_ranks) {
  const auto* backend = world ? dynamic_cast<const Backend*>(world->get()) : nullptr;
  if (backend == nullptr) return std::nullopt;
  std::vector<int> lost = backend->group().lost_ranks();
  std::erase_if(lost, [&](int rank) { return std::ranges::count(global_ranks, rank) == 0; });
  if (lost.empty()) return std::nullopt;
  return c10::str("global rank ", c10::Join(" and rank ", lost), " died, left or got cut off");
}

c10::intrusive_ptr<c10d::Backend> join(const std::string& id_bytes, int rank, int size,
                                       const std::string& name, std::vector<int64_t> global_ranks,
                                       int64_t timeout_ms, const World& world) {
  ncclUniqueId id;
  TORCH_CHECK_WITH(DistStoreError, id_bytes.size() == sizeof id, "the store holds no id of Weft's");
  id_bytes.copy(id.internal, sizeof id.internal);
  const Timeout timeout(timeout_ms);
  auto host = Communicator::join(c10::kCPU, id, {rank, size}, name, timeout,
                                 [&] { return lost_members(world, global_ranks); });
  return c10::make_intrusive<Backend>(
      std::make_unique<Group>(name, std::move(global_ranks), std::move(host), timeout));
}

void settle() { ending_all_waits(Lanes::await_quiet); }

}  // namespace
}  // namespace weft::pytorch

PYBIND11_MODULE(_backend, module) {
  module.def("fresh_id", weft::pytorch::fresh_id_bytes);
  module.def("join", weft::pytorch::join);
  module.def("lost_members", weft::pytorch::lost_members);
  module.def("settle", weft::pytorch::settle);
}
