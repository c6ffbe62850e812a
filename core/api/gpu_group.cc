#include "api/gpu_group.h"

#include <algorithm>
#include <deque>

#include "api/first_error.h"
#include "base/waiter.h"

namespace weft::api {
namespace {

struct HandedOver {
  std::vector<Request> requests;
  std::deque<comm::Communicator::InBackground> counted;
  gpu::Batch batch;
};

}  // namespace

bool has_gpu_calls(std::span<const Request> requests, std::span<const Venue> one_sided) {
  const auto is_on_gpu = [](const Venue& venue) { return venue.comm->device() != nullptr; };
  const size_t on_gpus = std::count_if(requests.begin(), requests.end(), is_on_gpu) +
                         std::count_if(one_sided.begin(), one_sided.end(), is_on_gpu);
  if (on_gpus == 0 || on_gpus == requests.size() + one_sided.size()) return on_gpus > 0;
  fail(ncclInvalidUsage, "a group cannot hold calls both on the host and on GPUs");
}

gpu::Stream checked_gpu_stream(const gpu::Device& device, void* stream) {
  if (Streams::find(reinterpret_cast<uintptr_t>(stream)))
    fail(ncclInvalidArgument, "stream {} is from weftStreamCreate, but the communicator is on {}", stream,
         device.name());
  return stream;
}

OneSidedLaunch::OneSidedLaunch(OneSidedCalls& calls) {
  for (const Venue& venue : calls.venues) {
    auto rank =
        std::find_if(ranks_.begin(), ranks_.end(), [&](const Rank& one) { return one.comm == &*venue.comm; });
    if (rank == ranks_.end()) {
      venue.comm->gpu_engine();  // For its checks.
      ranks_.push_back({&*venue.comm, {venue.gpu_stream}, std::make_shared<std::vector<host::Transfer>>()});
    } else if (std::find(rank->streams.begin(), rank->streams.end(), venue.gpu_stream) ==
               rank->streams.end()) {
      const gpu::Device& device = *venue.comm->device();
      if (device.capture_of(venue.gpu_stream) != device.capture_of(rank->streams.front()))
        fail(ncclInvalidUsage,
             "the streams of a communicator in one group must all be in one capture, or none");
      rank->streams.push_back(venue.gpu_stream);
    }
  }
  for (const Rank& rank : ranks_) {
    for (host::Transfer& transfer : calls.transfers) {
      if (transfer.via == &rank.comm->one_sided()) rank.job->push_back(std::move(transfer));
    }
  }
}

bool OneSidedLaunch::must_queue() const {
  return std::any_of(ranks_.begin(), ranks_.end(),
                     [](const Rank& rank) { return rank.comm->own_stream_is_busy(); });
}

// An error fails the communicator that it befalls, and the others still get their turn.
void OneSidedLaunch::launch_around(gpu::Batch& batch) const {
  FirstError error;
  for (const Rank& rank : ranks_)
    error.attempt([&] { rank.comm->handoffs().hand_over(rank.job, rank.streams); });
  error.attempt([&] { batch.launch(); });
  for (const Rank& rank : ranks_) error.attempt([&] { rank.comm->handoffs().await(rank.job, rank.streams); });
  error.throw_if_any();
}

bool is_captured(const Request& request) {
  const gpu::Device* device = request.comm->device();
  return device != nullptr && device->capture_of(request.gpu_stream) != 0;
}

ncclResult_t launch_or_hand_over(gpu::Batch batch, std::vector<Request>& requests,
                                 const OneSidedLaunch& one_sided) {
  const auto any = [&](auto holds) {
    return std::any_of(requests.begin(), requests.end(),
                       [&](const Request& one) { return holds(*one.comm); });
  };
  const auto must_queue = [&] {
    return any(std::mem_fn(&comm::Communicator::own_stream_is_busy)) || one_sided.must_queue();
  };
  const bool needs_caller =
      !one_sided.is_empty() || std::any_of(requests.begin(), requests.end(), [](const Request& one) {
        return gpu::is_per_thread(one.gpu_stream);
      });
  for (Waiter waiter({}); needs_caller && must_queue();) waiter.pause(Waiter::Wake::polled);
  if (needs_caller ||
      (!must_queue() && (any(std::mem_fn(&comm::Communicator::is_blocking)) || batch.is_linked()))) {
    one_sided.launch_around(batch);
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
