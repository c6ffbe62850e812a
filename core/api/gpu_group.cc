#include "api/gpu_group.h"

#include <algorithm>
#include <deque>

#include "base/waiter.h"

namespace weft::api {
namespace {

struct HandedOver {
  std::vector<Request> requests;
  std::deque<comm::Communicator::InBackground> counted;
  gpu::Batch batch;
};

}  // namespace

bool has_gpu_calls(std::span<const Request> requests) {
  const auto is_on_gpu = [](const Request& request) { return request.comm->device() != nullptr; };
  if (std::none_of(requests.begin(), requests.end(), is_on_gpu)) return false;
  if (std::all_of(requests.begin(), requests.end(), is_on_gpu)) return true;
  fail(ncclInvalidUsage, "a group cannot hold calls both on the host and on GPUs");
}

bool is_captured(const Request& request) {
  const gpu::Device* device = request.comm->device();
  return device != nullptr && device->capture_of(request.gpu_stream) != 0;
}

ncclResult_t launch_or_hand_over(gpu::Batch batch, std::vector<Request>& requests) {
  const auto any = [&](auto holds) {
    return std::any_of(requests.begin(), requests.end(),
                       [&](const Request& one) { return holds(*one.comm); });
  };
  const auto must_queue = [&] { return any(std::mem_fn(&comm::Communicator::own_stream_is_busy)); };
  const bool needs_caller = std::any_of(requests.begin(), requests.end(), [](const Request& one) {
    return gpu::is_per_thread(one.gpu_stream);
  });
  for (Waiter waiter({}); needs_caller && must_queue();) waiter.pause(Waiter::Wake::polled);
  if (needs_caller ||
      (!must_queue() && (any(std::mem_fn(&comm::Communicator::is_blocking)) || batch.is_linked()))) {
    batch.launch();
    return ncclSuccess;
  }
  auto work = std::make_shared<HandedOver>();
  std::vector<host::Stream*> streams;  // A blocking communicator's is the caller.
  for (const Request& request : requests) {
    host::Stream* stream = request.comm->own_stream();
    work->counted.emplace_back(*request.comm, stream != nullptr);
    if (std::find(streams.begin(), streams.end(), stream) == streams.end()) streams.push_back(stream);
  }
  work->requests = std::exchange(requests, {});
  work->batch = std::move(batch);
  host::Stream::enqueue_on_all(
      streams, [work = std::move(work)] { work->batch.launch(); }, [] {});
  return ncclInProgress;
}

}  // namespace weft::api
