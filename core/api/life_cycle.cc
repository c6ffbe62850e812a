// Creating, querying and ending communicators.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <strings.h>

#include <cstdlib>
#include <thread>

#include "api/creation.h"
#include "base/log.h"
#include "plugin/env.h"

using namespace weft;
using namespace weft::api;

namespace {

// A program that ends well without destroying its communicators has left, not died: peers that are still
// reading what it sent can finish. The goodbyes go out last of all, after its own exit handlers have run.
bool exiting_well = false;

void watch_exit_status() {
  [[maybe_unused]] static const int registered =
      on_exit([](int status, void*) { exiting_well = status == 0; }, nullptr);
}

[[gnu::destructor]] void say_goodbyes() {
  if (!exiting_well) return;
  c_boundary([] {
    for (const Comms::Ref& comm : Comms::all_open()) comm->leave(comm::Farewell::exited);
  });
}

void check_rank(int rank, const char* name, int ranks) {
  check_size(ranks, "nranks");
  if (rank < 0 || rank >= ranks)
    fail(ncclInvalidArgument, "{} {} is outside 0 to {}, for nranks {}", name, rank, ranks - 1, ranks);
}

std::optional<params::DeviceKind> kind_named(const char* device) {
  if (device == nullptr) return std::nullopt;
  for (size_t kind = 0; kind < params::kDeviceWords.size(); ++kind) {
    if (strcasecmp(device, params::kDeviceWords[kind]) == 0) return static_cast<params::DeviceKind>(kind);
  }
  fail(ncclInvalidArgument, "device '{}' is none of {}", device, fmt::join(params::kDeviceWords, ", "));
}

ncclResult_t make_id(ncclUniqueId* id, bootstrap::JobId (*make)()) {
  return c_boundary([&] {
    non_null(id, "uniqueId");
    plugin::refresh_settings();
    plugin::open_env();
    *id = make().encode();
  });
}

void dismiss_root(const bootstrap::JobId& job, const Error& reason) {
  const bootstrap::ControlLock lock;
  if (bootstrap::Root* root = bootstrap::Root::find(job.secret)) root->dismiss(reason);
}

// All ranks meet at the first id's root. Each ends those of the others that are in its process.
bootstrap::JobId first_job_of(std::span<const ncclUniqueId> ids) {
  std::vector<bootstrap::JobId> jobs;
  for (const ncclUniqueId& id : ids) jobs.push_back(job_of(id, fmt::format("commIds[{}]", jobs.size())));
  for (const bootstrap::JobId& job : jobs) {
    if (job.secret != jobs.front().secret)
      dismiss_root(job, {ncclInvalidUsage, "ranks disagree on the order of commIds"});
  }
  return jobs.front();
}

// Everything is freed by the time we return, unless another caller is held up. That one then does the
// freeing.
void release(Comms::Ref comm) {
  comm.close();
  await_other_callers(comm);
}

}  // namespace

namespace weft::api {

void check_size(int ranks, const char* name) {
  if (ranks < 1 || ranks > host::kMostRanks)
    fail(ncclInvalidArgument, "{} {} is outside 1 to {}", name, ranks, host::kMostRanks);
}

// If an env plugin has failed, that is why there is no id: it fails ncclGetUniqueId, and may hold
// NCCL_COMM_ID.
bootstrap::JobId job_of(const ncclUniqueId& id, std::string_view name) {
  try {
    return bootstrap::JobId::decode(id, name);
  } catch (const Error&) {
    plugin::open_env();
    throw;
  }
}

Joining publish(comm::CommunicatorPtr comm, ncclComm_t* handle) {
  Comms::Ref ref = Comms::add(std::move(comm));
  std::atomic_ref(*handle).store(reinterpret_cast<ncclComm_t>(ref.handle()), std::memory_order_release);
  return {std::move(ref), handle};
}

Joining begin_init(ncclComm_t* handle, const bootstrap::JobId& id, int ranks, int rank, comm::Config config,
                   std::optional<int> device, std::optional<params::DeviceKind> kind) {
  watch_exit_status();
  log::announce_version(rank);
  const auto choose_device = [=] { return gpu::Device::choose(device, kind); };
  Joining joining = publish(
      comm::CommunicatorPtr(new comm::Communicator(id, ranks, rank, std::move(config), choose_device)),
      handle);
  // Also in a group, whose next init would read the environment while this one's net plugin writes it.
  if (joining.comm->is_blocking()) joining.comm->await_application();
  return joining;
}

void await_other_callers(const Comms::Ref& comm) {
  using namespace std::chrono_literals;
  const Clock::time_point limit = Clock::now() + 300ms;
  while (!comm.is_only_user() && Clock::now() < limit) std::this_thread::sleep_for(50us);
}

}  // namespace weft::api

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) { return make_id(uniqueId, bootstrap::JobId::make); }

