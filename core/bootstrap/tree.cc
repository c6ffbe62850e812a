#include "bootstrap/tree.h"

#include <fmt/format.h>

#include <algorithm>

#include "bootstrap/roster.h"

namespace weft::bootstrap {

Branch::Branch(const std::vector<int>& ranks, int rank) {
  const auto own = static_cast<int>(std::find(ranks.begin(), ranks.end(), rank) - ranks.begin());
  for (int place = own; place > 0; place = place_above(place)) above_.push_back(ranks[place_above(place)]);
  for (int place = own * kFanOut + 1; place < std::ssize(ranks) && place_above(place) == own; ++place)
    children_.push_back(ranks[place]);
}

bool Branch::is_child(int peer) const {
  return std::find(children_.begin(), children_.end(), peer) != children_.end();
}

std::vector<int> ranks_without(int ranks, const std::vector<int>& excluded) {
  std::vector<int> rest;
  for (int rank = 0; rank < ranks; ++rank) {
    if (!std::binary_search(excluded.begin(), excluded.end(), rank)) rest.push_back(rank);
  }
  return rest;
}

std::string list_unheard(const std::vector<int>& ranks, const std::function<bool(int rank)>& is_heard) {
  const auto count = static_cast<int>(ranks.size());
  std::vector<bool> is_running(count);
  for (int place = count - 1; place > 0; --place) {
    if (is_heard(ranks[place])) is_running[place] = true;
    if (is_running[place]) is_running[place_above(place)] = true;
  }
  std::vector<int> named;
  int hidden = 0;
  for (int place = 0; place < count; ++place) {
    if (is_heard(ranks[place])) continue;
    if (place <= kFanOut || is_running[place_above(place)]) {
      named.push_back(ranks[place]);
    } else {
      ++hidden;
    }
  }
  if (hidden == 0) return list_ranks(named);
  return fmt::format("{} (and perhaps {} whose word goes by way of {})", list_ranks(named), hidden,
                     named.size() == 1 ? "it" : "those");
}

}  // namespace weft::bootstrap
