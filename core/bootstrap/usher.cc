#include "bootstrap/usher.h"

#include <algorithm>

namespace weft::bootstrap {

Message Usher::request(const Excluded& excluded, const Wish& wish, const JobId& offer) {
  return Message(Kind::place_wanted, excluded, wish, offer.encode());
}

std::vector<int> Usher::ranks_without(const Excluded& excluded) const {
  std::vector<int> ranks;
  for (int rank = 0; rank < ranks_; ++rank) {
    if (!std::binary_search(excluded.begin(), excluded.end(), rank)) ranks.push_back(rank);
  }
  return ranks;
}

void Usher::on_request(int peer, Message& message) {
  const auto excluded = message.take<Excluded>();
  const auto wish = message.take<Wish>();
  const Entry entry{wish, JobId::decode(message.take<ncclUniqueId>()),
                    deadline_after(wish.patience_milliseconds)};
  const auto is_impossible = [&](int rank) { return rank < 0 || rank >= ranks_ || rank == peer; };
  if (std::any_of(excluded.begin(), excluded.end(), is_impossible) ||
      std::adjacent_find(excluded.begin(), excluded.end(), std::greater_equal()) != excluded.end()) {
    fail(ncclInternalError, "{} wants to exclude {}", mesh_.describe(peer), list_ranks(excluded));
  }
  Queues& queues = divisions_[excluded];
  const bool is_first = queues.empty();
  queues[peer].push_back(entry);
  try {
    if (is_first) mesh_.watch(ranks_without(excluded));
  } catch (const Error& error) {
    refuse(queues, error);
  }
  if (queues.size() + excluded.size() == static_cast<size_t>(ranks_)) seat(queues);
}

void Usher::seat(Queues& queues) {
  const auto first_of = [&](int rank) -> const Entry& { return queues.at(rank).front(); };
  std::map<int32_t, std::vector<int32_t>> children;
  for (const auto& [rank, queue] : queues) children[queue.front().wish.color].push_back(rank);
  for (auto& [color, members] : children) {
    std::stable_sort(members.begin(), members.end(),
                     [&](int a, int b) { return first_of(a).wish.key < first_of(b).wish.key; });
    const ncclUniqueId id = first_of(members.front()).offer.encode();
    const std::vector<int32_t> told = color == NCCL_SPLIT_NOCOLOR ? std::vector<int32_t>() : members;
    for (const int rank : members)
      mesh_.answer(rank, Message(Kind::place, first_of(rank).wish.ticket, id, told));
  }
  for (auto& [rank, queue] : queues) queue.pop_front();
  std::erase_if(queues, [](const auto& entry) { return entry.second.empty(); });
}

void Usher::refuse(Queues& queues, const Error& error) {
  for (const auto& [rank, queue] : std::exchange(queues, {})) {
    for (const Entry& entry : queue) {
      Message refusal(Kind::place_refused, entry.wish.ticket, mesh_.lost());
      put_error(refusal, error);
      mesh_.answer(rank, std::move(refusal));
    }
  }
}

void Usher::on_withdrawal(int peer, Message& message) {
  const auto ticket = message.take<uint64_t>();
  for (auto& [excluded, queues] : divisions_) {
    const auto queue = queues.find(peer);
    if (queue == queues.end()) continue;
    std::erase_if(queue->second, [&](const Entry& entry) { return entry.wish.ticket == ticket; });
    if (queue->second.empty()) queues.erase(queue);
  }
}

// A rank that asks later gets the same answer, since its request has the peer watched anew.
void Usher::on_gone(int peer, const Error& error) {
  for (auto& [excluded, queues] : divisions_) {
    if (!std::binary_search(excluded.begin(), excluded.end(), peer)) refuse(queues, error);
  }
}

void Usher::tick(Clock::time_point now) {
  const auto is_overdue = [&](const auto& entry) { return now >= entry.second.front().deadline; };
  for (auto& [excluded, queues] : divisions_) {
    if (std::none_of(queues.begin(), queues.end(), is_overdue)) continue;
    std::vector<int> missing = ranks_without(excluded);
    for (int& rank : missing) rank = queues.contains(rank) ? -1 : rank;
    std::erase(missing, -1);
    const std::string call = excluded.empty() ? "ncclCommSplit" : "ncclCommShrink";
    refuse(queues, {ncclTimeout, fmt::format("{} waited for WEFT_INIT_TIMEOUT, and {} did not call it{}",
                                             call, list_ranks(missing),
                                             excluded.empty() ? "" : " to exclude " + list_ranks(excluded))});
  }
  std::erase_if(divisions_, [](const auto& entry) { return entry.second.empty(); });
}

}  // namespace weft::bootstrap
