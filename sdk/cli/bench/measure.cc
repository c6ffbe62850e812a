#include "bench/measure.h"

#include <weft.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <deque>
#include <future>
#include <optional>

#include "bench/handles.h"
#include "bench/pattern.h"
#include "bench/report.h"
#include "bench/series.h"
#include "bench/workspace.h"

namespace weft::cli {
namespace {

using Bytes = Workspace::Bytes;

class Rank {
 public:
  Rank(const Plan& plan, const Workspace& space, const ncclUniqueId& id, int rank)
      : plan_(plan), space_(space), rank_(rank), comm_(id, rank, plan.ranks) {
    if (!plan.options.registered) return;
    for (std::byte* buffer : {space.input(), space.output()})
      registrations_.emplace_back(comm_.get(), buffer, plan.buffer_bytes());
  }

  void sweep(const Type& type, const Operator& op, Report* report) {
    const Series series = plan_.collective.reduces ? Series(type, op.id, rank_, plan_.ranks) : Series(type);
    ncclRedOp_t handle = op.id;
    if (op.id == kPreMulSum) {
      uint64_t factor = premultiplier(type, rank_);
      check(ncclRedOpCreatePreMulSum(&handle, &factor, type.id, ncclScalarHostImmediate, comm_.get()));
    }
    for (const size_t count : plan_.counts(type)) {
      Row row{&type, &op, count, measure(series, handle, count, false)};
      if (plan_.collective.has_in_place) row.in_place = measure(series, handle, count, true);
      if (report != nullptr) report->add(row);
    }
    if (op.id == kPreMulSum) check(ncclRedOpDestroy(handle, comm_.get()));
  }

  // A preloaded NCCL has no barrier, so on a GPU a sum stands in.
  void barrier() const {
    if (!plan_.gpu) return check(weftBarrier(comm_.get(), nullptr));
    check(ncclAllReduce(space_.notes(), space_.notes(), 1, ncclUint8, ncclSum, comm_.get(), space_.stream()));
    wait();
  }

  uint64_t wrong() const { return wrong_; }

 private:
  Measurement measure(const Series& series, ncclRedOp_t op, size_t count, bool in_place) {
    const Shape shape{rank_, plan_.ranks, plan_.options.root, count};
    const Layout layout = plan_.collective.layout(shape);
    const size_t width = series.type().bytes();
    const Bytes input(in_place ? space_.output() + layout.input_in_place * width : space_.input(),
                      layout.input_count * width);
    std::byte* output = space_.output() + (in_place ? layout.output_in_place * width : 0);
    const Call call{shape, &layout, input.data(), output, series.type().id, op, comm_.get(), space_.stream()};

    series.write_input(space_, input, rank_, round_);
    const double microseconds = time(call);

    uint64_t wrong = 0;
    for (int i = 0; i < plan_.options.checks; ++i) {
      ++round_;
      spoil(space_, {space_.output(), plan_.bytes(series.type(), count)});
      series.write_input(space_, input, rank_, round_);
      const std::function<void()> once = batch(call, 1);
      once();
      wait();
      wrong += series.count_wrong(space_, output, layout, round_);
    }

    // The totals pass through the library under test, so a rank never takes less than its own count.
    const auto totals = sum_over_ranks({microseconds, static_cast<double>(wrong)});
    wrong = std::max(wrong, static_cast<uint64_t>(totals[1]));
    wrong_ += wrong;
    return {totals[0] / plan_.ranks, wrong};
  }

  double time(const Call& call) const {
    const BenchOptions& options = plan_.options;
    repeat(call, options.warmup_iterations);
    const std::function<void()> calls = batch(call, options.iterations);
    if (options.graph_replays > 0) calls();  // A graph's first replay also loads it.
    const int batches = std::max(options.graph_replays, 1);
    barrier();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < batches; ++i) calls();
    wait();
    const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    barrier();  // Checking must not take a core or bandwidth from a rank that is still being timed.
    return took.count() / batches / options.iterations;
  }

  void repeat(const Call& call, int times) const {
    for (int i = 0; i < times; ++i) check(plan_.collective.call(call));
  }

  // Makes the call so many times, from a graph if that is asked for.
  std::function<void()> batch(const Call& call, int times) const {
    const std::function<void()> calls = [this, &call, times] { repeat(call, times); };
    return plan_.options.graph_replays > 0 ? space_.capture(calls) : calls;
  }

  void wait() const {
    if (!plan_.gpu) return;
    space_.wait();
    ncclResult_t state = ncclSuccess;
    check(ncclCommGetAsyncError(comm_.get(), &state));
    check(state);
  }

  std::array<double, 2> sum_over_ranks(std::array<double, 2> numbers) const {
    static_assert(sizeof numbers == Workspace::kNotesBytes);
    const Bytes notes(space_.notes(), sizeof numbers);
    space_.write(notes, [&](Bytes part, size_t) { std::memcpy(part.data(), numbers.data(), part.size()); });
    check(ncclAllReduce(notes.data(), notes.data(), numbers.size(), ncclDouble, ncclSum, comm_.get(),
                        space_.stream()));
    wait();
    space_.read(notes, [&](Bytes part, size_t) { std::memcpy(numbers.data(), part.data(), part.size()); });
    return numbers;
  }

  const Plan& plan_;
  const Workspace& space_;
  int rank_;
  Communicator comm_;
  std::deque<Registration> registrations_;
  size_t round_ = 0;
  uint64_t wrong_ = 0;
};

uint64_t be_rank(const Plan& plan, const Workspace& space, const ncclUniqueId& id, int rank, Report* report) {
  space.enter();
  Rank self(plan, space, id, rank);
  if (report != nullptr) report->print_heading();
  for (const Type& type : plan.types) {
    for (const Operator& op : plan.operators) self.sweep(type, op, report);
  }
  if (report != nullptr) report->finish(self.wrong());
  self.barrier();  // A rank that left with a failure now would have the launcher cut the report short.
  return self.wrong();
}

// Where one rank has failed, the others only tell that it left.
uint64_t collect(std::vector<std::future<uint64_t>>& ranks) {
  uint64_t wrong = 0;
  std::optional<Error> cause;
  for (std::future<uint64_t>& rank : ranks) {
    try {
      wrong = std::max(wrong, rank.get());
    } catch (const Error& error) {
      if (!cause || cause->code() == ncclRemoteError) cause = error;
    }
  }
  if (cause) throw Error(*cause);
  return wrong;
}

}  // namespace

uint64_t measure(const Plan& plan, int first_rank) {
  const int threads = plan.options.threads;
  std::optional<Report> report;
  if (first_rank == 0) report.emplace(plan);

  // These outlast all the process's ranks: freeing a GPU's memory waits for the kernels of each.
  std::deque<Workspace> spaces;
  for (int i = 0; i < threads; ++i) spaces.emplace_back(plan, first_rank + i);
  if (report && plan.gpu) report->note_copy(spaces[0].microseconds_to_copy(plan.options.iterations));

  ncclUniqueId id;
  check(ncclGetUniqueId(&id));  // NCCL_COMM_ID makes it the same in every process.
  std::vector<std::future<uint64_t>> ranks;
  for (int i = 0; i < threads; ++i) {
    Report* own_report = i == 0 && report ? &*report : nullptr;
    ranks.push_back(std::async(i == 0 ? std::launch::deferred : std::launch::async, [&, i, own_report] {
      return be_rank(plan, spaces[i], id, first_rank + i, own_report);
    }));
  }
  return collect(ranks);
}

}  // namespace weft::cli
