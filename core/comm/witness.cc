#include "comm/witness.h"

namespace weft::comm {

using Concern = Question::Concern;

Witness::Witness(bootstrap::Mesh& mesh, const Failure& failure, RankReport identity,
                 std::function<void()> refresh)
    : mesh_(mesh), failure_(failure), identity_(std::move(identity)), refresh_(std::move(refresh)) {
  census_->add(*this);
}

// Under NCCL_COMM_ID all communicators have one id, and differ only in the secret that comes with the roster.
uint64_t Witness::communicator() const {
  return mesh_.roster().empty() ? identity_.communicator : mesh_.fingerprint();
}

const host::Queue& Witness::queue_of(Key key) const {
  if (key.first == Strand::Kind::collectives) return ledger_->collectives();
  return key.first == Strand::Kind::sends ? ledger_->sends_to(key.second)
                                          : ledger_->receives_from(key.second);
}

void Witness::tick(Clock::time_point now) {
  if (ledger_ == nullptr || now < next_look_) return;
  next_look_ = now + std::chrono::milliseconds(150);
  std::erase_if(pending_,
                [&](const auto& one) { return queue_of(one.first).completed != one.second.sequence; });
  const auto look_at = [&](Key key) {
    if (const Strand strand = read(key); strand.is_in_a_call())
      pending_.insert({key, {strand.completed, now}});
  };
  look_at({Strand::Kind::collectives, 0});
  for (int peer = 0; peer < identity_.ranks; ++peer) {
    for (const Key& key : {Key(Strand::Kind::sends, peer), Key(Strand::Kind::receives, peer)}) {
      if (queue_of(key).issued != queue_of(key).completed) look_at(key);
    }
  }
}

Strand Witness::read(Key key) const {
  const host::Queue& queue = queue_of(key);
  Strand strand{.kind = key.first, .peer = key.second, .completed = queue.completed};
  strand.begun = std::max(queue.begun.load(), strand.completed);
  strand.issued = std::max(queue.issued.load(), strand.begun);
  const link::CallId shown = queue.shown();
  if (strand.issued > strand.completed && shown.sequence == static_cast<uint32_t>(strand.completed) &&
      shown != link::CallId()) {
    strand.call = key.first == Strand::Kind::receives ? host::as_receive(shown) : shown;
    strand.begun = std::max(strand.begun, strand.completed + 1);  // Its kernel may still lack a link.
  }
  if (const auto seen = pending_.find(key);
      seen != pending_.end() && seen->second.sequence == strand.completed)
    strand.waited_ms = (Clock::now() - seen->second.first) / std::chrono::milliseconds(1);
  return strand;
}

std::vector<Strand> Witness::waits() const {
  std::vector<Strand> strands;
  for (const auto& [key, sighting] : pending_) {
    if (const Strand strand = read(key); strand.is_in_a_call()) strands.push_back(strand);
  }
  return strands;
}

std::optional<int> Witness::spokesman(const Question& question) const {
  const auto known = spokesmen_.find({question.sequence, question.concern});
  return known == spokesmen_.end() ? std::nullopt : std::optional(known->second);
}

bool Witness::admits(const Question& question) {
  constexpr size_t kMostRemembered = 64;
  if (question.concern == Concern::everything || question.concern == Concern::transfers) return true;
  if (spokesmen_.size() > kMostRemembered) spokesmen_.erase(spokesmen_.begin());
  int& lowest = spokesmen_.try_emplace({question.sequence, question.concern}, question.rank).first->second;
  lowest = std::min(lowest, question.rank);
  return lowest == question.rank;
}

// All that are pending, but not so many idle ones that the reports grow with the square of the ranks.
std::vector<Strand> Witness::transfers(const Question& question) const {
  constexpr size_t kMostIdle = 128;
  const auto first_wait = pending_.lower_bound({Strand::Kind::sends, 0});
  const int awaited = first_wait != pending_.end() ? first_wait->first.second : -1;
  std::vector<Strand> strands;
  for (int peer = 0; peer < identity_.ranks; ++peer) {
    if (question.concern != Concern::everything && peer != question.rank && peer != awaited) continue;
    for (const Key& key : {Key(Strand::Kind::sends, peer), Key(Strand::Kind::receives, peer)}) {
      if (queue_of(key).issued == 0) continue;
      const Strand strand = read(key);
      if (strand.issued > strand.completed || strands.size() < kMostIdle) strands.push_back(strand);
    }
  }
  return strands;
}

RankReport Witness::report(const Question& question) {
  using Phase = RankReport::Phase;
  const bool in_full = question.concern == Concern::everything;
  RankReport report = identity_;
  report.communicator = communicator();
  report.phase = halted_              ? Phase::halted
                 : failure_.raised()  ? Phase::failed
                 : ledger_ != nullptr ? Phase::ready
                                      : Phase::init;
  if (failure_.raised()) report.failure = failure_.error().what();
  if (ledger_ == nullptr) return report;
  refresh_();
  report.collectives = read({Strand::Kind::collectives, 0});
  report.transfers = transfers(question);
  const host::CallHistory& history = ledger_->history();
  report.calls = history.since(in_full ? 0 : history.recorded() - 1);
  for (const int rank : mesh_.neighbours()) {
    const bootstrap::Card& card = mesh_.roster()[rank];
    const auto presence = mesh_.presence(rank);
    if (in_full || presence != bootstrap::Mesh::Presence::connected)
      report.neighbours.push_back({rank, presence, {card.process, card.pid, card.placement.host_name}});
  }
  return report;
}

}  // namespace weft::comm
