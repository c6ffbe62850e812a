#include "bootstrap/family.h"

#include <algorithm>

namespace weft::bootstrap {
namespace {

// The usher has the same deadline and can name the missing ranks.
constexpr std::chrono::seconds kUshersLastWord{1};

Root* root_of(const std::optional<JobId>& id) { return id ? Root::find(id->secret) : nullptr; }

void mark_placed(Birth& birth) {
  birth.placed = true;
  Doorbell::of_this_process().ring();
}

}  // namespace

Family::Family(Mesh& mesh, const Failure& failure, int ranks, int rank)
    : mesh_(mesh), failure_(failure), ranks_(ranks), rank_(rank), usher_(mesh, ranks, rank, *this) {
  mesh_.set_kin(this);
}

JobId Family::host() const { return JobId::host_at(own_addresses(mesh_.first_meeting())); }

std::shared_ptr<Birth> Family::divide(const Division& division, bool needs_sound_parent,
                                      Clock::duration patience) {
  auto birth = std::make_shared<Birth>();
  birth->ticket_ = ++last_ticket_;
  birth->excluded_ = division.excluded;
  birth->needs_sound_parent_ = needs_sound_parent;
  birth->deadline_ = Clock::now() + patience + kUshersLastWord;
  births_.emplace(birth->ticket_, birth);
  try {
    JobId& offer = birth->offer_.emplace(host());
    offer.host = 0;
    const Usher::Wish wish{birth->ticket_, division.color, division.key,
                           patience / std::chrono::milliseconds(1)};
    usher_.ask(division.excluded, wish, offer);
  } catch (const std::exception&) {
    end(*birth);
    throw;
  }
  return birth;
}

void Family::on_placed(uint64_t ticket, const JobId& id, std::vector<int32_t> members) {
  const auto found = births_.find(ticket);
  if (found == births_.end() || found->second->placed || !found->second->excluded_) return;
  Birth& birth = *found->second;
  birth.id = id;
  birth.members = std::move(members);
  try {
    if (!birth.members.empty()) {
      birth.host_ = birth.members.front();
      birth.id.host_name = mesh_.roster()[birth.host_].placement.host_name;
      birth.watched_ = Branch(birth.members, rank_).children();
      mesh_.watch(birth.watched_);
    }
  } catch (const Error& error) {
    return call_off(birth, error);
  }
  if (birth.host_ != rank_) dismiss(std::exchange(birth.offer_, std::nullopt));
  mark_placed(birth);
}

void Family::on_refused(const Excluded& excluded, std::optional<uint64_t> ticket, const Error& error) {
  for (const auto& [own, birth] : births_) {
    if (!birth->placed && birth->excluded_ == excluded && ticket.value_or(own) == own)
      call_off(*birth, error);
  }
}

void Family::end(Birth& birth) noexcept {
  dismiss(birth.offer_);
  try {
    if (birth.excluded_ && !birth.placed) usher_.withdraw(*birth.excluded_, birth.ticket_);
  } catch (const std::exception&) {  // The request runs out by itself.
    report(current_error());
  }
  const uint64_t ticket = birth.ticket_;
  births_.erase(ticket);
}

JobId Family::invite(uint64_t parent) {
  if (root_of(invitation_) != nullptr)
    fail(ncclInvalidUsage, "comm's last id from ncclCommGetUniqueId has yet to be used by ncclCommGrow");
  JobId id = host();
  id.host = rank_;
  id.old_ranks = ranks_;
  id.parent = parent;
  own_invitation_ = id;
  try {
    spread_invitation(id, rank_);
  } catch (const std::exception&) {
    dismiss(id);
    throw;
  }
  return id;
}

// By way of all neighbours, so that it gets past any that have left.
void Family::spread_invitation(const JobId& id, int source) {
  if (!seen_invitations_.insert(id.hash()).second) return;
  for (const int peer : mesh_.neighbours()) {
    if (peer != source) mesh_.tell(peer, Message(Kind::invitation, id.encode()));
  }
  if (!taken_invitations_.contains(id.hash())) invitation_ = id;
  take_invitation();
}

std::shared_ptr<Birth> Family::grow(const std::optional<JobId>& id, Clock::duration patience) {
  if (id && taken_invitations_.contains(id->hash()))
    fail(ncclInvalidArgument, "uniqueId {:#018x} has already served an ncclCommGrow", id->hash());
  auto birth = std::make_shared<Birth>();
  birth->watched_ = {(rank_ + 1) % ranks_};  // So whichever rank has left, another misses it.
  mesh_.watch(birth->watched_);
  birth->ticket_ = ++last_ticket_;
  birth->deadline_ = Clock::now() + patience;
  births_.emplace(birth->ticket_, birth);
  if (id) invitation_ = id;
  take_invitation();
  return birth;
}

void Family::take_invitation() {
  for (const auto& [ticket, birth] : births_) {
    if (!invitation_ || birth->excluded_ || birth->placed) continue;
    birth->id = *invitation_;
    invitation_.reset();
    if (birth->id.host >= 0 && birth->id.host < ranks_) {
      birth->host_ = birth->id.host;
      birth->id.host_name = mesh_.roster()[birth->host_].placement.host_name;
    }
    taken_invitations_.insert(birth->id.hash());
    if (birth->id.host == rank_) birth->offer_ = birth->id;
    mark_placed(*birth);
  }
}

void Family::adopt(Birth& birth, Mesh& child) {
  birth.child_ = child.weak();
  if (birth.called_off.raised()) call_off(birth, birth.called_off.error());
}

void Family::on_message(int peer, Message& message) {
  if (message.kind() == Kind::invitation)
    return spread_invitation(JobId::decode(message.take<ncclUniqueId>()), peer);
  if (message.kind() != Kind::member_gone) return usher_.on_message(peer, message);
  Root* root = Root::find(message.take<Secret>());
  const auto rank = message.take<int32_t>();
  if (root != nullptr) root->give_up_on(rank, take_error(message));
}

void Family::on_gone(int peer, const Error& error) {
  usher_.on_gone(peer, error);
  if (Root* root = root_of(own_invitation_)) root->give_up_on(peer, error);
  for (const auto& [ticket, birth] : births_) {
    if (birth->placed) {
      report_to_host(*birth, peer, error);
    } else if (!birth->excluded_) {
      mesh_.fail_all(error);  // It may be the rank whose invitation they all wait for.
    }
  }
}

void Family::report_to_host(const Birth& birth, int peer, const Error& error) {
  if (birth.host_ < 0 || std::count(birth.watched_.begin(), birth.watched_.end(), peer) == 0) return;
  const auto& members = birth.members;
  const auto rank =
      birth.excluded_
          ? static_cast<int32_t>(std::find(members.begin(), members.end(), peer) - members.begin())
          : peer;
  const Error news =
      birth.excluded_ ? Error(error.code(), fmt::format("the parent's {}", error.what())) : error;
  if (birth.host_ == rank_) {
    if (Root* root = root_of(birth.offer_)) root->give_up_on(rank, news);
    return;
  }
  // With the roster all have come, and the peer may well be done with the parent.
  if (const auto child = birth.child_ ? birth.child_->lock() : nullptr; child && !child->roster().empty())
    return;
  Message report(Kind::member_gone, birth.id.secret, rank);
  put_error(report, news);
  if (peer != birth.host_) mesh_.tell(birth.host_, std::move(report));
}

void Family::check_wait(Birth& birth, Clock::time_point now) {
  if (birth.needs_sound_parent_ && failure_.raised()) return call_off(birth, failure_.error());
  if (now < birth.deadline_) return;
  call_off(birth, {ncclTimeout,
                   birth.excluded_
                       ? fmt::format("a split or shrink waited for WEFT_INIT_TIMEOUT, and {} did not answer",
                                     usher_.describe_way(*birth.excluded_))
                       : "ncclCommGrow waited for WEFT_INIT_TIMEOUT, and no rank called "
                         "ncclCommGetUniqueId"});
}

void Family::tick(Clock::time_point now) noexcept {
  try {
    usher_.tick(now);
    if (Root* root = root_of(own_invitation_); root != nullptr && failure_.raised())
      root->refuse(failure_.error());
    for (const auto& [ticket, birth] : births_) {
      if (!birth->placed) check_wait(*birth, now);
    }
    end_settled_growth();
  } catch (const std::exception&) {
    call_off_all(current_error());
  }
}

void Family::end_settled_growth() {
  for (auto next = births_.begin(); next != births_.end();) {
    Birth& birth = *(next++)->second;
    if (birth.excluded_ || !birth.child_) continue;
    if (const auto child = birth.child_->lock(); !child || !child->is_joining()) end(birth);
  }
}

bool Family::is_expecting() {
  end_settled_growth();
  return !births_.empty();
}

void Family::call_off(Birth& birth, const Error& error) noexcept {
  dismiss(birth.offer_);
  birth.called_off.raise(error);
  if (const auto child = birth.child_ ? birth.child_->lock() : nullptr) child->stop_joining(error);
}

void Family::call_off_all(const Error& error) noexcept {
  dismiss(own_invitation_);
  for (const auto& [ticket, birth] : births_) call_off(*birth, error);
}

void Family::dismiss(const std::optional<JobId>& hosted) const noexcept {
  try {
    if (Root* root = root_of(hosted))
      root->dismiss({ncclRemoteError, fmt::format("{} of the parent gave up", mesh_.describe(rank_))});
  } catch (const std::exception&) {  // It ends at its deadline.
    report(current_error());
  }
}

}  // namespace weft::bootstrap
