#include "api/group.h"

#include <algorithm>
#include <deque>
#include <vector>

#include "api/chores.h"
#include "api/first_error.h"
#include "api/gpu_group.h"
#include "api/simulation.h"
#include "base/per_thread.h"
#include "host/batch.h"
#include "host/short_transfers.h"

namespace weft::api {
namespace {

using schedule::Collective;

// The vectors keep their capacity, so that a group allocates nothing.
struct Group {
  int depth = 0;
  std::optional<Error> error;
  std::vector<Request> requests;
  std::vector<host::Operation> operations;
  std::vector<Joining> joining;
  std::vector<std::unique_ptr<host::GroupTrace>> traces;  // One for each profiled communicator.
  uint64_t number = 0;                                    // For profilers, which get 0 for a lone call.
  bool is_traced = false;
  std::vector<Dividing> dividing;
  OneSidedCalls one_sided;
  std::vector<ChoreCall> chores;
  bool is_plain = true;  // It has only requests, which spares a short group the look at the other calls.
};
// Null outside a group.
constinit thread_local Group* open_group = nullptr;

struct Cleanup {
  ~Cleanup() {
    group.error.reset();
    if (std::exchange(group.is_traced, false)) {
      group.traces.clear();
      group.one_sided.reports.clear();
      group.number = 0;
    }
    group.operations.clear();
    group.requests.clear();
    if (std::exchange(group.is_plain, true)) return;
    group.joining.clear();
    group.dividing.clear();
    group.one_sided.transfers.clear();
    group.one_sided.venues.clear();
    group.chores.clear();
  }
  Group& group;
};

// Work for streams owns its requests, and with them their communicators.
struct Background {
  ~Background() {
    for (host::Operation& operation : operations) operation.drop();
  }
  std::vector<Request> requests;
  OneSidedCalls one_sided;
  std::vector<host::Operation> operations;
  std::deque<comm::Communicator::InBackground> counted;
};

bool is_to_self(const Request& request, Collective collective) {
  return request.call.collective == collective && request.call.root == request.comm->rank();
}

bool is_self_transfer(const Request& request) {
  return schedule::is_point_to_point(request.call.collective) && request.call.root == request.comm->rank();
}

// Gives each send to oneself the buffer of its receive, which then has nothing left to do.
[[gnu::noinline]] void match_self_transfers(std::span<Request> requests) {
  int unmatched = 0;
  for (const Request& request : requests) unmatched += is_to_self(request, Collective::recv) ? 1 : 0;
  for (Request& send : requests) {
    if (!is_to_self(send, Collective::send)) continue;
    const auto receive = std::find_if(requests.begin(), requests.end(), [&](const Request& other) {
      return &*other.comm == &*send.comm && is_to_self(other, Collective::recv) && !other.matched;
    });
    if (receive == requests.end()) {
      fail(ncclInvalidUsage, "a Send to peer {}, the rank itself, needs its Recv in the same group",
           send.call.root);
    }
    if (receive->call.bytes() != send.call.bytes()) {
      fail(ncclInvalidUsage, "rank {} sends itself a count of {} bytes, and receives a count of {} bytes",
           send.call.root, send.call.bytes(), receive->call.bytes());
    }
    send.call.output = receive->call.output;
    receive->call.count = 0;
    receive->matched = true;
    --unmatched;
  }
  if (unmatched > 0)
    fail(ncclInvalidUsage, "a Recv whose peer is the rank itself needs its Send in the same group");
}

bool runs_now(const Venue& venue) { return !venue.stream && venue.comm->runs_on_caller(); }

// The agent keeps the transfers going while this thread is busy with the operations.
void run_together(std::span<host::Operation> operations, std::span<host::Transfer> transfers) {
  if (transfers.empty()) return host::run_to_end(operations);
  host::OneSided::run_to_end(transfers, [operations] { host::run_to_end(operations); });
}

[[gnu::noinline]] ncclResult_t send_to_streams(Group& group) {
  auto work = std::make_shared<Background>();
  std::vector<host::Stream*> streams;
  std::vector<Streams::Ref> held;  // By this thread, so that a stream's work never keeps that stream alive.
  std::vector<const Failure*> callers;  // Of the calls that this thread waits for.
  ncclResult_t result = ncclSuccess;
  const auto visit = [&](Venue& request) {
    if (runs_now(request)) callers.push_back(&request.comm->failure());
    host::Stream* stream = request.stream ? &*request.stream : request.comm->own_stream();
    const bool on_own_stream = !request.stream && stream != nullptr;
    if (on_own_stream) result = ncclInProgress;
    work->counted.emplace_back(*request.comm, on_own_stream);
    if (std::find(streams.begin(), streams.end(), stream) == streams.end()) streams.push_back(stream);
    held.push_back(std::move(request.stream));
  };
  std::for_each(group.requests.begin(), group.requests.end(), visit);
  std::for_each(group.one_sided.venues.begin(), group.one_sided.venues.end(), visit);
  work->one_sided = std::exchange(group.one_sided, {});
  work->requests = std::exchange(group.requests, {});
  work->operations = std::exchange(group.operations, {});
  host::Stream::Work run = [work] { run_together(work->operations, work->one_sided.transfers); };
  const host::Stream::Work give_up = [&] {
    if (std::all_of(callers.begin(), callers.end(), std::mem_fn(&Failure::raised))) callers.front()->check();
  };
  for (host::Operation& operation : work->operations) operation.issue();
  work.reset();
  host::Stream::enqueue_on_all(streams, std::move(run), give_up);
  return result;
}

uint64_t number_for_profilers(Group& group) {
  static std::atomic<uint64_t> latest = 0;
  if (!std::exchange(group.is_traced, true) && group.depth > 0) group.number = ++latest;
  return group.number;
}

// As in NCCL, a collective that is empty or has one rank has no events.
[[gnu::noinline]] void trace_call(Group& group, Request& request, host::Profiling& profiling) {
  const host::Call& call = request.call;
  const bool captured = is_captured(request);
  request.trace =
      std::make_unique<host::CallTrace>(profiling, call, !runs_now(request), number_for_profilers(group));
  request.trace->report().call().captured = captured;
  if (captured) request.trace->report().leave_untimed();
  const bool is_trivial = request.comm->size() == 1 || (call.count == 0 && call.uneven.empty());
  if (is_trivial && !schedule::is_point_to_point(call.collective)) return;
  auto known = std::find_if(group.traces.begin(), group.traces.end(),
                            [&](const auto& trace) { return trace->is_of(profiling); });
  if (known == group.traces.end()) {
    if (profiling.listeners.size() == profiling.profilers.size() &&
        !plugin::Audience(profiling.profilers, profiling.rank).wants(~0))
      return;
    known = group.traces.insert(
        known, std::make_unique<host::GroupTrace>(profiling, std::max(group.depth, 1), captured));
  }
  void* stream = request.stream ? reinterpret_cast<void*>(request.stream.handle()) : request.gpu_stream;
  request.trace->join(**known, call, stream);
}

[[gnu::noinline]] void trace_transfer(Group& group, const Venue& venue, const host::Transfer& transfer) {
  const weftFunc_t func = transfer.is_wait() ? weftFuncWaitSignal
                          : transfer.window  ? weftFuncPutSignal
                                             : weftFuncSignal;
  host::CallReport& report = *group.one_sided.reports.emplace_back(
      std::make_unique<host::CallReport>(venue.comm->profiling(), func));
  report.call().group = number_for_profilers(group);
  report.call().async = !runs_now(venue);
  report.call().peer = transfer.peer;
  report.call().count = transfer.is_wait() ? transfer.awaited : transfer.bytes;
  if (func == weftFuncPutSignal) report.call().datatype = ncclUint8;
  if (venue.comm->device() != nullptr) report.leave_untimed();
}

void begin_traced_launch(Group& group) {
  for (const auto& trace : group.traces) trace->launch();
  for (const auto& report : group.one_sided.reports) report->issue();
}

[[gnu::noinline]] void trace_launch(Group& group) {
  begin_traced_launch(group);
  for (size_t i = 0; i < group.requests.size(); ++i) {
    if (const auto& trace = group.requests[i].trace) group.operations[i].report_to(*trace);
  }
  group.traces.clear();
}

void add(Group& group, Request&& request) {
  Request& added = group.requests.emplace_back(std::move(request));
  if (host::Profiling* profiling = added.comm->profiling()) [[unlikely]] {
    trace_call(group, added, *profiling);
  }
}

// Sends go first, and it stops at the first that has to wait. Returns whether all are done.
bool try_short_transfers(std::span<Request> requests) {
  host::ShortTransfers transfers(requests.front().comm->engine());
  for (Request& request : requests) {
    if (request.call.collective == Collective::send && !(request.done = transfers.send(request.call)))
      return false;
  }
  for (Request& request : requests) {
    if (!request.done && !(request.done = transfers.receive(request.call))) return false;
  }
  return true;
}

// They may be the only sign, in a recording, that this rank outlived the one that failed it.
[[gnu::cold]] void report_calls_on_failed_communicators(Group& group) {
  for (Request& request : group.requests) {
    if (request.trace && request.comm->failure().raised()) request.trace->report().turn_away();
  }
}

// A call without a schedule fails the whole group, whose collectives other ranks may yet run.
template <typename Plan>
void plan_all(Group& group, Plan plan) {
  try {
    for (Request& request : group.requests) {
      if (!request.done) plan(request);
    }
  } catch (const host::Chooser::Refusal& refusal) {
    for (Request& request : group.requests) {
      if (!schedule::is_point_to_point(request.call.collective) && !request.comm->failure().raised())
        request.comm->forgo(request.call, refusal);
    }
    throw;
  } catch (const Error&) {
    report_calls_on_failed_communicators(group);
    throw;
  }
}

host::Operation plan_alone(Request& request) {
  host::Engine& engine = request.comm->engine();
  try {
    return {engine, request.call};
  } catch (const host::Chooser::Refusal& refusal) {
    engine.forgo(request.call, refusal);
    throw;
  }
}

[[gnu::noinline]] ncclResult_t launch_on_gpus(Group& group) {
  gpu::Batch batch;
  const OneSidedLaunch one_sided(group.one_sided);
  plan_all(group, [&](Request& request) {
    batch.add(request.comm->gpu_engine(), request.call, request.gpu_stream, request.trace);
  });
  begin_traced_launch(group);
  batch.issue();
  group.traces.clear();
  return launch_or_hand_over(std::move(batch), group.requests, one_sided);
}

[[gnu::noinline]] bool all_are_usable_and_run_now(std::span<const Venue> venues) {
  for (const Venue& venue : venues) venue.comm->expect_usable();
  return std::all_of(venues.begin(), venues.end(), runs_now);
}

// Nothing is issued until every call is known to be possible.
ncclResult_t launch(Group& group) {
  const std::vector<Venue>& one_sided = group.one_sided.venues;
  if (group.requests.empty() && one_sided.empty()) return ncclSuccess;
  bool has_self_transfers = false;
  bool all_run_now = group.is_plain || all_are_usable_and_run_now(one_sided);
  bool all_short = group.is_plain && !group.is_traced;
  for (const Request& request : group.requests) {
    has_self_transfers |= is_self_transfer(request);
    all_run_now &= runs_now(request);
    all_short &= host::ShortTransfers::suits(request.call) && &*request.comm == &*group.requests.front().comm;
  }
  if (has_self_transfers) {
    match_self_transfers(group.requests);
  } else if (all_short && all_run_now && try_short_transfers(group.requests)) {
    return ncclSuccess;
  }
  if (!all_run_now && has_gpu_calls(group.requests, one_sided)) return launch_on_gpus(group);
  plan_all(group,
           [&](Request& request) { group.operations.emplace_back(request.comm->engine(), request.call); });
  if (group.is_traced) trace_launch(group);
  if (!all_run_now) return send_to_streams(group);
  for (host::Operation& operation : group.operations) operation.issue();
  run_together(group.operations, group.one_sided.transfers);
  return ncclSuccess;
}

[[gnu::noinline]] ncclResult_t launch_with_chores(Group& group) {
  for (const ChoreCall& call : group.chores) call.chore.check();
  const ncclResult_t launched = launch(group);
  return run_chores(group.chores) == ncclSuccess ? launched : ncclInProgress;
}

// If it waits, it waits for them all, so that no handle is written after an error has been returned.
void divide_all(std::span<Dividing> dividing, bool waits) {
  FirstError error;
  std::vector<std::shared_ptr<const comm::Offspring::Labor>> labors;
  labors.reserve(dividing.size());
  for (Dividing& one : dividing) {
    error.attempt([&] { labors.push_back(one.parent->offspring().divide(std::move(one.order), !waits)); });
    one.parent = {};  // An abort can then free it.
  }
  for (const auto& labor : labors) {
    if (waits) error.attempt([&] { labor->await(); });
  }
  error.throw_if_any();
}

[[gnu::noinline]] ncclResult_t create_and_launch(Group& group) {
  const bool waits = std::any_of(group.joining.begin(), group.joining.end(),
                                 [](const Joining& one) { return one.comm->is_blocking(); }) ||
                     std::any_of(group.dividing.begin(), group.dividing.end(),
                                 [](const Dividing& one) { return one.parent->is_blocking(); });
  try {
    divide_all(group.dividing, waits);
  } catch (const std::exception&) {
    release_all(group.joining);
    throw;
  }
  if (waits) await_all(group.joining);
  const ncclResult_t result = launch_with_chores(group);
  return waits ? result : ncclInProgress;
}

ncclResult_t finish(Group& group) {
  const Cleanup cleanup{group};
  for (const auto& trace : group.traces) trace->close();
  if (group.error) {
    release_all(group.joining);
    throw Error(*group.error);
  }
  if (group.is_plain) return launch(group);
  return group.joining.empty() && group.dividing.empty() ? launch_with_chores(group)
                                                         : create_and_launch(group);
}

void simulate(Group& group, ncclSimInfo_t* info) {
  const Cleanup cleanup{group};
  for (const auto& trace : group.traces) trace->close();
  release_all(group.joining);
  if (group.error) throw Error(*group.error);
  if (!group.joining.empty() || !group.dividing.empty() || !group.chores.empty())
    fail(ncclInvalidUsage,
         "ncclGroupSimulateEnd takes only calls that move data, and has discarded this group");
  check_sim_info(info);
  match_self_transfers(group.requests);
  info->estimatedTime = static_cast<float>(estimate_microseconds(group.requests, group.one_sided));
}

Group& group_for_other_call(Group& alone) {
  Group& group = open_group != nullptr ? *open_group : alone;
  group.is_plain = false;
  return group;
}

// Null unless the outermost one ends.
[[gnu::always_inline]] inline Group* end_group(const char* function) {
  Group* group = std::exchange(open_group, nullptr);
  if (group == nullptr) fail(ncclInvalidUsage, "{} has no matching ncclGroupStart on this thread", function);
  if (--group->depth == 0) return group;
  open_group = group;
  return nullptr;
}

}  // namespace

ncclResult_t report_current_error() noexcept {
  try {
    const Error error = current_error();
    if (open_group != nullptr && !open_group->error) open_group->error = error;
    return report(error);
  } catch (const std::bad_alloc&) {
    return ncclSystemError;
  }
}

ncclResult_t submit(Request&& request) {
  if (Group* group = open_group) {
    add(*group, std::move(request));
    return ncclSuccess;
  }
  if (runs_now(request) && !is_self_transfer(request) && request.comm->profiling() == nullptr) {
    if (host::ShortTransfers::suits(request.call) && try_short_transfers({&request, 1})) return ncclSuccess;
    host::Operation operation = plan_alone(request);
    operation.issue();
    host::run_to_end({&operation, 1});
    return ncclSuccess;
  }
  auto& alone = per_thread<Group>();
  const Cleanup cleanup{alone};
  add(alone, std::move(request));
  return finish(alone);
}

ncclResult_t submit(Venue venue, std::span<host::Transfer> transfers) {
  venue.comm->expect_usable();
  venue.comm->one_sided().rouse_agent();
  const bool is_profiled = venue.comm->profiling() != nullptr;
  if (open_group == nullptr && runs_now(venue) && !is_profiled) {
    host::OneSided::run_to_end(transfers, nullptr);
    return ncclSuccess;
  }
  Group alone;
  Group& group = group_for_other_call(alone);
  OneSidedCalls& calls = group.one_sided;
  calls.venues.push_back(std::move(venue));
  for (const host::Transfer& transfer : transfers) {
    if (is_profiled) trace_transfer(group, calls.venues.back(), transfer);
  }
  std::move(transfers.begin(), transfers.end(), std::back_inserter(calls.transfers));
  return finish(alone);
}

ncclResult_t submit(ChoreCall call) {
  call.chore.check();
  Group alone;
  add_chore(group_for_other_call(alone).chores, std::move(call));
  return finish(alone);
}

ncclResult_t submit(Joining joining) {
  Group alone;
  try {
    group_for_other_call(alone).joining.push_back(std::move(joining));
  } catch (const std::bad_alloc&) {
    release_all({&joining, 1});  // NOLINT(bugprone-use-after-move): a push_back that throws takes nothing.
    throw;
  }
  return finish(alone);
}

ncclResult_t submit(Dividing dividing) {
  Group alone;
  group_for_other_call(alone).dividing.push_back(std::move(dividing));
  return finish(alone);
}

void release_all(std::span<const Joining> joining) {
  for (const Joining& one : joining) {
    one.comm.close();
    std::atomic_ref(*one.handle).store(nullptr);
  }
}

void await_all(std::span<const Joining> joining) {
  try {
    // A rank that fails before it reaches the rendezvous cannot tell the others, which would wait for it.
    sleep_until([&] {
      bool all_in = true;
      for (const Joining& one : joining) {
        if (one.comm->init_has_failed()) one.comm->await_init();
        all_in &= one.comm->is_initialized();
      }
      return all_in;
    });
  } catch (const Error&) {
    release_all(joining);
    throw;
  }
}

}  // namespace weft::api

using namespace weft;
using namespace weft::api;

ncclResult_t ncclGroupStart() {
  return c_boundary([] {
    auto& group = per_thread<Group>();
    ++group.depth;
    open_group = &group;
  });
}

ncclResult_t ncclGroupEnd() {
  return c_boundary([] {
    Group* group = end_group("ncclGroupEnd");
    return group != nullptr ? finish(*group) : ncclSuccess;
  });
}

ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t* simInfo) {
  return c_boundary([&] {
    Group* group = end_group("ncclGroupSimulateEnd");
    group != nullptr ? simulate(*group, simInfo) : check_sim_info(simInfo);
  });
}
