#include "gpu/background.h"

#include <array>

#include <weft/detail/per_process.hpp>
#include "link/service_thread.h"

namespace weft::gpu {
namespace {

struct Workers {
  std::mutex mutex;
  std::array<std::weak_ptr<link::ServiceThread>, 2> for_chore;
};

}  // namespace

void in_background(Chore chore, std::function<bool()> task) {
  auto& workers = per_process<Workers>();
  const std::lock_guard lock(workers.mutex);
  auto& current = workers.for_chore[static_cast<size_t>(chore)];
  auto worker = current.lock();
  if (!worker) {
    current = worker = std::make_shared<link::ServiceThread>();
    worker->mark_stuck();  // Its last task ends it.
  }
  worker->post([worker, task = std::move(task)] { return task(); });
}

}  // namespace weft::gpu