ncclResult_t weftGetFreshId(ncclUniqueId* uniqueId) { return make_id(uniqueId, bootstrap::JobId::fresh); }

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t* config) {
  return weftCommInitRankOn(nullptr, comm, nranks, commId, rank, config);
}

ncclResult_t weftCommInitRankOn(const char* device, ncclComm_t* comm, int nranks, ncclUniqueId commId,
                                int rank, ncclConfig_t* config) {
  return c_boundary([&] {
    *non_null(comm, "comm") = nullptr;
    check_rank(rank, "rank", nranks);
    const auto kind = kind_named(device);
    plugin::refresh_settings();
    comm::Config settings = comm::Config::read(config);
    return submit(
        begin_init(comm, job_of(commId, "commId"), nranks, rank, std::move(settings), std::nullopt, kind));
  });
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t* newcomm, int nranks, int myrank, int nId,
                                      ncclUniqueId* commIds, ncclConfig_t* config) {
  return c_boundary([&] {
    *non_null(newcomm, "newcomm") = nullptr;
    check_rank(myrank, "myrank", nranks);
    if (nId < 1 || nId > nranks) fail(ncclInvalidArgument, "nId {} is outside 1 to nranks, {}", nId, nranks);
    const std::span ids(non_null(commIds, "commIds"), nId);
    plugin::refresh_settings();
    comm::Config settings = comm::Config::read(config);
    return submit(begin_init(newcomm, first_job_of(ids), nranks, myrank, std::move(settings)));
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank) {
  return ncclCommInitRankConfig(comm, nranks, commId, rank, nullptr);
}

ncclResult_t ncclCommInitAll(ncclComm_t* comm, int ndev, const int* devlist) {
  return c_boundary([&] {
    non_null(comm, "comm");
    check_size(ndev, "ndev");
    for (int i = 0; devlist != nullptr && i < ndev; ++i) {
      if (devlist[i] < 0) fail(ncclInvalidArgument, "devlist[{}] is {}", i, devlist[i]);
    }
    std::fill_n(comm, ndev, nullptr);
    plugin::refresh_settings();
    plugin::open_env();
    const comm::Config config = comm::Config::read(nullptr);
    const bootstrap::JobId id = [] {
      const bootstrap::ControlLock lock;
      return bootstrap::JobId::host_at({bootstrap::SocketAddress::loopback()});
    }();
    std::vector<Joining> joining;
    try {
      joining.reserve(ndev);
      for (int rank = 0; rank < ndev; ++rank)
        joining.push_back(
            begin_init(&comm[rank], id, ndev, rank, config, devlist != nullptr ? devlist[rank] : rank));
      await_all(joining);
    } catch (const std::exception&) {
      release_all(joining);
      dismiss_root(id, current_error());
      throw;
    }
  });
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  return c_boundary([&] {
    const Comms::Ref ref = live(comm);
    host::report_during(ref->profiling_once_initialized(), weftFuncFinalize, [&] { ref->finalize(); });
    return ref->state();
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  return c_boundary([&] {
    Comms::Ref ref = live(comm);
    // While the handle is open, so that an abort can end the wait.
    host::report_during(ref->profiling_once_initialized(), weftFuncDestroy, [&] { ref->drain(); });
    release(std::move(ref));
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  return c_boundary([&] {
    Comms::Ref ref = live(comm);
    ref->interrupt();  // First, since a profiler could hold this thread up.
    host::report_during(ref->profiling_once_initialized(), weftFuncAbort, [&] { ref->abort(); });
    release(std::move(ref));
  });
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  return c_boundary([&] { *non_null(count, "count") = initialized(comm)->size(); });
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  return c_boundary([&] { *non_null(rank, "rank") = initialized(comm)->rank(); });
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  return c_boundary([&] {
    constexpr int kHost = -1;  // As cudaCpuDeviceId and hipCpuDeviceId have it.
    const Comms::Ref ref = initialized(comm);
    *non_null(device, "device") = ref->device() != nullptr ? ref->device()->number() : kHost;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  return c_boundary([&] { *non_null(asyncError, "asyncError") = live(comm)->state(); });
}
