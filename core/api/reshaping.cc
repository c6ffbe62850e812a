// Making communicators from others, and stopping one so that it can be replaced.
#include <weft.h>

#include <set>

#include "api/creation.h"
#include "plugin/env.h"

using namespace weft;
using namespace weft::api;

namespace {

static_assert(bootstrap::kMostRanks == host::kMostRanks);

comm::Config config_of_child(const Comms::Ref& parent, const ncclConfig_t* given) {
  plugin::refresh_settings();
  return given == nullptr && parent ? parent->config() : comm::Config::read(given);
}

ncclResult_t submit_division(Comms::Ref parent, bootstrap::Division division, comm::Config config,
                             ncclComm_t* handle) {
  const auto deliver = [handle](comm::CommunicatorPtr child) { publish(std::move(child), handle); };
  return submit(Dividing{std::move(parent), {std::move(division), std::move(config), deliver}});
}

bootstrap::Excluded checked_exclusions(const comm::Communicator& parent, const int* list, int count) {
  non_null(list, "excludeRanksList");
  if (count < 1 || count >= parent.size()) {
    fail(ncclInvalidArgument, "excludeRanksCount {} must be at least 1, and below comm's {} ranks", count,
         parent.size());
  }
  std::set<int32_t> excluded;
  for (int i = 0; i < count; ++i) {
    const int rank = list[i];
    if (rank < 0 || rank >= parent.size())
      fail(ncclInvalidArgument, "excludeRanksList[{}] is {}, outside 0 to {}", i, rank, parent.size() - 1);
    if (rank == parent.rank())
      fail(ncclInvalidArgument, "excludeRanksList[{}] is {}, the caller; excluded ranks do not call", i,
           rank);
    if (!excluded.insert(rank).second)
      fail(ncclInvalidArgument, "excludeRanksList[{}] is {}, which the list already has", i, rank);
  }
  return {excluded.begin(), excluded.end()};
}

bootstrap::JobId invitation_of(const ncclUniqueId& uniqueId) {
  const bootstrap::JobId id = job_of(uniqueId, "uniqueId");
  if (id.old_ranks < 1)
    fail(ncclInvalidArgument, "uniqueId {:#018x} is not from ncclCommGetUniqueId", id.hash());
  return id;
}

void check_growth(int ranks, int old_ranks) {
  if (ranks <= old_ranks)
    fail(ncclInvalidArgument, "nRanks {} is not above the {} ranks that there are", ranks, old_ranks);
}

Joining grow_as_member(const Comms::Ref& parent, int ranks, const ncclUniqueId* uniqueId, int rank,
                       ncclComm_t* handle, const ncclConfig_t* config) {
  check_growth(ranks, parent->size());
  if (rank != -1)
    fail(ncclInvalidArgument, "rank {} must be -1 with a comm, whose ranks keep their numbers", rank);
  comm::Config settings = config_of_child(parent, config);
  const auto id = uniqueId != nullptr ? std::optional(invitation_of(*uniqueId)) : std::nullopt;
  if (id && id->parent != parent->id())
    fail(ncclInvalidArgument, "uniqueId {:#018x} is for growing another communicator", id->hash());
  parent->expect_usable();
  return publish(parent->offspring().grow(id, ranks, std::move(settings)), handle);
}

Joining grow_as_newcomer(int ranks, const ncclUniqueId* uniqueId, int rank, ncclComm_t* handle,
                         const ncclConfig_t* config) {
  comm::Config settings = config_of_child({}, config);
  const bootstrap::JobId id = invitation_of(*non_null(uniqueId, "uniqueId"));
  check_growth(ranks, id.old_ranks);
  if (rank < id.old_ranks || rank >= ranks)
    fail(ncclInvalidArgument, "rank {} is outside {} to {}, the new ranks", rank, id.old_ranks, ranks - 1);
  return begin_init(handle, id, ranks, rank, std::move(settings));
}

}  // namespace

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* newcomm, ncclConfig_t* config) {
  return c_boundary([&] {
    *non_null(newcomm, "newcomm") = nullptr;
    Comms::Ref parent = initialized(comm);
    if (color < NCCL_SPLIT_NOCOLOR)
      fail(ncclInvalidArgument, "color {} is negative, and not NCCL_SPLIT_NOCOLOR", color);
    comm::Config settings = config_of_child(parent, config);
    parent->expect_unfinalized();
    if (!parent->is_halted()) parent->expect_usable();
    return submit_division(std::move(parent), {.color = color, .key = key}, std::move(settings), newcomm);
  });
}

