#pragma once

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <unordered_map>
#include <vector>

#include "schedule/fault.h"
#include "schedule/value.h"

namespace weft::schedule::proof {

// Interned expression trees: two folds have one number exactly if they are sure to give the same bits.
class Folds {
 public:
  using Operands = std::vector<Expression>;

  explicit Folds(int ranks) : ranks_(ranks) {}

  // Operators commute but do not associate, so only a pair of operands is put in order.
  Expression intern(Operands& operands) {
    if (operands.size() == 2) std::sort(operands.begin(), operands.end());
    const auto [entry, is_new] = numbers_.try_emplace(operands, ranks_ + static_cast<int>(nodes_.size()));
    if (is_new) nodes_.push_back({&entry->first});
    return entry->second;
  }

  // Counting at the root of each distinct tree spares every other node a set of contributors.
  void require_every_rank_once(Expression fold) {
    if (std::exchange(nodes_[fold - ranks_].counted, true)) return;
    std::vector<bool> seen(ranks_);
    for (Operands pending{fold}; !pending.empty();) {
      const Expression next = pending.back();
      pending.pop_back();
      if (next >= ranks_) {
        const Operands& operands = *nodes_[next - ranks_].operands;
        pending.insert(pending.end(), operands.begin(), operands.end());
      } else {
        if (seen[next]) reject("the final result has the contribution of rank {} twice", next);
        seen[next] = true;
      }
    }
    const auto missing = std::find(seen.begin(), seen.end(), false) - seen.begin();
    if (missing < ranks_) reject("the final result lacks the contribution of rank {}", missing);
  }

 private:
  struct Node {
    const Operands* operands;
    bool counted = false;
  };

  int ranks_;
  std::unordered_map<Operands, Expression, boost::hash<Operands>> numbers_;
  std::vector<Node> nodes_;
};

}  // namespace weft::schedule::proof
