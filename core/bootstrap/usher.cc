#include "bootstrap/usher.h"

#include <algorithm>

namespace weft::bootstrap {

Usher::Tree& Usher::tree_without(const Excluded& excluded) {
  if (const auto known = trees_.find(excluded); known != trees_.end()) return known->second;
  const auto is_impossible = [&](int rank) { return rank < 0 || rank >= ranks_ || rank == rank_; };
  if (std::any_of(excluded.begin(), excluded.end(), is_impossible) ||
      std::adjacent_find(excluded.begin(), excluded.end(), std::greater_equal()) != excluded.end()) {
    fail(ncclInternalError, "a peer of rank {} wants to exclude {}", rank_, list_ranks(excluded));
  }
  return trees_.emplace(excluded, Tree{excluded, Branch(ranks_without(ranks_, excluded), rank_)})
      .first->second;
}

void Usher::ask(const Excluded& excluded, const Wish& wish, const JobId& offer) {
  take_request(tree_without(excluded), rank_, wish, offer.encode());
}

void Usher::withdraw(const Excluded& excluded, uint64_t ticket) {
  take_withdrawal(tree_without(excluded), rank_, ticket);
}

std::string Usher::describe_way(const Excluded& excluded) {
  const Branch& branch = tree_without(excluded).branch;
  return branch.is_top() ? mesh_.describe(rank_) : mesh_.describe_way(branch.above());
}

void Usher::on_message(int peer, Message& message) {
  Tree& tree = tree_without(message.take<Excluded>());
  const Kind kind = message.kind();
  const bool is_from_below = tree.branch.is_child(peer);
  const bool is_from_above = tree.branch.is_parent(peer);
  if (kind == Kind::place_wanted && is_from_below) {
    const auto rank = message.take<int32_t>();
    if (rank <= rank_ || rank >= ranks_ ||
        std::binary_search(tree.excluded.begin(), tree.excluded.end(), rank))
      fail(ncclInternalError, "{} wants a place for a rank {}", mesh_.describe(peer), rank);
    const auto wish = message.take<Wish>();
    take_request(tree, rank, wish, message.take<ncclUniqueId>());
  } else if (kind == Kind::place_unwanted && is_from_below) {
    const auto rank = message.take<int32_t>();
    take_withdrawal(tree, rank, message.take<uint64_t>());
  } else if (kind == Kind::division_begun && is_from_above) {
    begin(tree);
  } else if (kind == Kind::place && is_from_above) {
    const auto wishes = message.take<std::vector<Wish>>();
    take_seating(tree, wishes, message.take<std::vector<ncclUniqueId>>());
  } else if (kind == Kind::place_refused && (is_from_above || is_from_below)) {
    const auto tickets = message.take<Tickets>();
    mesh_.take_lost(message);
    tickets.empty() ? refuse_all(tree, peer, take_error(message))
                    : refuse_some(tree, tickets, take_error(message));
  } else {
    fail(ncclInternalError, "{} mistakes its place in a split or shrink", mesh_.describe(peer));
  }
}

void Usher::take_request(Tree& tree, int rank, const Wish& wish, const ncclUniqueId& offer) {
  tree.is_in_use = true;
  if (!tree.branch.is_top()) {
    return or_refuse(tree, [&] {
      mesh_.tell(tree.branch.parent(), Message(Kind::place_wanted, tree.excluded, rank, wish, offer));
    });
  }
  const bool is_first = tree.queues.empty();
  tree.queues[rank].push_back({wish, offer, deadline_after(wish.patience_milliseconds)});
  if (is_first) begin(tree);
  if (tree.queues.size() + tree.excluded.size() == static_cast<size_t>(ranks_)) seat(tree);
}

void Usher::take_withdrawal(Tree& tree, int rank, uint64_t ticket) {
  if (!tree.branch.is_top())
    return mesh_.tell(tree.branch.parent(), Message(Kind::place_unwanted, tree.excluded, rank, ticket));
  const auto queue = tree.queues.find(rank);
  if (queue == tree.queues.end()) return;
  std::erase_if(queue->second, [&](const Entry& entry) { return entry.wish.ticket == ticket; });
  if (queue->second.empty()) tree.queues.erase(queue);
}

// That connects the whole tree, and so finds the ranks that went long ago, below others that will never ask.
void Usher::begin(Tree& tree) {
  tree.is_in_use = true;
  or_refuse(tree, [&] {
    for (const int child : tree.branch.children())
      pass_down(child, Message(Kind::division_begun, tree.excluded));
  });
}

void Usher::seat(Tree& tree) {
  std::vector<Wish> wishes;
  std::map<int32_t, const Entry*> hosts;  // By color.
  for (const auto& [rank, queue] : tree.queues) {
    const Wish& wish = wishes.emplace_back(queue.front().wish);
    const Entry*& host = hosts[wish.color];
    if (host == nullptr || wish.key < host->wish.key) host = &queue.front();
  }
  std::vector<ncclUniqueId> offers;
  offers.reserve(hosts.size());
  for (const auto& [color, host] : hosts) offers.push_back(host->offer);
  for (auto& [rank, queue] : tree.queues) queue.pop_front();
  std::erase_if(tree.queues, [](const auto& entry) { return entry.second.empty(); });
  take_seating(tree, wishes, offers);
}

// The wishes are in the order of their ranks, and the offers in that of their colors.
void Usher::take_seating(Tree& tree, const std::vector<Wish>& wishes,
                         const std::vector<ncclUniqueId>& offers) {
  const std::vector<int> ranks = ranks_without(ranks_, tree.excluded);
  std::set<int32_t> colors;
  for (const Wish& wish : wishes) colors.insert(wish.color);
  if (wishes.size() != ranks.size() || offers.size() != colors.size())
    fail(ncclInternalError, "rank {} got a seating of {} ranks in {} children", rank_, wishes.size(),
         offers.size());
  // First, since a rank that has its place may leave at once.
  const Message seating(Kind::place, tree.excluded, wishes, offers);
  for (const int child : tree.branch.children()) pass_down(child, seating);

  const Wish& own = wishes[std::lower_bound(ranks.begin(), ranks.end(), rank_) - ranks.begin()];
  std::set<std::pair<int32_t, int32_t>> keys_and_ranks;
  for (size_t i = 0; i < ranks.size() && own.color != NCCL_SPLIT_NOCOLOR; ++i) {
    if (wishes[i].color == own.color) keys_and_ranks.emplace(wishes[i].key, ranks[i]);
  }
  std::vector<int32_t> members;
  members.reserve(keys_and_ranks.size());
  for (const auto& [key, rank] : keys_and_ranks) members.push_back(rank);
  client_.on_placed(own.ticket, JobId::decode(offers[std::distance(colors.begin(), colors.find(own.color))]),
                    std::move(members));
}

Message Usher::refusal(const Tree& tree, const Tickets& tickets, const Error& error) const {
  Message message(Kind::place_refused, tree.excluded, tickets, mesh_.lost());
  put_error(message, error);
  return message;
}

void Usher::refuse_some(Tree& tree, const Tickets& tickets, const Error& error) {
  for (const int child : tree.branch.children()) pass_down(child, refusal(tree, tickets, error));
  for (const auto& [rank, ticket] : tickets) {
    if (std::cmp_equal(rank, rank_)) client_.on_refused(tree.excluded, ticket, error);
  }
}

// It spreads from wherever the tree has broken, and never overtakes a seating. A rank that asks later gets
// the same answer, since its request has the tree connected anew.
void Usher::refuse_all(Tree& tree, int source, const Error& error) {
  if (!std::exchange(tree.is_in_use, false)) return;
  tree.queues.clear();
  std::vector<int> peers = tree.branch.children();
  if (!tree.branch.is_top()) peers.push_back(tree.branch.parent());
  for (const int peer : peers) {
    try {
      if (peer == source) continue;
      Message message = refusal(tree, {}, error);
      tree.branch.is_parent(peer) ? mesh_.tell(peer, std::move(message)) : pass_down(peer, message);
    } catch (const Error&) {  // Those beyond it have their deadline.
    }
  }
  client_.on_refused(tree.excluded, std::nullopt, error);
}

void Usher::pass_down(int child, const Message& message) {
  if (!mesh_.answer(child, message.copy())) mesh_.tell(child, message.copy());
}

// The parent may have failed already, so its failure would tell nobody.
void Usher::or_refuse(Tree& tree, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    refuse_all(tree, rank_, {error.code(), fmt::format("rank {}: {}", rank_, error.what())});
  }
}

