// The `metrics` profiler: counters and histograms of calls, in a text file for Prometheus.
#include <algorithm>
#include <list>
#include <weft/detail/per_process.hpp>

#include "common/call_profiler.h"
#include "common/output_file.h"
#include "common/writer.h"
#include "metrics/exposition.h"

namespace weft::profilers::metrics {
namespace {

// Communicators with the same labels add to one, so a counter goes on when its communicator is made anew.
struct Account {
  std::mutex mutex;
  Tally tally;
  std::atomic<uint64_t> in_flight = 0;
};

class MetricsFile {
 public:
  Writer& writer() { return writer_; }

  std::shared_ptr<Account> account_for(std::string labels) {
    const std::lock_guard lock(mutex_);
    const auto known = std::find_if(accounts_.begin(), accounts_.end(),
                                    [&](const auto& account) { return account->tally.labels == labels; });
    if (known != accounts_.end()) return *known;
    forget_old_accounts();
    accounts_.emplace_back(std::make_shared<Account>())->tally.labels = std::move(labels);
    return accounts_.back();
  }

 private:
  static constexpr ptrdiff_t kMostEndedCommunicators = 256;

  void forget_old_accounts() {
    const auto has_ended = [](const auto& account) { return account.use_count() == 1; };
    ptrdiff_t excess = std::count_if(accounts_.begin(), accounts_.end(), has_ended) - kMostEndedCommunicators;
    accounts_.remove_if([&](const auto& account) { return has_ended(account) && excess-- > 0; });
  }

  void open() {
    if (file_ && !file_->is_superseded()) return;
    file_.emplace("metrics", ".prom").close();
    const std::lock_guard lock(mutex_);
    accounts_.clear();
  }

  std::vector<Tally> tallies() {
    const std::lock_guard lock(mutex_);
    std::vector<Tally> copies;
    for (const auto& account : accounts_) {
      const std::lock_guard account_lock(account->mutex);
      copies.emplace_back(account->tally).in_flight = account->in_flight;
    }
    return copies;
  }

  std::mutex mutex_;
  std::list<std::shared_ptr<Account>> accounts_;  // Oldest first.
  std::optional<OutputFile> file_;
  Writer writer_{"weft-metrics",
                 std::chrono::seconds(1),
                 {[this] { open(); }, [this] { file_->replace(exposition(tallies())); }, [] {}}};
};

class Meter {
 public:
  explicit Meter(const Communicator& communicator)
      : ranks_(communicator.ranks),
        account_(per_process<MetricsFile>().account_for(labels_of(communicator))) {}

  uint64_t issue(const Call& call) {
    if (moves_data(call.func)) ++account_->in_flight;
    return 0;
  }

  void end(const Call& call, uint64_t /*note*/) {
    if (!moves_data(call.func)) return;
    const uint64_t bytes = bytes_of(call, ranks_);
    const std::lock_guard lock(account_->mutex);
    --account_->in_flight;
    account_->tally.totals[{call.func, size_class(bytes)}].add(call, bytes);
  }

 private:
  int ranks_;
  Writer::Use use_{per_process<MetricsFile>().writer()};
  std::shared_ptr<Account> account_;
};

[[gnu::destructor]] void write_at_exit() {
  sdk::guard([] { per_process<MetricsFile>().writer().before_exit(); });
}

}  // namespace
}  // namespace weft::profilers::metrics

WEFT_EXPORT_PROFILER(weft::profilers::CallProfiler<weft::profilers::metrics::Meter>, "metrics");
