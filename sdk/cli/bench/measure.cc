#include "bench/measure.h"

#include <weft.h>

#include <algorithm>
#include <chrono>
#include <optional>

#include "bench/handles.h"
#include "bench/pattern.h"
#include "bench/report.h"

namespace weft::cli {
namespace {

// Ranks that only move data read one pattern, this far apart.
constexpr size_t kRankStride = 1021;

// The calls of one type and operator.
struct Series {
  const Type& type;
  ncclRedOp_t op;
  Pattern input;
  Pattern result;
};

class Rank {
 public:
  Rank(const Plan& plan, int rank)
      : plan_(plan),
        rank_(rank),
        comm_(rank, plan.ranks),
        input_(comm_.get(), plan.buffer_bytes(), plan.options.registered),
        output_(comm_.get(), plan.buffer_bytes(), plan.options.registered) {}

  void sweep(const Type& type, const Operator& op, std::optional<Report>& report) {
    const bool reduces = plan_.collective.reduces;
    Series series{type, op.id,
                  reduces ? Pattern::contribution(type, op.id, rank_, plan_.ranks) : Pattern::noise(type),
                  reduces ? Pattern::reduction(type, op.id, plan_.ranks) : Pattern::noise(type)};
    if (op.id == kPreMulSum) {
      uint64_t factor = premultiplier(type, rank_);
      check(ncclRedOpCreatePreMulSum(&series.op, &factor, type.id, ncclScalarHostImmediate, comm_.get()));
    }
    for (const size_t count : plan_.counts(type)) {
      Row row{&type, &op, count, measure(series, count, false)};
      if (plan_.collective.has_in_place) row.in_place = measure(series, count, true);
      if (report) report->add(row);
    }
    if (op.id == kPreMulSum) check(ncclRedOpDestroy(series.op, comm_.get()));
  }

  void barrier() const { check(weftBarrier(comm_.get(), nullptr)); }
  uint64_t wrong() const { return wrong_; }

 private:
  Measurement measure(const Series& series, size_t count, bool in_place) {
    const Shape shape{rank_, plan_.ranks, plan_.options.root, count};
    const Layout layout = plan_.collective.layout(shape);
    const size_t width = series.type.bytes();
    const std::span input(in_place ? output_.data() + layout.input_in_place * width : input_.data(),
                          layout.input_count * width);
    std::byte* output = output_.data() + (in_place ? layout.output_in_place * width : 0);
    const Call call{shape, &layout, input.data(), output, series.type.id, series.op, comm_.get()};

    series.input.write(input, position(rank_));
    const double microseconds = time(call);

    uint64_t wrong = 0;
    for (int i = 0; i < plan_.options.checks; ++i) {
      ++round_;
      std::fill_n(output_.data(), plan_.bytes(series.type, count), std::byte{0xff});
      series.input.write(input, position(rank_));
      check(plan_.collective.call(call));
      for (const Piece& piece : layout.output) {
        wrong += series.result.count_wrong({output + piece.offset * width, piece.count * width},
                                           position(piece.source_rank) + piece.source_offset);
      }
    }

    // The totals pass through the library under test, so a rank never takes less than its own count.
    double totals[] = {microseconds, static_cast<double>(wrong)};
    check(ncclAllReduce(totals, totals, std::size(totals), ncclDouble, ncclSum, comm_.get(), nullptr));
    wrong = std::max(wrong, static_cast<uint64_t>(totals[1]));
    wrong_ += wrong;
    return {totals[0] / plan_.ranks, wrong};
  }

  double time(const Call& call) const {
    for (int i = 0; i < plan_.options.warmup_iterations; ++i) check(plan_.collective.call(call));
    barrier();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < plan_.options.iterations; ++i) check(plan_.collective.call(call));
    const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    barrier();  // Checking must not take a core or bandwidth from a rank that is still being timed.
    return took.count() / plan_.options.iterations;
  }

  // Where a rank's input starts in its pattern. It moves with every check, so that stale data is wrong data.
  size_t position(int rank) const { return round_ + (plan_.collective.reduces ? 0 : rank * kRankStride); }

  const Plan& plan_;
  int rank_;
  Communicator comm_;
  Buffer input_;
  Buffer output_;
  size_t round_ = 0;
  uint64_t wrong_ = 0;
};

}  // namespace

uint64_t measure(const Plan& plan, int rank) {
  std::optional<Report> report;
  if (rank == 0) report.emplace(plan);
  Rank self(plan, rank);
  if (report) report->print_heading();
  for (const Type& type : plan.types) {
    for (const Operator& op : plan.operators) self.sweep(type, op, report);
  }
  if (report) report->finish(self.wrong());
  self.barrier();  // A rank that left with a failure now would have the launcher cut the report short.
  return self.wrong();
}

}  // namespace weft::cli
