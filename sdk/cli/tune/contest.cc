#include "tune/contest.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace weft::cli::tuning {
namespace {

constexpr double kLeastGain = 1.03;
constexpr double kAsGood = 1.01;

// Of a sign test. Chance exceeds it once in 160 times.
constexpr double kStandardDeviations = 2.5;

// A gain that may be noise gets up to so many times the rounds.
constexpr int kMostExtensions = 5;

// After each of these rounds, whoever was so much slower than the leader in every round so far drops out.
struct Cut {
  size_t round;
  double slowness;
};
constexpr Cut kCuts[] = {{2, 2.0}, {5, 1.15}};

double median(std::vector<double> values) {
  const auto middle = values.begin() + values.size() / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

// For the rounds that both took part in.
std::vector<double> ratios(const std::vector<double>& times, const std::vector<double>& others) {
  std::vector<double> quotients(std::min(times.size(), others.size()));
  for (size_t i = 0; i < quotients.size(); ++i) quotients[i] = times[i] / others[i];
  return quotients;
}

}  // namespace

Contest::Contest(const Field& field, int rounds, const std::function<double(size_t)>& time)
    : field_(field), times_(field.contenders) {
  std::vector<size_t> running(field.contenders);
  std::iota(running.begin(), running.end(), 0);
  std::minstd_rand same_on_all_ranks;
  const auto is_undecided = [&] { return ratio(fastest()) * kLeastGain <= 1 && !wins(fastest()); };

  for (int round = 1; round <= rounds * kMostExtensions; ++round) {
    std::shuffle(running.begin(), running.end(), same_on_all_ranks);
    for (const size_t contender : running) times_[contender].push_back(time(contender));
    for (const Cut& cut : kCuts) {
      if (cut.round != static_cast<size_t>(round)) continue;
      const std::vector<double>& leader = times_[fastest()];
      std::erase_if(running, [&](size_t contender) {
        const std::vector<double> slowness = ratios(times_[contender], leader);
        return contender != field.incumbent && contender != field.watched &&
               *std::min_element(slowness.begin(), slowness.end()) > cut.slowness;
      });
    }
    if (round % rounds == 0 && !is_undecided()) break;
  }
}

double Contest::ratio(size_t contender) const {
  return median(ratios(times_[contender], times_[field_.incumbent]));
}

double Contest::microseconds(size_t contender) const {
  return median(times_[field_.incumbent]) * ratio(contender);
}

size_t Contest::fastest() const {
  size_t best = field_.incumbent;
  for (size_t contender = 0; contender < times_.size(); ++contender) {
    if (times_[contender].size() == times_[best].size() && ratio(contender) < ratio(best)) best = contender;
  }
  return best;
}

bool Contest::wins(size_t contender) const {
  const std::vector<double> rounds = ratios(times_[contender], times_[field_.incumbent]);
  const double won =
      std::count_if(rounds.begin(), rounds.end(), [](double quotient) { return quotient < 1; });
  return ratio(contender) * kLeastGain <= 1 &&
         2 * won - 1 - rounds.size() >= kStandardDeviations * std::sqrt(rounds.size());
}

std::optional<size_t> Contest::winner(std::optional<size_t> favourite) const {
  std::optional<size_t> best;
  for (size_t contender = 0; contender < times_.size(); ++contender) {
    if (wins(contender) && (!best || ratio(contender) < ratio(*best))) best = contender;
  }
  return favourite && wins(*favourite) && ratio(*favourite) <= ratio(*best) * kAsGood ? favourite : best;
}

}  // namespace weft::cli::tuning
