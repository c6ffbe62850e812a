#include "comm/offspring.h"

#include <algorithm>

#include "base/params.h"
#include "base/thread.h"
#include "comm/communicator.h"

namespace weft::comm {
namespace {

using bootstrap::Birth;
using bootstrap::ControlLock;

std::chrono::seconds init_patience() { return std::chrono::seconds(params::kInitTimeout.get()); }

void await_place(const Birth& birth) {
  sleep_until([&] { return birth.placed || birth.called_off.raised(); });
  birth.called_off.check();
}

// It keeps what the report points to.
struct DivisionReport {
  DivisionReport(Communicator& parent, const bootstrap::Division& division, bool polled)
      : excluded(division.excluded),
        report(parent.profiling(), excluded.empty() ? weftFuncSplit : weftFuncShrink) {
    report.call().async = polled;
    report.call().color = division.color;
    report.call().key = division.key;
    report.call().excluded = excluded.data();
    report.call().count = excluded.size();
    report.issue();
  }

  bootstrap::Excluded excluded;
  host::CallReport report;
};

}  // namespace

void Offspring::Labor::await() const {
  sleep_until([&] { return over_.load(); });
  if (error_) throw Error(*error_);
}

Offspring::Offspring(Communicator& parent, bootstrap::Mesh& mesh)
    : parent_(parent), family_(new bootstrap::Family(mesh, parent.failure(), parent.size(), parent.rank())) {}

Offspring::~Offspring() { forget_workers(); }

void Offspring::forget_workers() {
  for (Worker& worker : workers_) worker.thread.join();
  workers_.clear();
}

std::shared_ptr<const Offspring::Labor> Offspring::divide(Order order, bool polled) {
  const std::chrono::seconds patience = init_patience();
  const bool needs_sound_parent = order.division.excluded.empty() && !parent_.is_halted();
  const auto labor = std::make_shared<Labor>();
  std::list<Worker> fresh;
  fresh.push_back({labor, polled, {}});
  const auto told = std::make_shared<DivisionReport>(parent_, order.division, polled);

  const std::lock_guard guard(mutex_);
  if (std::all_of(workers_.begin(), workers_.end(),
                  [](const Worker& one) { return one.labor->over_.load(); }))
    forget_workers();
  std::shared_ptr<Birth> birth;
  {
    const ControlLock lock;
    parent_.expect_present();
    birth = family_->divide(order.division, needs_sound_parent, patience);
  }
  try {
    fresh.front().thread = start_thread("weft-child", [this, birth, labor, told, order = std::move(order)] {
      try {
        bear(*birth, order);
      } catch (...) {
        labor->error_ = current_error();
      }
      end(*birth);
      told->report.end(labor->error_ ? labor->error_->code() : ncclSuccess);
      labor->over_ = true;
      Doorbell::of_this_process().ring();
    });
  } catch (const std::exception&) {
    end(*birth);
    throw;
  }
  workers_.splice(workers_.end(), fresh);
  if (polled) is_polled_ = true;
  return labor;
}

void Offspring::bear(Birth& birth, const Order& order) {
  await_place(birth);
  const std::vector<int32_t>& members = birth.members;
  if (members.empty()) return;
  const auto rank = std::find(members.begin(), members.end(), parent_.rank()) - members.begin();
  auto child = begin_child(birth, static_cast<int>(members.size()), static_cast<int>(rank), order.config,
                           parent_.lineage_of_child(members));
  try {
    child->await_init();
  } catch (const Error& error) {
    birth.called_off.check();
    fail(error.code(), "{} (the new communicator was to hold {} of its parent)", error.what(),
         bootstrap::list_ranks(members));
  }
  birth.called_off.check();  // After an abort, the caller may have no room for a handle any more.
  order.deliver(std::move(child));
}

CommunicatorPtr Offspring::begin_child(Birth& birth, int ranks, int rank, Config config, Lineage lineage) {
  const gpu::Device* device = parent_.device();
  CommunicatorPtr child(new Communicator(
      birth.id, ranks, rank, std::move(config),
      [device] { return device != nullptr ? std::optional(*device) : std::nullopt; }, std::move(lineage)));
  const ControlLock lock;
  family_->adopt(birth, child->mesh());
  return child;
}

void Offspring::end(Birth& birth) {
  const ControlLock lock;
  family_->end(birth);
}

bootstrap::JobId Offspring::invite() {
  const ControlLock lock;
  parent_.expect_present();
  return family_->invite(parent_.id());
}

CommunicatorPtr Offspring::grow(const std::optional<bootstrap::JobId>& id, int ranks, Config config) {
  const std::chrono::seconds patience = init_patience();
  host::CallReport report(parent_.profiling(), weftFuncGrow);
  report.call().count = ranks;
  report.issue();
  std::shared_ptr<Birth> birth;
  {
    const ControlLock lock;
    parent_.expect_present();
    birth = family_->grow(id, patience);
  }
  try {
    await_place(*birth);
    return begin_child(*birth, ranks, parent_.rank(), std::move(config), {});
  } catch (const std::exception&) {
    report.end(current_error().code());
    end(*birth);
    throw;
  }
}

std::optional<ncclResult_t> Offspring::state() {
  if (!is_polled_) return std::nullopt;
  const std::lock_guard guard(mutex_);
  std::optional<Error> error;
  for (const Worker& worker : workers_) {
    if (!worker.polled) continue;
    if (!worker.labor->over_) return ncclInProgress;
    if (!error) error = worker.labor->error_;
  }
  if (error) return report(*error);
  is_polled_ = false;
  return std::nullopt;
}

void Offspring::forget_errors() {
  const std::lock_guard guard(mutex_);
  for (Worker& worker : workers_) worker.polled &= !worker.labor->over_;
}

void Offspring::drain() {
  sleep_until([&] {
    const ControlLock lock;
    return !family_->is_expecting();
  });
}

}  // namespace weft::comm