// Any other rank may have had its place, and left in good order.
void Usher::on_gone(int peer, const Error& error) {
  for (auto& [excluded, tree] : trees_) {
    if (tree.branch.is_parent(peer) || tree.branch.is_child(peer)) refuse_all(tree, peer, error);
  }
}

void Usher::tick(Clock::time_point now) {
  const auto is_overdue = [&](const auto& entry) { return now >= entry.second.front().deadline; };
  for (auto& [excluded, tree] : trees_) {
    if (std::none_of(tree.queues.begin(), tree.queues.end(), is_overdue)) continue;
    const Queues queues = std::exchange(tree.queues, {});
    Tickets tickets;
    for (const auto& [rank, queue] : queues) {
      for (const Entry& entry : queue) tickets.push_back({static_cast<uint64_t>(rank), entry.wish.ticket});
    }
    const std::string missing =
        list_unheard(ranks_without(ranks_, excluded), [&](int rank) { return queues.contains(rank); });
    const std::string call = excluded.empty() ? "ncclCommSplit" : "ncclCommShrink";
    refuse_some(
        tree, tickets,
        {ncclTimeout, fmt::format("{} waited for WEFT_INIT_TIMEOUT, and {} did not call it{}", call, missing,
                                  excluded.empty() ? "" : " to exclude " + list_ranks(excluded))});
  }
}

}  // namespace weft::bootstrap
