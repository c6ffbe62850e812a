#include "comm/communicator.h"

#include <unistd.h>

#include <future>

#include "base/log.h"
#include "base/machine.h"
#include "base/params.h"
#include "base/thread.h"
#include "link/net_link.h"
#include "plugin/call.h"
#include "plugin/env.h"

namespace weft::comm {

using bootstrap::ControlLock;
using bootstrap::Kind;

Communicator::Communicator(const bootstrap::JobId& id, int ranks, int rank, Config config,
                           const ChooseDevice& choose_device, Lineage lineage)
    : id_(id.hash()),
      job_(id),
      ranks_(ranks),
      rank_(rank),
      config_(std::move(config)),
      name_(config_.name ? fmt::format("'{}'", *config_.name) : fmt::format("{:#018x}", id.hash())),
      lineage_(std::move(lineage)),
      aborted_(ncclInvalidUsage, fmt::format("rank {} of communicator {} was aborted", rank_, name_)),
      net_(std::in_place_type<Error>, ncclInternalError, "a lone rank has no links") {
  if (!config_.blocking) own_stream_.emplace();
  bootstrap::Application application{.rank = rank, .ranks = ranks};
  std::optional<gpu::Device> device;
  try {
    plugin::open_env();
    device = choose_device();
  } catch (const Error& error) {
    application.problem = error;
  }
  Doorbell::of_this_process();  // Made early, since failing must not fail.
  const ControlLock lock;
  mesh_.reset(new bootstrap::Mesh(rank, ranks, patience_, failure_, *this));
  offspring_.emplace(*this, *mesh_);
  witness_.reset(
      new Witness(*mesh_, failure_, {id_, name_, rank_, ranks_, device ? device->number() : -1}, [this] {
        if (gpu_) gpu_->update_ledger();
      }));
  plugin_starter_ =
      start_thread("weft-init", [=, this]() mutable { apply(id, std::move(application), device); });
}

void Communicator::apply(const bootstrap::JobId& id, bootstrap::Application application,
                         const std::optional<gpu::Device>& device) noexcept try {
  bootstrap::Card own_card;
  try {
    if (!application.problem) {
      prepare(device);
      application.terms = tuning_->terms();
      application.starts_plugins = has_plugins_to_start();
      own_card = card();
    }
  } catch (...) {
    application.problem = current_error();
  }
  const ControlLock lock;
  mesh_->apply(id, std::move(application), std::move(own_card));
  applied_ = true;
  Doorbell::of_this_process().ring();
} catch (const std::exception&) {
  failure_.raise(current_error());
}

bootstrap::Card Communicator::card() const {
  const bool can_be_rung = static_cast<bool>(Doorbell::of_this_process().shareable());
  bootstrap::Card card{.placement = this_placement(),
                       .shares_memory = can_be_rung && !params::kShmDisable.get(),
                       .process = Census::process_id(),
                       .pid = getpid(),
                       .checking = static_cast<uint8_t>(params::kCheck.get()),
                       .communicator = config_.name.value_or("")};
  bootstrap::read_network_timeout();
  if (seat_) card.gpu = seat_->card;
  if (const auto* net = std::get_if<std::unique_ptr<plugin::Net>>(&net_))
    card.largest_net_payload = link::NetLink::largest_payload(**net);
  return card;
}

void Communicator::prepare(const std::optional<gpu::Device>& device) {
  if (device) {
    seat_ = std::make_unique<gpu::Seat>(*device, ranks_, config_.numbers.maxCTAs);
    device->attempt(&gpu::Module::set_device);  // For the net plugin. If this fails, so will it, and say why.
  }
  runs_on_caller_ = config_.blocking && !seat_;
  prepare_net();  // First, since its init may set NCCL_PROTO.
  tuning_.emplace(ranks_, this->device());
  const auto* net = std::get_if<std::unique_ptr<plugin::Net>>(&net_);
  const plugin::Library* net_library = net != nullptr ? &(*net)->library() : nullptr;
  tuner_ = plugin::find_tuner(net_library);
  profilers_ = plugin::find_profilers(net_library);
}

void Communicator::prepare_net() {
  const bool net_is_named =
      config_.net_name || !same_word(params::kNetPlugin.text().value_or("none"), "none");
  if (ranks_ == 1 && !net_is_named) return;
  try {
    net_ = plugin::open_net({id_,
                             config_.traffic_class,
                             config_.net_name,
                             link::MessageTrace::from_plugin,
                             {this_placement().cpus, seat_ ? seat_->info.bus_id : ""}});
  } catch (const Error& error) {
    if (net_is_named) throw;
    net_ = error;
  }
}

void Release::operator()(Communicator* comm) const noexcept {
  // What an abort can spare of its second. A plain destroy gives a profiler the time to write its files.
  constexpr std::chrono::milliseconds kHaste{650};
  const std::chrono::milliseconds patience = comm->left_ || !comm->initialized_ ? kHaste : comm->patience_;
  const int rank = comm->rank_;
  comm->leave(Farewell::destroyed);
  comm->own_stream_.reset();  // Here, since this may be its thread.
  std::thread thread;
  try {
    const auto freed = std::make_shared<std::promise<void>>();
    thread = start_thread("weft-release", [comm, freed] {
      delete comm;
      freed->set_value();
    });
    if (freed->get_future().wait_for(patience) == std::future_status::ready) return thread.join();
    log::warn("rank {} is held up by {}, and will be freed when that returns", rank,
              plugin::busy_plugin().value_or("a call to a plugin or a device"));
  } catch (const std::exception&) {  // Without a thread there is only waiting.
  }
  thread.joinable() ? thread.detach() : delete comm;
}

Communicator::~Communicator() {
  if (plugin_starter_.joinable()) plugin_starter_.join();
}

void Communicator::on_roster() {
  plugin_starter_.detach();  // Its application was the last that it did.
  // Rank 0 draws the name of its Unix socket at random, if it has peers.
  instance_ =
      ranks_ > 1 ? mesh_->roster().front().local_name : bootstrap::first_word(bootstrap::random_secret());
  host::Engine::Options options = tuning_->engine_options(mesh_->roster(), rank_, name_);
  if (seat_) {
    links_.emplace(*mesh_, rank_, options.fabric.message_bytes);
    gpu_ = std::make_unique<gpu::Engine>(*seat_, id_, *mesh_, failure_, std::move(options));
    handoffs_.emplace(*gpu_);
  } else {
    links_.emplace(*mesh_, rank_, options.fabric.message_bytes, std::move(net_));
    engine_.emplace(*links_, failure_, std::move(options));
  }
  audit_.emplace(*mesh_, ledger());
  if (rank_ == 0) compare_names(mesh_->roster());
  one_sided_.emplace(*links_, *mesh_, failure_, ledger().options(), handoffs_ ? &*handoffs_ : nullptr);
  ledger().planner().consider(one_sided_->windows());
  assembly_.emplace(*mesh_, ledger());
  receipts_.emplace(*mesh_, ledger(), *one_sided_);
  if (has_plugins_to_start())
    plugin_starter_ = start_thread("weft-init", [this] { start_plugins_and_report(); });
}

bool Communicator::has_plugins_to_start() const { return tuner_ || !profilers_.empty() || seat_; }

Lineage Communicator::lineage_of_child(const std::vector<int32_t>& ranks) const {
  Lineage lineage{instance_};
  for (const int rank : ranks)
    lineage.members.push_back(lineage_.members.empty() ? rank : lineage_.members[rank]);
  return lineage;
}

void Communicator::start_profilers() {
  const schedule::Fabric& fabric = ledger().options().fabric;
  plugin::ProfilerJob job{id_,   config_.name,     fabric.machines, ranks_,
                          rank_, lineage_.members, instance_,       lineage_.parent};
  while (std::ssize(job.members) < ranks_) job.members.push_back(static_cast<int>(job.members.size()));
  if (seat_) job.device = device()->number();
  profiling_.networked = fabric.networked;
  profiling_.start(std::move(profilers_), job, failure_);
  host::CallReport(&profiling_, weftFuncInit).issue(created_);
}

void Communicator::start_plugins() {
  if (!profilers_.empty()) start_profilers();
  if (tuner_) ledger().planner().chooser().start_tuner(*tuner_, tuner_job(id_, mesh_->roster()));
  if (!gpu_) return;
  profiling_.warps = gpu::kGpuThreads / 32;
  gpu_->start(std::move(net_), profiling() != nullptr);
  links_->borrow(gpu_->net_route());
}

void Communicator::start_plugins_and_report() {
  std::optional<Error> problem;
  try {
    start_plugins();
  } catch (...) {
    problem = current_error();
  }
  const ControlLock lock;
  mesh_->report_plugins(problem);
}

void Communicator::on_connected() {
  if (plugin_starter_.joinable()) plugin_starter_.detach();  // Its report was the last that it did.
  const schedule::Fabric& fabric = ledger().options().fabric;
  log::info(NCCL_INIT, "communicator {}: rank {} of {} on {} machines{}", name_, rank_, ranks_,
            fabric.machines, fabric.crowded ? ", with more ranks than cores" : "");
  if (gpu_)
    log::info(NCCL_INIT, "rank {} runs on {}, with up to {} channels", rank_, device()->name(),
              fabric.blocks);
  witness_->on_connected(ledger());
  roll_call_.emplace(*witness_, ledger());
  initialized_.store(true, std::memory_order_release);
  Doorbell::of_this_process().ring();
}

void Communicator::on_message(int peer, bootstrap::Message& message) {
  const Kind kind = message.kind();
  const bool is_farewell = kind == Kind::goodbye || kind == Kind::halted;
  if (is_farewell) receipts_->on_message(peer, message);
  if (is_farewell || kind == Kind::latest_call) {
    audit_->on_message(peer, message);
    if (!is_farewell) return;
    one_sided_->on_departure(peer, message.take<uint64_t>());
    assembly_->on_departure(peer);
  } else if (kind == Kind::attending || kind == Kind::attendance_wanted || kind == Kind::assembled) {
    assembly_->on_message(peer, message);
  } else if (host::OneSided::is_addressee_of(message)) {
    one_sided_->on_message(peer, message);
  } else if (kind == Kind::receipt_wanted || kind == Kind::receipt) {
    receipts_->on_message(peer, message);
  } else if (gpu_) {
    gpu_->on_message(peer, message);
  } else {
    links_->on_message(peer, message);
  }
}

void Communicator::on_tick(Clock::time_point now) {
  if (gpu_) gpu_->watch_kernels(now);
  audit_->tick(now);
  assembly_->tick(now);
  if (roll_call_) {
    witness_->tick(now);
    roll_call_->tick(now);
  }
  // A call counts as completed on a GPU while some of its channels may still be receiving.
  if (receipts_->owes_any() && (!gpu_ || gpu_->launches_have_ended())) receipts_->tick();
}

void Communicator::await_application() const {
  sleep_until([&] { return applied_ || failure_.raised(); });
}

void Communicator::on_census(int peer, bootstrap::Message& message) noexcept {
  witness_->census().on_message(*mesh_, peer, message);
}

void Communicator::await_init() const {
  sleep_until([&] { return initialized_ || init_has_failed(); });
  expect_initialized();
}

void Communicator::expect_unfinalized() const {
  if (finalized_) fail(ncclInvalidUsage, "comm {} has been finalized", name_);
}

void Communicator::expect_present() const {
  if (left_) throw Error(aborted_);
}

void Communicator::refuse_use() const {
  if (revoked_) fail(ncclInvalidUsage, "comm {} has been revoked", name_);
  failure_.check();
  expect_unfinalized();
  if (suspended_) fail(ncclInvalidUsage, "comm {} is suspended; call ncclCommResume first", name_);
  fail(ncclInvalidArgument, "comm {} is still in init; poll ncclCommGetAsyncError until it gives ncclSuccess",
       name_);
}

gpu::Engine& Communicator::gpu_engine() {
  expect_initialized();
  gpu_->notice_fault();
  expect_usable();
  return *gpu_;
}

host::Planner& Communicator::planner() {
  expect_usable();
  return ledger().planner();
}

void Communicator::forgo(const host::Call& call, const Error& error) {
  ++profiling_.collectives;
  gpu_ ? gpu_->forgo(call) : engine().forgo(call, error);
}

uint64_t Communicator::add_region(const std::byte* first, size_t bytes) {
  return gpu_ ? gpu_->regions().add(first, bytes) : links_->regions().add(first, bytes);
}

void Communicator::remove_region(uint64_t handle) {
  gpu_ ? gpu_->remove_region(handle) : links_->regions().remove(handle);
}

Communicator::InBackground::InBackground(Communicator& comm, bool on_own_stream)
    : comm_(comm), on_own_stream_(on_own_stream) {
  ++comm_.in_background_;
  if (on_own_stream_) ++comm_.on_own_stream_;
}

Communicator::InBackground::~InBackground() {
  if (on_own_stream_) --comm_.on_own_stream_;
  if (--comm_.in_background_ == 0 && comm_.draining_) Doorbell::of_this_process().ring();
}

ncclResult_t Communicator::state() {
  if (const auto division = offspring_->state()) return *division;
  // Read first: work that fails raises the failure before it stops being counted.
  const bool initialized = initialized_;
  bool busy = !initialized || on_own_stream_ > 0 || (finalized_ && in_background_ > 0);
  if (initialized && gpu_ && !gpu_->is_idle()) busy |= finalized_ && !halted_;
  if (failure_.raised() && !halted_)
    return calls_are_winding_down() ? ncclInProgress : report(failure_.error());
  return busy ? ncclInProgress : ncclSuccess;
}

// Whoever sees the error may free a call's buffers, so a step that is under way must end first. A call that
// takes longer is held up elsewhere, and touches nothing more.
bool Communicator::calls_are_winding_down() {
  constexpr std::chrono::milliseconds kLongestStep{700};
  Clock::time_point never;
  failure_seen_.compare_exchange_strong(never, Clock::now());
  return own_stream_is_busy() && Clock::now() - failure_seen_.load() < kLongestStep;
}

void Communicator::finalize() {
  expect_initialized();
  if (revoked_) fail(ncclInvalidArgument, "comm {} has been revoked, and cannot be finalized", name_);
  if (finalized_.exchange(true)) fail(ncclInvalidArgument, "comm {} has already been finalized", name_);
  if (is_blocking()) drain();
}

void Communicator::drain() {
  offspring_->drain();
  draining_ = true;
  sleep_until([&] { return failure_.raised() || in_background_ == 0; });
  if (initialized_ && gpu_) gpu_->drain();
  await_receipts();
}

bootstrap::Message Communicator::goodbye(Kind kind, int peer, Farewell how) const {
  bootstrap::Message message = audit_->goodbye(kind, peer, how);
  message.put(one_sided_->signals_to(peer));
  return message;
}

void Communicator::await_receipts() noexcept {
  if (!initialized_) return;
  if (gpu_) gpu_->await_net(Receipts::kPatience);
  try {
    const ControlLock lock;
    if (gpu_) gpu_->update_ledger();
    if (!receipts_->ask(gpu_ ? gpu_->third_party_peers() : links_->third_party_peers())) return;
  } catch (const std::exception&) {
    report(current_error());
  }
  const Clock::time_point limit = Clock::now() + Receipts::kPatience;
  sleep_until([&] { return receipts_->all_in() || failure_.raised() || Clock::now() >= limit; });
}

void Communicator::revoke() {
  if (finalized_ || revoked_.exchange(true))
    fail(ncclInvalidArgument, "comm {} has already been {}", name_, finalized_ ? "finalized" : "revoked");
  offspring_->forget_errors();
  halt(Farewell::revoked);
}

void Communicator::halt(Farewell how) {
  const Error error(ncclInvalidUsage,
                    fmt::format("rank {} of communicator {} was {}", rank_, name_,
                                how == Farewell::revoked ? "revoked" : "stopped by a shrink"));
  halted_ = true;
  failure_.raise(error);
  if (gpu_ && gpu_->await_abort()) how = Farewell::interrupted;
  const ControlLock lock;
  offspring_->call_off(error);
  if (gpu_) gpu_->update_ledger();
  if (witness_) witness_->on_halted();
  mesh_->halt([this, how](int peer) { return goodbye(Kind::halted, peer, how); });
}

void Communicator::abort() {
  interrupt();
  leave(initialized_ && gpu_ && gpu_->await_abort() ? Farewell::interrupted : Farewell::aborted);
}

void Communicator::leave(Farewell how) noexcept {
  if (how == Farewell::exited) await_receipts();
  const ControlLock lock;
  if (initialized_ && gpu_) gpu_->update_ledger();
  // Under NCCL_COMM_ID, a root of that secret may be the next communicator's.
  if (!job_.rank0_starts_root) bootstrap::Root::desert(job_.secret, rank_);
  left_ = true;
  roll_call_.reset();
  delete witness_.release();  // The lock is taken already.
  offspring_->call_off(aborted_);
  mesh_->leave([&](int peer) { return goodbye(Kind::goodbye, peer, how); });
}

}  // namespace weft::comm
