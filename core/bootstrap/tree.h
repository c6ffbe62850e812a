// What all ranks must tell one of them travels up a tree, and the answer down it. So no rank needs a
// connection to every other.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace weft::bootstrap {

// Places are numbered from 0 at the top, level by level. The ranks of one machine usually need just one
// level.
inline constexpr int kFanOut = 8;
constexpr int place_above(int place) { return (place - 1) / kFanOut; }

// What one rank sees of the tree whose places are taken by `ranks`, in that order.
class Branch {
 public:
  Branch(const std::vector<int>& ranks, int rank);

  bool is_top() const { return above_.empty(); }
  int parent() const { return above_.front(); }
  const std::vector<int>& above() const { return above_; }  // From the parent to the top.
  const std::vector<int>& children() const { return children_; }

  bool is_parent(int peer) const { return !is_top() && peer == parent(); }
  bool is_child(int peer) const;

 private:
  std::vector<int> above_;
  std::vector<int> children_;
};

// All the ranks of a communicator but some, which are sorted.
std::vector<int> ranks_without(int ranks, const std::vector<int>& excluded = {});

// Names the ranks that the top has not heard from. Where a rank has passed nothing on, it may be stopped, and
// those below it are only counted.
std::string list_unheard(const std::vector<int>& ranks, const std::function<bool(int rank)>& is_heard);

}  // namespace weft::bootstrap