ncclResult_t ncclCommShrink(ncclComm_t comm, int* excludeRanksList, int excludeRanksCount,
                            ncclComm_t* newcomm, ncclConfig_t* config, int shrinkFlags) {
  return c_boundary([&] {
    *non_null(newcomm, "newcomm") = nullptr;
    Comms::Ref parent = initialized(comm);
    bootstrap::Excluded excluded = checked_exclusions(*parent, excludeRanksList, excludeRanksCount);
    if (shrinkFlags != NCCL_SHRINK_DEFAULT && shrinkFlags != NCCL_SHRINK_ABORT) {
      fail(ncclInvalidArgument, "shrinkFlags {} is neither NCCL_SHRINK_DEFAULT nor NCCL_SHRINK_ABORT",
           shrinkFlags);
    }
    comm::Config settings = config_of_child(parent, config);
    parent->expect_unfinalized();
    if (!parent->is_halted() && (shrinkFlags == NCCL_SHRINK_ABORT || parent->failure().raised())) {
      parent->halt(comm::Farewell::aborted);
      await_other_callers(parent);
    }
    return submit_division(std::move(parent), {std::move(excluded)}, std::move(settings), newcomm);
  });
}

ncclResult_t weftCommGetLostRanks(ncclComm_t comm, int* ranks, int room, int* count) {
  return c_boundary([&] {
    const Comms::Ref ref = initialized(comm);
    non_null(count, "count");
    if (room < 0) fail(ncclInvalidArgument, "room {} is negative", room);
    if (room > 0) non_null(ranks, "ranks");
    const bootstrap::ControlLock lock;
    const std::set<int>& lost = ref->mesh().lost();
    *count = static_cast<int>(lost.size());
    std::copy_n(lost.begin(), std::min(room, *count), ranks);
  });
}

ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId* uniqueId) {
  return c_boundary([&] {
    const Comms::Ref parent = initialized(comm);
    non_null(uniqueId, "uniqueId");
    parent->expect_usable();
    *uniqueId = parent->offspring().invite().encode();
  });
}

ncclResult_t ncclCommGrow(ncclComm_t comm, int nRanks, const ncclUniqueId* uniqueId, int rank,
                          ncclComm_t* newcomm, ncclConfig_t* config) {
  return c_boundary([&] {
    *non_null(newcomm, "newcomm") = nullptr;
    check_size(nRanks, "nRanks");
    if (comm == nullptr) return submit(grow_as_newcomer(nRanks, uniqueId, rank, newcomm, config));
    Joining joining = grow_as_member(initialized(comm), nRanks, uniqueId, rank, newcomm, config);
    return submit(std::move(joining));  // Without the parent, which an abort can then free.
  });
}

ncclResult_t ncclCommRevoke(ncclComm_t comm, int revokeFlags) {
  if (comm == nullptr) return ncclSuccess;
  return c_boundary([&] {
    const Comms::Ref ref = initialized(comm);
    if (revokeFlags != NCCL_REVOKE_DEFAULT)
      fail(ncclInvalidArgument, "revokeFlags {} is not NCCL_REVOKE_DEFAULT", revokeFlags);
    host::report_during(ref->profiling(), weftFuncRevoke, [&] { ref->revoke(); });
    await_other_callers(ref);
    return ref->is_blocking() ? ncclSuccess : ref->state();
  });
}
