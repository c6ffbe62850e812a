#include "report/bandwidth_chart.h"

#include <algorithm>
#include <cmath>

#include "report/words.h"

namespace weft::cli::report {
namespace {

constexpr double kWidth = 1040, kHeight = 270;
constexpr double kLeft = 44, kRight = kWidth - 30, kTop = 26, kBottom = kHeight - 28;
constexpr size_t kColours = 8;  // As many as the style sheet has.
constexpr int kMostSizeLabels = 12;

using Series = std::vector<const Cost*>;

// Those that take the most time.
std::vector<Series> choose_series(const std::vector<Cost>& costs) {
  std::vector<Series> all;
  for (const Cost& cost : costs) {
    if (cost.bus_bandwidth <= 0) continue;
    const Cost* previous = all.empty() ? nullptr : all.back().back();
    if (!previous || previous->collective != cost.collective || previous->ranks != cost.ranks)
      all.emplace_back();
    all.back().push_back(&cost);
  }
  const auto time = [](const Series& series) {
    double sum = 0;
    for (const Cost* cost : series) sum += cost->spent.transfer;
    return sum;
  };
  std::sort(all.begin(), all.end(), [&](const Series& a, const Series& b) { return time(a) > time(b); });
  all.resize(std::min(all.size(), kColours));
  return all;
}

// 1, 2 or 5 times a power of ten, for at most five lines.
double grid_step(double highest) {
  const double power = std::pow(10, std::floor(std::log10(highest / 5)));
  for (const double factor : {1, 2, 5}) {
    if (5 * factor * power >= highest) return factor * power;
  }
  return 10 * power;
}

struct Axes {
  int first_power = 63, last_power = 0;
  double step = 0;
  int steps = 0;

  explicit Axes(const std::vector<Series>& all) {
    double highest = 0;
    for (const Series& series : all) {
      for (const Cost* cost : series) {
        first_power = std::min(first_power, static_cast<int>(std::floor(std::log2(cost->most_bytes))));
        last_power = std::max(last_power, static_cast<int>(std::ceil(std::log2(cost->most_bytes))));
        highest = std::max(highest, cost->bus_bandwidth);
      }
    }
    if (first_power == last_power) {
      first_power = std::max(first_power - 1, 0);
      last_power = std::min(last_power + 1, 63);
    }
    step = grid_step(highest);
    steps = static_cast<int>(std::ceil(highest / step));
  }

  double x(uint64_t bytes) const {
    return kLeft + (kRight - kLeft) * (std::log2(bytes) - first_power) / (last_power - first_power);
  }
  double y(double bandwidth) const { return kBottom - (kBottom - kTop) * bandwidth / (step * steps); }

  Html draw() const {
    Html svg(R"(<text x="0" y="11">GB/s</text>)");
    for (int line = 0; line <= steps; ++line) {
      svg.add(
          R"(<path class="grid" d="M{0} {2:.1f}H{1}"/><text x="{3}" y="{2:.1f}" dy="4" text-anchor="end">{4:g}</text>)",
          kLeft, kRight, y(line * step), kLeft - 10, line * step);
    }
    for (int power = first_power; power <= last_power;
         power += (last_power - first_power) / kMostSizeLabels + 1) {
      const uint64_t bytes = uint64_t{1} << power;
      svg.add(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", x(bytes), kHeight - 6,
              spell_bytes(bytes));
    }
    return svg;
  }
};

}  // namespace

Html draw_bandwidth(const std::vector<Cost>& costs) {
  const std::vector<Series> all = choose_series(costs);
  if (all.empty()) return {};
  const Axes axes(all);
  Html legend;
  Html lines;
  for (size_t colour = 0; colour < all.size(); ++colour) {
    const Cost& first = *all[colour].front();
    const std::string name = fmt::format("{}, {} ranks", first.collective->name, first.ranks);
    legend.add(R"(<span><i class="series{}"></i>{}</span>)", colour, name);
    Html points;
    Html dots;
    for (const Cost* cost : all[colour]) {
      const double x = axes.x(cost->most_bytes);
      const double y = axes.y(cost->bus_bandwidth);
      points.add("{:.1f},{:.1f} ", x, y);
      dots.add(R"(<circle cx="{:.1f}" cy="{:.1f}" r="4.5"><title>{}, {}: {} GB/s</title></circle>)", x, y,
               name, spell_sizes(*cost), spell_bandwidth(*cost));
    }
    lines.add(R"(<g class="series{}"><polyline points="{}"/>{}</g>)", colour, points, dots);
  }
  return Html(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="Bus bandwidth against size">{}{}</svg>)"
              R"(<p class="legend">{}</p>)",
              kWidth, kHeight, axes.draw(), lines, legend);
}

}  // namespace weft::cli::report
