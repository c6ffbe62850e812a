#include "bench/workspace.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "bench/handles.h"

namespace weft::cli {
namespace {

using gpu::Module;

constexpr size_t kStagedBytes = 4 << 20;

void in_stages(size_t bytes, const Workspace::Visit& visit) {
  std::vector<std::byte> stage(std::min(bytes, kStagedBytes));
  for (size_t at = 0; at < bytes; at += stage.size())
    visit({stage.data(), std::min(stage.size(), bytes - at)}, at);
}

}  // namespace

Workspace::Workspace(const Plan& plan, int rank)
    : Workspace({plan.gpu, rank % plan.local_ranks.value_or(plan.ranks), plan.buffer_bytes(),
                 plan.options.registered}) {}

Workspace::Workspace(const Needs& needs) : buffer_bytes_(needs.buffer_bytes) {
  if (needs.gpu) {
    gpu_ = gpu::Device::choose(needs.local_rank % needs.gpu->count());
    gpu::DeviceInfo info{};
    gpu_->call("load the kernel", &Module::prepare, &info);
    gpu::Stream stream = nullptr;
    gpu_->call("create a stream", &Module::create_stream, &stream);
    stream_ = {stream, [gpu = *gpu_](gpu::Stream it) { gpu.attempt(&Module::destroy_stream, it); }};
  }
  enter();
  input_ = allocate(buffer_bytes_, needs.registered);
  output_ = allocate(buffer_bytes_, needs.registered);
  notes_ = allocate(kNotesBytes, false);
}

void Workspace::enter() const {
  if (gpu_) gpu_->call("start a rank", &Module::set_device);
}

std::shared_ptr<void> Workspace::allocate(size_t bytes, bool registered) const {
  void* memory = nullptr;
  std::shared_ptr<void> owner;
  if (registered) {
    check(ncclMemAlloc(&memory, bytes));
    owner = {memory, ncclMemFree};
  } else if (gpu_) {
    gpu_->call(fmt::format("allocate {} bytes", bytes), &Module::allocate, gpu::Memory::device, bytes,
               &memory);
    owner = {memory, [gpu = *gpu_](void* it) { gpu.attempt(&Module::release, gpu::Memory::device, it); }};
  } else {
    if (const int cause = posix_memalign(&memory, 4096, bytes))
      fail_system(fmt::format("allocate {} bytes", bytes), cause);
    owner = {memory, std::free};
  }
  if (!gpu_) std::memset(memory, 0, bytes);
  return owner;
}

void Workspace::write(Bytes place, const Visit& fill) const {
  if (!gpu_) return fill(place, 0);
  in_stages(place.size(), [&](Bytes part, size_t offset) {
    fill(part, offset);
    gpu_->call("write a buffer", &Module::copy, &place[offset], part.data(), part.size());
  });
}

void Workspace::read(Bytes place, const Visit& inspect) const {
  if (!gpu_) return inspect(place, 0);
  in_stages(place.size(), [&](Bytes part, size_t offset) {
    gpu_->call("read a buffer", &Module::copy, part.data(), &place[offset], part.size());
    inspect(part, offset);
  });
}

void Workspace::wait() const {
  if (gpu_) gpu_->call("wait for a stream", &Module::synchronize, stream());
}

std::function<void()> Workspace::capture(const std::function<void()>& calls) const {
  const gpu::Device& gpu = *gpu_;
  gpu.call("begin a capture", &Module::begin_capture, stream());
  void* captured = nullptr;
  try {
    calls();
  } catch (...) {
    if (gpu.attempt(&Module::end_capture, stream(), &captured) == gpu::Result::success)
      gpu.attempt(&Module::destroy_graph, captured);
    throw;
  }
  gpu.call("end a capture", &Module::end_capture, stream(), &captured);
  const std::shared_ptr<void> graph(captured, [gpu](void* it) { gpu.attempt(&Module::destroy_graph, it); });
  return [this, graph] { gpu_->call("replay a graph", &Module::replay, graph.get(), stream()); };
}

double Workspace::microseconds_to_copy(int iterations) const {
  using Microseconds = std::chrono::duration<double, std::micro>;
  constexpr int kTrials = 3;
  Microseconds best = Microseconds::max();
  for (int trial = 0; trial < kTrials; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < iterations; ++i)
      gpu_->call("copy a buffer", &Module::enqueue_copy, stream(), output(), input(), buffer_bytes_);
    wait();
    best = std::min<Microseconds>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count() / iterations;
}

}  // namespace weft::cli
