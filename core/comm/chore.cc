#include "comm/chore.h"

#include <numeric>

#include "comm/communicator.h"

namespace weft::comm {
namespace {

// Summed over all ranks, it is how many Sends lie unread in their links.
uint64_t sends_less_receives(const host::Ledger& ledger) {
  uint64_t balance = 0;
  for (int peer = 0; peer < ledger.options().ranks; ++peer) {
    if (peer != ledger.options().rank)
      balance += ledger.sends_to(peer).completed - ledger.receives_from(peer).completed;
  }
  return balance;
}

}  // namespace

Chore::Chore(Communicator& comm, Assembly::Purpose purpose, weftFunc_t func)
    : comm_(&comm), purpose_(purpose), report_(std::make_unique<host::CallReport>(comm.profiling(), func)) {
  report_->call().async = !comm.is_blocking();
}

// A peer may put as soon as it has heard from all, so the window is there before this rank reports.
Chore Chore::register_window(Communicator& comm, std::byte* first, size_t bytes, ncclWindow_t* handle) {
  Chore chore(comm, Assembly::Purpose::register_window, weftFuncWindowRegister);
  chore.report_->call().count = bytes;
  const auto window = std::make_shared<host::Window>(host::Window{first, bytes});
  chore.then([&comm, window] {
    window->region = comm.add_region(window->first, window->bytes);
    if (!comm.gpu_) window->allocation = link::find_shareable(window->first, window->bytes);
    comm.one_sided_->windows().add(window);
  });
  chore.then_assemble([bytes] { return bytes; },
                      [window, handle](std::vector<uint64_t> sizes) {
                        window->sizes = std::move(sizes);
                        std::atomic_ref(*handle).store(reinterpret_cast<ncclWindow_t>(window->handle),
                                                       std::memory_order_release);
                      });
  return chore;
}

// After the first assembly no rank uses a link, and after the second none holds another's memory.
Chore Chore::suspend(Communicator& comm) {
  Chore chore(comm, Assembly::Purpose::suspend, weftFuncSuspend);
  chore.then_await([&comm] { return is_quiet(comm); });
  chore.then_assemble(
      [&comm] {
        if (comm.gpu_) comm.gpu_->update_ledger();
        return sends_less_receives(comm.ledger());
      },
      [&comm](const std::vector<uint64_t>& balances) {
        const bool all_read = std::accumulate(balances.begin(), balances.end(), uint64_t{0}) == 0;
        const link::Lane last = all_read ? link::Lane::point_to_point : link::Lane::collective;
        comm.gpu_ ? comm.gpu_->suspend(last) : comm.engine_->suspend(last);
      });
  chore.then_await([&comm] { return comm.gpu_ ? !comm.gpu_->is_closing() : !comm.links_->is_closing(); });
  chore.then_assemble();
  // Freeing a device's memory may wait for the kernels of other communicators, and then goes on without us.
  chore.then_await([&comm, limit = std::optional<Clock::time_point>()]() mutable {
    if (!limit) limit = Clock::now() + std::chrono::seconds(1);
    return !comm.gpu_ || !gpu::has_pending_releases() || Clock::now() > *limit;
  });
  return chore;
}

Chore Chore::resume(Communicator& comm) {
  Chore chore(comm, Assembly::Purpose::resume, weftFuncResume);
  chore.then_assemble();
  if (comm.gpu_) {
    chore.steps_.emplace_back([&comm] { return comm.gpu_->resume(); });
    chore.then_assemble();
  }
  chore.then([&comm] { comm.suspended_ = false; });
  return chore;
}

// A non-blocking communicator counts the chore itself as being in the background.
bool Chore::is_quiet(Communicator& comm) {
  if (comm.in_background_ > (comm.is_blocking() ? 0 : 1)) return false;
  if (comm.gpu_) return comm.gpu_->is_idle();
  const host::Ledger& ledger = comm.ledger();
  const auto is_empty = [](const host::Queue& queue) { return queue.issued == queue.completed; };
  for (int peer = 0; peer < comm.size(); ++peer) {
    if (!is_empty(ledger.sends_to(peer)) || !is_empty(ledger.receives_from(peer))) return false;
  }
  return is_empty(ledger.collectives());
}

void Chore::check() const {
  if (purpose_ != Assembly::Purpose::resume || !comm_->suspended_) comm_->expect_usable();
  if (purpose_ != Assembly::Purpose::resume) return;
  if (comm_->failure_.raised() || comm_->finalized_) comm_->refuse_use();
  if (!comm_->suspended_) fail(ncclInvalidUsage, "comm {} is not suspended", comm_->name_);
  if (comm_->own_stream_is_busy()) {
    fail(ncclInvalidArgument,
         "comm {} is still in progress; poll ncclCommGetAsyncError until it gives ncclSuccess", comm_->name_);
  }
}

void Chore::commit() {
  if (purpose_ == Assembly::Purpose::suspend) comm_->suspended_ = true;
  report_->issue();
}

void Chore::then(std::function<void()> action) {
  steps_.emplace_back([action = std::move(action)] {
    action();
    return Awaited();
  });
}

void Chore::then_await(std::function<bool()> condition) {
  steps_.emplace_back(
      [condition = std::move(condition), rank = comm_->rank()] { return condition() ? Awaited() : rank; });
}

// `number` is called with the control lock.
void Chore::then_assemble(std::function<uint64_t()> number,
                          std::function<void(std::vector<uint64_t>)> conclude) {
  then([comm = comm_, purpose = purpose_, number = std::move(number)] {
    const bootstrap::ControlLock lock;
    comm->assembly_->attend(purpose, number ? number() : 0);
  });
  steps_.emplace_back([comm = comm_, conclude = std::move(conclude)] {
    std::optional<std::vector<uint64_t>> numbers = [&] {
      const bootstrap::ControlLock lock;
      return comm->assembly_->take_outcome();
    }();
    if (!numbers) return Awaited(0);
    if (conclude) conclude(std::move(*numbers));
    return Awaited();
  });
}

bool Chore::advance() {
  try {
    for (; !steps_.empty(); steps_.pop_front()) {
      if (step_began_ == Clock::time_point()) step_began_ = Clock::now();
      comm_->failure_.check();
      if (const Awaited awaited = steps_.front()()) {
        check_patience(*awaited);
        return false;
      }
      step_began_ = {};
    }
    report_->end(ncclSuccess);
    return true;
  } catch (const std::exception&) {
    comm_->links_->fail_all(current_error());
    steps_.clear();
    report_->end();
    throw Error(comm_->failure_.error());
  }
}

// Rank 0 knows better who is missing, and gets the time to say so.
void Chore::check_patience(int awaited) const {
  const std::chrono::seconds timeout = comm_->ledger().options().timeout;
  if (timeout.count() == 0 || Clock::now() - step_began_ < timeout + std::chrono::seconds(1)) return;
  fail(ncclTimeout, "rank {} of communicator {} waited {} s (WEFT_TIMEOUT) for {} in {}", comm_->rank(),
       comm_->name_, timeout.count(), comm_->links_->describe(awaited), Assembly::name(purpose_));
}

}  // namespace weft::comm
