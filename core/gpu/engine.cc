#include "gpu/engine.h"

#include <bit>

#include "schedule/peers.h"

namespace weft::gpu {
namespace {

using schedule::Collective;

static_assert(kMostChannels == schedule::kMostBlocks);

template <typename T>
T observe(T& word) {
  return std::atomic_ref(word).load(std::memory_order_acquire);
}

// A rank's collectives are strand 0. For each peer its Sends and then its Recvs follow.
int strand_of(Collective collective, int peer) {
  return collective == Collective::send ? 1 + 2 * peer : collective == Collective::recv ? 2 + 2 * peer : 0;
}

// Shapes of one pattern and root use the same links.
constexpr size_t kPatternsOfCollective = 2 * schedule::kAlgorithms.size();
constexpr size_t kPatterns = schedule::kCollectiveNames.size() * kPatternsOfCollective;

size_t pattern_of(const schedule::Shape& shape) {
  const bool is_flat = shape.hierarchy == nullptr;
  return static_cast<size_t>(shape.collective) * kPatternsOfCollective +
         2 * static_cast<size_t>(is_flat ? shape.algorithm : shape.across) + (is_flat ? 0 : 1);
}

bool is_under_way(Progress& progress) { return observe(progress.completed) != observe(progress.begun); }

// Neither kernels nor plugins ring the doorbell.
template <typename Condition>
bool poll_until(Condition done, Clock::time_point limit = Clock::time_point::max()) {
  for (Waiter waiter({}); !done(); waiter.pause(Waiter::Wake::polled)) {
    if (Clock::now() > limit) return false;
  }
  return true;
}

}  // namespace

Engine::Engine(const Seat& seat, uint64_t job, bootstrap::Mesh& mesh, Failure& failure, Options options)
    : Ledger(std::move(options)),
      seat_(seat),
      job_(job),
      mesh_(mesh),
      failure_(failure),
      held_up_(1 + 2 * options_.ranks),
      linked_(kPatterns * options_.ranks),
      errands_(std::make_shared<Errands>(mesh)),
      timeline_(seat.info.ticks_per_second) {}

void Engine::start(link::NetOrReason net, bool profiled) {
  memory_ = std::make_shared<RankMemory>(device(), seat_.info, options_);
  failure_.mirror_in(&memory_->status().abort);
  regions_ = std::make_shared<Regions>(memory_, errands_);
  local_links_ = std::make_shared<LocalLinks>(memory_, errands_, regions_, mesh_.roster(), options_.rank);
  net_links_.emplace(memory_, mesh_, options_.rank, std::move(net), seat_.lends_memory_to_net);
  order_.emplace(device(), memory_);
  if (!options_.fabric.networked && !profiled) return;
  progress_.emplace(options_.spin, [this, has_device = false]() mutable {
    // A net plugin may call the runtime. If this fails, so will it, and say why.
    if (!std::exchange(has_device, true)) device().attempt(&Module::set_device);
    return progress();
  });
}

Engine::~Engine() {
  errands_->close();
  failure_.mirror_in(nullptr);
  if (memory_) std::atomic_ref(memory_->status().abort).store(1);
}

bool Engine::progress() {
  bool progressed = timeline_.report();
  try {
    progressed |= net_links_->pump();
  } catch (const std::exception&) {
    errands_->fail_all(current_error());
  }
  return progressed;
}

void Engine::remove_region(uint64_t handle) {
  if (const uint8_t number = regions_->remove(handle)) regions_->withdraw_after(order_->latest(), number);
}

void Engine::launch_handoff(Stream stream, uint64_t ticket, Owned held) {
  try {
    const Destination to{stream, device().capture_of(stream)};
    const Launch launch{.handoff = {memory_->status_on_device(), ticket}};
    const std::unique_lock lock = order_->lock();
    order_->precede(to);
    device().call("launch the kernel", &Module::launch, stream, &launch);
    order_->follow(to, std::move(held));
  } catch (const std::exception&) {
    errands_->fail_all(current_error());
    throw;
  }
}

void Engine::suspend(link::Lane last) {
  suspended_links_ = local_links_->close_up_to(last);
  for (const link::LinkKey key : net_links_->close_up_to(last)) suspended_links_.push_back(key);
  std::fill(linked_.begin(), linked_.end(), false);
  memory_->suspend(last);
}

std::optional<int> Engine::resume() {
  memory_->resume();
  std::erase_if(suspended_links_, [&](link::LinkKey key) { return is_ready(key); });
  return suspended_links_.empty() ? std::nullopt : std::optional(suspended_links_.front().peer);
}

host::Plan Engine::plan(const host::Call& call) {
  host::Plan plan = planner_.plan(call);
  // The ranks of an AlltoAllv share no size to go by.
  if (call.collective == Collective::all_to_all_v) plan.shape.channels = options_.fabric.blocks;
  if (schedule::is_point_to_point(call.collective))
    plan.shape.channels = schedule::usual_channels(options_.fabric, call.bytes(), plan.shape.protocol);
  return plan;
}

// A long run of them must not push its first out of the history, since a peer may be waiting there.
void Engine::forgo(const host::Call& call) {
  if (++forgone_ > kMostForgone) return;
  const std::lock_guard lock(backlog_mutex_);
  backlog_.emplace_back(host::identify_forgone(call), true);
}

void Engine::announce(host::Task& collective, bool captured) {
  const std::lock_guard lock(backlog_mutex_);
  collective.id.sequence = history_.recorded() + backlog_.size();
  collective.compared = check_.is_due(collective.id);
  backlog_.emplace_back(collective.id, collective.compared);
  if (captured) ++captured_;
}

bool Engine::is_ready(link::LinkKey key) {
  return bootstrap::may_share_memory(mesh_.roster()[options_.rank], mesh_.roster()[key.peer])
             ? local_links_->is_ready(key)
             : net_links_->is_ready(key);
}

std::optional<int> Engine::missing_link(const schedule::Shape& shape) {
  const int rank = options_.rank;
  if (schedule::is_point_to_point(shape.collective)) {
    if (shape.root == rank || is_ready({shape.root, link::Lane::point_to_point})) return std::nullopt;
    return shape.root;
  }
  std::atomic<bool>& linked = linked_[pattern_of(shape) * options_.ranks + shape.root];
  if (linked || (shape.count == 0 && shape.uneven == nullptr)) return std::nullopt;

  std::optional<int> missing;
  for (const int peer : schedule::peers_of(shape, rank)) {
    if (!is_ready({peer, link::Lane::collective})) missing = peer;
  }
  linked = !missing;
  return missing;
}

Engine::HeldUp& Engine::held_up(const schedule::Shape& shape) {
  return held_up_[strand_of(shape.collective, shape.root)];
}

void Engine::on_message(int peer, bootstrap::Message& message) {
  using enum bootstrap::Kind;
  const bootstrap::Kind kind = message.kind();
  if (kind == gpu_offer || kind == gpu_verdict) {
    local_links_->on_message(peer, message);
  } else if (kind == net_handle || kind == net_connecting) {
    net_links_->on_message(peer, message);
  } else {
    regions_->on_message(peer, message);
  }
}

// The kernels' counts wrap around.
void Engine::follow(host::Queue& queue, Progress& progress, const HeldUp& held_up) {
  const uint64_t known = queue.completed;
  const auto in_full = [&](uint32_t count) { return known + static_cast<int32_t>(count - known); };
  queue.completed = in_full(observe(progress.completed));
  queue.begun = in_full(observe(progress.begun));
  queue.issued = queue.begun + held_up.calls;
  if (queue.begun > queue.completed) {
    CallId& awaited = progress.awaited;
    queue.show({observe(awaited.sequence), observe(awaited.arguments), observe(awaited.bytes)});
  } else if (queue.issued > queue.begun) {
    queue.show({static_cast<uint32_t>(queue.completed), held_up.arguments, held_up.bytes});
  }
}

void Engine::update_ledger() {
  Status& status = memory_->status();
  follow(collectives_, status.collectives, held_up_[0]);
  for (int peer = 0; peer < options_.ranks; ++peer) {
    follow(pairs_[peer].sends, status.sends[peer], held_up_[strand_of(Collective::send, peer)]);
    follow(pairs_[peer].receives, status.receives[peer], held_up_[strand_of(Collective::recv, peer)]);
  }
  // The history is short, and must still hold the call in which a kernel is stuck. So it waits for the
  // kernels.
  const std::lock_guard lock(backlog_mutex_);
  const uint64_t due = collectives_.begun + captured_ + forgone_;
  for (; !backlog_.empty() && history_.recorded() < due; backlog_.pop_front())
    history_.record(history_.recorded(), backlog_.front().first, backlog_.front().second);
}

void Engine::throw_timeout(int peer, const link::CallId& call, bool receiving) const {
  const bool is_transfer =
      std::bit_cast<host::Arguments>(call.arguments).collective == static_cast<uint32_t>(Collective::send);
  fail_for_timeout(is_transfer ? link::Lane::point_to_point : link::Lane::collective, mesh_.describe(peer),
                   receiving ? host::as_receive(call) : call);
}

void Engine::check_kernels() const {
  Status& status = memory_->status();
  if (Quirk& quirk = status.quirk; observe(quirk.found) != 0) {
    check_.expect_same(std::bit_cast<link::CallId>(quirk.ours), quirk.peer,
                       std::bit_cast<link::CallId>(quirk.theirs), false);
  }
  const Fault fault = observe(status.fault);
  if (fault == Fault::none || fault == Fault::aborted) return;  // Whoever aborted them has said why.
  const int peer = status.peer;
  const auto ours = std::bit_cast<link::CallId>(status.ours);
  if (fault == Fault::timeout) throw_timeout(peer, ours, is_under_way(status.receives[peer]));
  if (fault == Fault::abandoned)
    throw link::Symptom(ncclRemoteError,
                        mesh_.describe(peer) + " gave up the call while its buffer was read");
  check_.expect_same(ours, peer, std::bit_cast<link::CallId>(status.theirs));
  fail(ncclInvalidUsage, "rank {} and rank {} of communicator {} disagree on how call {}, {}, is cut up",
       options_.rank, peer, options_.communicator, ours.sequence, host::describe(ours));
}

void Engine::watch_kernels(Clock::time_point now) {
  update_ledger();
  try {
    check_kernels();
  } catch (const link::Symptom&) {
    if (!symptom_seen_) symptom_seen_ = now;
    if (now - *symptom_seen_ > host::kTimeToExplain) throw;
  }
}

void Engine::notice_fault() noexcept {
  try {
    if (!failure_.raised()) check_kernels();
  } catch (const link::Symptom& symptom) {
    host::await_verdict(failure_);
    errands_->fail_all(symptom);
  } catch (const std::exception&) {
    errands_->fail_all(current_error());
  }
}

bool Engine::is_in_a_call() const {
  Status& status = memory_->status();
  if (observe(status.fault) != Fault::none) return false;
  return is_under_way(status.collectives) ||
         std::any_of(status.sends, status.sends + options_.ranks, is_under_way) ||
         std::any_of(status.receives, status.receives + options_.ranks, is_under_way);
}

bool Engine::is_idle() noexcept {
  bool idle = true;
  try {
    idle = launches_have_ended() && !is_in_a_call() && net_links_->is_flushed();
  } catch (const std::exception&) {
    errands_->fail_all(current_error());
  }
  notice_fault();
  return idle;
}

void Engine::drain() noexcept {
  poll_until([&] { return is_idle() || failure_.raised(); });
}

bool Engine::await_abort() noexcept {
  constexpr std::chrono::milliseconds kTimeToEnd{200};
  const auto was_cut_short = [&] { return observe(memory_->status().fault) != Fault::none; };
  const bool ended = poll_until([&] { return is_idle(); }, Clock::now() + kTimeToEnd);
  return !ended || was_cut_short();
}

void Engine::await_net(Clock::duration patience) const noexcept {
  poll_until([&] { return net_links_->is_flushed() || failure_.raised(); }, Clock::now() + patience);
}

}  // namespace weft::gpu
