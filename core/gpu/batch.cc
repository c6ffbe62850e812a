#include "gpu/batch.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "gpu/strands.h"

namespace weft::gpu {
namespace {

using schedule::Collective;

template <typename T>
void add_once(std::vector<T>& list, T item) {
  if (std::find(list.begin(), list.end(), item) == list.end()) list.push_back(item);
}

// Has the streams of `later` wait for what those of `earlier` hold now.
void chain(const Device& device, Event event, std::span<const Stream> earlier,
           std::span<const Stream> later) {
  for (Stream first : earlier) {
    device.call("record an event", &Module::record_event, event, first);
    for (Stream second : later) device.call("wait for an event", &Module::wait_event, second, event);
  }
}

// The bytes of the input and of the output that a call can touch.
std::pair<size_t, size_t> spans_of(const host::Call& call, int ranks) {
  using enum Collective;
  const Collective kind = call.collective;
  size_t input = call.bytes() * (kind == reduce_scatter || kind == all_to_all || kind == scatter ? ranks : 1);
  size_t output = call.bytes() * (kind == all_gather || kind == all_to_all || kind == gather ? ranks : 1);
  for (const schedule::UnevenBlock& block : call.uneven) {
    input = std::max(input, block.send_offset + block.send_count);
    output = std::max(output, block.recv_offset + block.recv_count);
  }
  return {input, output};
}

}  // namespace

void Batch::add(Engine& engine, const host::Call& call, Stream stream,
                std::unique_ptr<host::CallTrace>& trace) {
  const Destination to{stream, engine.device().capture_of(stream)};
  for (const Entry& other : entries_) {
    if (other.engine != &engine) continue;
    if (other.to.capture == to.capture) break;
    fail(ncclInvalidUsage, "the streams of a communicator in one group must all be in one capture, or none");
  }
  entries_.push_back({&engine, &call, to, engine.plan(call), &trace});
}

void Batch::issue() {
  for (Entry& entry : entries_) {
    if (*entry.trace) (*entry.trace)->queue(*entry.call, entry.plan);
    if (schedule::is_point_to_point(entry.call->collective)) continue;
    entry.engine->announce(entry.plan.task, entry.to.capture != 0);
    entry.forgone_before = entry.engine->forgone_.exchange(0);
  }
}

// Also true once the call's communicator has failed.
bool Batch::has_links(const Entry& entry, Clock::duration waited) noexcept {
  Engine& engine = *entry.engine;
  try {
    const std::optional<int> missing =
        engine.failure_.raised() ? std::nullopt : engine.missing_link(entry.plan.shape);
    if (!missing) return true;
    if (const auto timeout = engine.options().timeout; timeout.count() == 0 || waited <= timeout)
      return false;
    engine.throw_timeout(*missing, entry.plan.task.id, entry.call->collective == Collective::recv);
  } catch (const link::Symptom& symptom) {
    host::await_verdict(engine.failure_);
    engine.errands_->fail_all(symptom);
  } catch (const std::exception&) {
    engine.errands_->fail_all(current_error());
  }
  return true;
}

// It asks for all the links, so that they are made side by side.
bool Batch::is_linked() noexcept {
  bool linked = true;
  for (const Entry& entry : entries_) linked &= has_links(entry, {});
  return linked;
}

void Batch::await_links() {
  if (is_linked()) return;
  const Clock::time_point began = Clock::now();
  // NOLINTNEXTLINE(modernize-loop-convert): Clang 14 cannot parse std::views::reverse.
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    Engine::HeldUp& held_up = entry->engine->held_up(entry->plan.shape);
    held_up.arguments = entry->plan.task.id.arguments;
    held_up.bytes = entry->plan.task.id.bytes;
    ++held_up.calls;
  }
  for (const Entry& entry : entries_) sleep_until([&] { return has_links(entry, Clock::now() - began); });
  for (const Entry& entry : entries_) --entry.engine->held_up(entry.plan.shape).calls;
}

void Batch::launch() {
  await_links();
  std::optional<Error> error;
  std::erase_if(entries_, [&](const Entry& entry) {
    const Failure& failure = entry.engine->failure_;
    if (!failure.raised()) return false;
    if (!error) error = failure.error();
    return true;
  });
  for (auto first = entries_.begin(); first != entries_.end();) {
    const auto end = std::stable_partition(first + 1, entries_.end(), [&](const Entry& entry) {
      return entry.engine->device() == first->engine->device() && entry.to.capture == first->to.capture;
    });
    const Entries together(std::exchange(first, end), end);
    try {
      launch_together(together);
    } catch (const std::exception&) {
      const Error cause = current_error();
      for (const Entry& entry : together) entry.engine->errands_->fail_all(cause);
      if (!error) error = cause;
    }
  }
  if (error) throw Error(*error);
}

