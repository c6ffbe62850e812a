// Finding the fastest of several contenders on a machine whose speed wanders.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

namespace weft::cli::tuning {

// Each round times every contender once, in a new order, and contenders are only ever compared within a
// round. All ranks get the same times, and so take the same decisions.
class Contest {
 public:
  struct Field {
    size_t contenders;
    size_t incumbent;  // What the others are measured against.
    size_t watched;    // Like the incumbent, it stays to the end however slow it is.
  };

  Contest(const Field& field, int rounds, const std::function<double(size_t contender)>& time);

  // The incumbent's median, and for another that times its median ratio to the incumbent.
  double microseconds(size_t contender) const;

  size_t fastest() const;

  // Whether it is faster than the incumbent by more than the noise.
  bool wins(size_t contender) const;

  // The fastest that wins, or `favourite` if that wins too and is as good.
  std::optional<size_t> winner(std::optional<size_t> favourite = {}) const;

 private:
  double ratio(size_t contender) const;

  Field field_;
  std::vector<std::vector<double>> times_;  // By contender and round. They end where it dropped out.
};

}  // namespace weft::cli::tuning
