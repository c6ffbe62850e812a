#include "plugin/profiler.h"

#include <algorithm>
#include <cstring>
#include <weft/detail/profiler_events.hpp>

#include "base/params.h"
#include "plugin/call.h"
#include "plugin/profiler_abi.h"

namespace weft::plugin {
namespace {

// Children come before their parents.
constexpr int with_ancestors(int events) {
  constexpr std::array<std::pair<int, int>, 6> kParents{{
      {ncclProfileNetPlugin, ncclProfileProxyStep},
      {ncclProfileProxyStep, ncclProfileProxyOp},
      {ncclProfileProxyOp | ncclProfileKernelCh, ncclProfileColl | ncclProfileP2p},
      {ncclProfileColl, ncclProfileCollApi | ncclProfileGroup},
      {ncclProfileP2p, ncclProfileP2pApi | ncclProfileGroup},
      {ncclProfileCollApi | ncclProfileP2pApi | ncclProfileKernelLaunch | ncclProfileGroup,
       ncclProfileGroupApi},
  }};
  for (const auto& [children, parents] : kParents) events |= (events & children) != 0 ? parents : 0;
  return events;
}

// What the plugin's table is too short for is null.
weftProfilerExtension_t extension_of(const Library& library) {
  weftProfilerExtension_t known{};
  if (const void* given = library.symbol("weftProfilerExtension"))
    std::memcpy(&known, given, std::min(sizeof known, *static_cast<const size_t*>(given)));
  return known;
}

// Plugins keep addresses within it.
struct KeptJob : ProfilerJob {
  explicit KeptJob(const ProfilerJob& job) : ProfilerJob(job) {}
  KeptJob(const KeptJob&) = delete;

  weftProfilerComm_t described{.size = sizeof described,
                               .commId = communicator_id,
                               .instance = instance,
                               .parent = parent,
                               .name = name ? name->c_str() : nullptr,
                               .members = members.data(),
                               .nNodes = machines,
                               .nRanks = ranks,
                               .rank = rank,
                               .device = device};
};

// What no version changes.
class ProfilerBase : public Profiler {
 public:
  const std::string& name() const override { return name_; }

  std::string failure() const override {
    const std::lock_guard lock(failure_mutex_);
    return failure_;
  }

  bool hears_calls() const override {
    return extension_.init != nullptr && (extension_.issueCall != nullptr || extension_.endCall != nullptr);
  }

  std::optional<uint64_t> issue_call(const weftProfilerCall_t& call) noexcept override {
    if (is_off_.load(std::memory_order_relaxed)) return std::nullopt;
    uint64_t note = 0;
    if (extension_.issueCall != nullptr)
      attempt("issueCall", [&] { return extension_.issueCall(context_, &call, &note); });
    return note;
  }

  void end_call(const weftProfilerCall_t& call, uint64_t note) noexcept override {
    if (extension_.endCall != nullptr)
      attempt("endCall", [&] { return extension_.endCall(context_, &call, note); });
  }

 protected:
  ProfilerBase(const Table& table, const ProfilerJob& job)
      : name_(table_name(table)),
        job_(std::make_shared<const KeptJob>(job)),
        extension_(job.members.empty() ? weftProfilerExtension_t{} : extension_of(table.library)),
        mask_(table_state(table.address).event_mask) {}

  template <typename Call>
  void attempt(const char* slot, Call call) noexcept {
    try {
      check_call(name_, slot, call());
    } catch (...) {
      turn_off();
    }
  }

  [[gnu::cold]] void turn_off() noexcept {
    if (is_off_.exchange(true)) return;
    try {
      const std::lock_guard lock(failure_mutex_);
      failure_ = current_error().what();
      keep_logged_failure(current_error());
      log::warn("rank {} goes on without a profiler: {}", job_->rank, failure_);
    } catch (const std::bad_alloc&) {  // It is off all the same.
    }
  }

  std::string name_;
  std::shared_ptr<const KeptJob> job_;
  weftProfilerExtension_t extension_;
  int& mask_;
  void* context_ = nullptr;
  std::atomic<bool> is_off_ = false;
  mutable std::mutex failure_mutex_;
  std::string failure_;
};

template <typename Abi>
class ProfilerAdapter final : public ProfilerBase {
 public:
  ProfilerAdapter(const Table& table, const ProfilerJob& job)
      : ProfilerBase(table, job),
        plugin_(*static_cast<const typename Abi::Functions*>(table.address)),
        finalizer_(table, job_) {
    if (plugin_.init == nullptr || plugin_.startEvent == nullptr)
      fail(ncclInvalidUsage, "plugin {}: {} is null", name_, plugin_.init == nullptr ? "init" : "startEvent");
    const Turn turn = take_turn_to_start(&plugin_, name_);
    // No call returns a profiler's trouble, so one that was written for Weft has its warnings always shown.
    check_call(name_, "init",
               extension_.init != nullptr
                   ? extension_.init(&context_, &mask_, &job_->described, log::notices_from_plugin)
                   : Abi::init(plugin_, &context_, &mask_, *job_));
    // As in NCCL, a null context is not finalized: NVIDIA's inspector would crash.
    if (context_ != nullptr) finalizer_.arm(plugin_.finalize, context_);
  }
  ProfilerAdapter(const ProfilerAdapter&) = delete;