// The kernel goes to the first stream, after all that the others hold and before all that they get later.
void Batch::launch_together(Entries entries) {
  const Device& device = entries.front().engine->device();
  const Destination to = entries.front().to;
  std::vector<Engine*> engines;
  std::vector<Stream> others;
  for (const Entry& entry : entries) {
    add_once(engines, entry.engine);
    if (entry.to.stream != to.stream) add_once(others, entry.to.stream);
  }
  // Locked before regions are looked up, so that whoever deregisters one sees this launch.
  std::sort(engines.begin(), engines.end());
  std::vector<std::unique_lock<std::mutex>> locks;
  locks.reserve(engines.size());
  for (Engine* engine : engines) locks.push_back(engine->order_->lock());

  std::vector<Owned> used;
  Strands strands;
  for (Entry& entry : entries) {
    for (uint32_t i = 0; i < entry.forgone_before; ++i)
      strands.add({.shape = {.ranks = entry.plan.shape.ranks}, .rank = entry.engine->memory_->rank()});
    const host::Call& call = *entry.call;
    if (call.collective != Collective::recv || call.root != entry.engine->options().rank)
      strands.add(work_for(entry, used));
  }
  const Launch launch = strands.lay_out(room_for_blocks(engines), engines.front()->memory_->pool(), used);
  const Owned held = used.empty() ? nullptr : bundle(std::move(used));

  const Owned joint = others.empty() ? nullptr : engines.front()->order_->joint(to);
  if (joint) chain(device, joint.get(), others, {&to.stream, 1});
  for (Engine* engine : engines) engine->order_->precede(to);
  device.call("launch the kernel", &Module::launch, to.stream, &launch);
  try {
    for (Engine* engine : engines) engine->order_->follow(to, held);
    if (joint) chain(device, joint.get(), {&to.stream, 1}, others);
  } catch (const std::exception&) {
    // No event will tell when the kernel is done with its memory, so it is ended now.
    for (Engine* engine : engines) engine->errands_->fail_all(current_error());
    if (to.capture == 0) device.attempt(&Module::synchronize, to.stream);
    throw;
  }
  locks.clear();

  for (Entry& entry : entries) {
    if (entry.stamps.owner)
      entry.engine->timeline_.add(std::move(*entry.trace), std::move(entry.stamps),
                                  entry.plan.shape.channels);
  }
  for (Engine* engine : engines) {
    if (engine->progress_ && to.capture == 0) engine->progress_->rouse();
  }
}

// Each communicator has shared out the device among its ranks. Those that are not here need their part.
int Batch::room_for_blocks(std::span<Engine* const> engines) {
  int most = 1;
  for (const Engine* engine : engines) {
    const int ranks_here = std::count_if(engines.begin(), engines.end(),
                                         [&](const Engine* other) { return other->job_ == engine->job_; });
    most = std::max(most, ranks_here * engine->options().fabric.blocks);
  }
  return most;
}

Work Batch::work_for(Entry& entry, std::vector<Owned>& held) {
  const host::Call& call = *entry.call;
  const host::Task& task = entry.plan.task;
  const Engine& engine = *entry.engine;
  const RankMemory& memory = *engine.memory_;
  const bool is_barrier = call.collective == Collective::barrier;
  Work work{.shape = entry.plan.shape,
            .rank = memory.rank(),
            .input = is_barrier ? memory.barrier_bytes() : call.input,
            .output = is_barrier ? memory.barrier_bytes() + 1 : call.output,
            .arguments = task.id.arguments,
            .significant = host::significant_bits(task.id, task.compared),
            .bytes = task.id.bytes,
            .scale = static_cast<uint64_t>(call.op == host::Operator::premultiplied_sum ? call.scale
                                                                                        : task.raw_scale),
            .late_scale = call.late_scale,
            .bias = call.extras != nullptr ? call.extras->bias : nullptr,
            .divisor = task.divisor,
            .type = static_cast<uint8_t>(call.type),
            .combine = static_cast<Combine>(task.combine)};
  if (task.may_lend && engine.options().reads_in_place) {
    const auto [input_bytes, output_bytes] = spans_of(call, work.shape.ranks);
    work.input_region = engine.regions().holding(call.input, input_bytes);
    work.output_region = engine.regions().holding(call.output, output_bytes);
  }
  work.shape.hierarchy = memory.hierarchy();
  if (!call.uneven.empty()) work.shape.uneven = memory.pool().copy(std::span(call.uneven), held);
  // A graph could run any number of times, and nobody would know whose times these are.
  if (host::CallTrace* trace = entry.trace->get();
      trace != nullptr && (trace->wants_channels() || trace->report().is_open()) && entry.to.capture == 0) {
    const size_t bytes = work.shape.channels * sizeof(Stamps);
    entry.stamps = memory.pool().take(bytes);
    std::memset(entry.stamps.data, 0, bytes);
    held.push_back(entry.stamps.owner);
    work.stamps = entry.stamps.on_device<Stamps>();
  }
  return work;
}

}  // namespace weft::gpu