  int wanted_events() const override {
    constexpr int kKnown = 2 * Abi::kLastEvent - 1;
    if (is_off_.load(std::memory_order_relaxed)) return 0;
    return with_ancestors(std::atomic_ref(mask_).load(std::memory_order_relaxed) & kKnown) & kKnown;
  }

  void* start(EventDescriptor& event) noexcept override {
    using Descriptor = typename Abi::Descriptor;
    if constexpr (detail::kIsPrefixOfNewest<Descriptor>) {
      return start_as_is(reinterpret_cast<Descriptor*>(&event));
    } else {
      Descriptor early{};
      detail::copy_early_event(event, early);
      early.parentObj = event.parentObj;
      if (event.type == ncclProfileColl) {
        early.parentObj = event.coll.parentGroup;
        Abi::complete(early.coll, *job_);
      } else if (event.type == ncclProfileP2p) {
        early.parentObj = event.p2p.parentGroup;
        Abi::complete(early.p2p, *job_);
      }
      return start_as_is(&early);
    }
  }

  void record(void* event, EventState state, StateArguments* arguments) noexcept override {
    if (state > Abi::kLastState || plugin_.recordEventState == nullptr) return;
    attempt("recordEventState",
            [&] { return call_record(plugin_.recordEventState, event, state, arguments); });
  }

  void stop(void* event) noexcept override {
    if (plugin_.stopEvent != nullptr) attempt("stopEvent", [&] { return plugin_.stopEvent(event); });
  }

 private:
  void* start_as_is(typename Abi::Descriptor* descriptor) {
    void* handle = nullptr;
    attempt("startEvent", [&] { return plugin_.startEvent(context_, &handle, descriptor); });
    return handle;
  }

  // Every version's arguments begin with the size of a transfer.
  template <typename Arguments>
  static ncclResult_t call_record(ncclResult_t (*function)(void*, EventState, Arguments*), void* event,
                                  EventState state, StateArguments* arguments) {
    static_assert(sizeof(Arguments) <= sizeof(StateArguments));
    return function(event, state, reinterpret_cast<Arguments*>(arguments));
  }

  const typename Abi::Functions& plugin_;
  Finalizer finalizer_;
};

template <int kVersion = kProfilerKind.newest>
std::unique_ptr<Profiler> start_profiler(const Table& table, const ProfilerJob& job) {
  if constexpr (kVersion > kProfilerKind.oldest) {
    if (table.version < kVersion) return start_profiler<kVersion - 1>(table, job);
  }
  return std::make_unique<ProfilerAdapter<ProfilerAbi<kVersion>>>(table, job);
}

std::vector<Finding> discover_profilers(const Library* net) {
  std::vector<Finding> findings = discover(kProfilerKind, params::kProfilerPlugin.text(), net);
  std::vector<const void*> taken;
  for (Finding& finding : findings) {
    if (!finding.table) continue;
    finding.name = table_name(*finding.table);
    if (std::find(taken.begin(), taken.end(), finding.table->address) != taken.end()) {
      finding.problem = "it is in the list already";
    } else if (taken.size() == kMostProfilers) {
      finding.problem = fmt::format("at most {} profilers run at once", kMostProfilers);
    } else {
      taken.push_back(finding.table->address);
    }
  }
  return findings;
}

}  // namespace

std::vector<Finding> find_profilers(const Library* net) {
  std::vector<Finding> usable;
  for (Finding& finding : discover_profilers(net)) {
    if (finding.problem.empty()) {
      usable.push_back(std::move(finding));
    } else {
      pass_over(kProfilerKind, finding);
    }
  }
  return usable;
}

std::unique_ptr<Profiler> open_profiler(const Table& table, const ProfilerJob& job) {
  std::unique_ptr<Profiler> profiler = start_profiler(table, job);
  log::info(NCCL_INIT, "using profiler plugin {} from {} (ABI v{}), for the events {:#x}", profiler->name(),
            table.library.path(), table.version, profiler->wanted_events());
  return profiler;
}

std::vector<Finding> survey_profilers(const Library* net) {
  std::vector<Finding> findings = discover_profilers(net);
  for (Finding& finding : findings) {
    try {
      if (finding.problem.empty()) start_profiler(*finding.table, {});
    } catch (const Error& error) {
      finding.problem = error.what();
    }
  }
  return findings;
}

}  // namespace weft::plugin
