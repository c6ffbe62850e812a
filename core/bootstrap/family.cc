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
    : mesh_(mesh), failure_(failure), ranks_(ranks), rank_(rank), usher_(mesh, ranks) {
  mesh_.set_kin(this);
}

JobId Family::host() const { return JobId::host_at(own_address(mesh_.first_meeting())); }

std::shared_ptr<Birth> Family::divide(const Division& division, bool needs_sound_parent,
                                      Clock::duration patience) {
  int usher = 0;
  while (std::binary_search(division.excluded.begin(), division.excluded.end(), usher)) ++usher;
  auto birth = std::make_shared<Birth>();
  birth->ticket_ = ++last_ticket_;
  birth->usher_ = usher;
  birth->needs_sound_parent_ = needs_sound_parent;
  birth->deadline_ = Clock::now() + patience + kUshersLastWord;
  births_.emplace(birth->ticket_, birth);
  try {
    JobId& offer = birth->offer_.emplace(host());
    offer.host = 0;
    const Usher::Wish wish{birth->ticket_, division.color, division.key,
                           patience / std::chrono::milliseconds(1)};
    mesh_.tell(usher, Usher::request(division.excluded, wish, offer));
  } catch (const std::exception&) {
    end(*birth);
    throw;
  }
  return birth;
}

void Family::place(Birth& birth, Message& answer) {
  birth.id = JobId::decode(answer.take<ncclUniqueId>());
  auto members = answer.take<std::vector<int32_t>>();
  const std::set<int32_t> distinct(members.begin(), members.end());
  if (!members.empty() && (distinct.size() != members.size() || !distinct.contains(rank_) ||
                           *distinct.begin() < 0 || *distinct.rbegin() >= ranks_)) {
    fail(ncclInternalError, "rank {} was placed among {}", rank_, list_ranks(members));
  }
  birth.members = std::move(members);
  if (!birth.members.empty()) birth.id.host_name = mesh_.roster()[birth.members.front()].placement.host_name;
  if (!birth.members.empty() && birth.members.front() == rank_) {
    mesh_.watch(birth.members);
  } else {
    dismiss(std::exchange(birth.offer_, std::nullopt));
  }
  mark_placed(birth);
}

void Family::end(Birth& birth) noexcept {
  dismiss(birth.offer_);
  try {
    if (birth.usher_ && !birth.placed)
      mesh_.tell(*birth.usher_, Message(Kind::place_unwanted, birth.ticket_));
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
    for (int peer = 0; peer < ranks_; ++peer) mesh_.tell(peer, Message(Kind::invitation, id.encode()));
  } catch (const std::exception&) {
    dismiss(id);
    throw;
  }
  return id;
}

std::shared_ptr<Birth> Family::grow(const std::optional<JobId>& id, Clock::duration patience) {
  if (id && taken_invitations_.contains(id->hash()))
    fail(ncclInvalidArgument, "uniqueId {:#018x} has already served an ncclCommGrow", id->hash());
  mesh_.watch({(rank_ + 1) % ranks_});  // So whichever rank has left, another misses it.
  auto birth = std::make_shared<Birth>();
  birth->ticket_ = ++last_ticket_;
  birth->deadline_ = Clock::now() + patience;
  births_.emplace(birth->ticket_, birth);
  if (id) invitation_ = id;
  take_invitation();
  return birth;
}

void Family::take_invitation() {
  for (const auto& [ticket, birth] : births_) {
    if (!invitation_ || birth->usher_ || birth->placed) continue;
    birth->id = *invitation_;
    invitation_.reset();
    if (birth->id.host >= 0 && birth->id.host < ranks_)
      birth->id.host_name = mesh_.roster()[birth->id.host].placement.host_name;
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
  const Kind kind = message.kind();
  if (kind == Kind::place_wanted) return usher_.on_request(peer, message);
  if (kind == Kind::place_unwanted) return usher_.on_withdrawal(peer, message);
  if (kind == Kind::invitation) {
    const JobId id = JobId::decode(message.take<ncclUniqueId>());
    if (!taken_invitations_.contains(id.hash())) invitation_ = id;
    return take_invitation();
  }
  const auto found = births_.find(message.take<uint64_t>());
  if (found == births_.end() || found->second->placed || found->second->usher_ != peer) return;
  try {
    if (kind == Kind::place) return place(*found->second, message);
    mesh_.take_lost(message);
    throw take_error(message);
  } catch (const Error& error) {
    call_off(*found->second, error);
  }
}

void Family::on_gone(int peer, const Error& error) {
  usher_.on_gone(peer, error);
  if (Root* root = root_of(own_invitation_)) root->give_up_on(peer, error);
  for (const auto& [ticket, birth] : births_) {
    if (birth->placed) {
      Root* root = root_of(birth->offer_);
      const auto member = std::find(birth->members.begin(), birth->members.end(), peer);
      if (root != nullptr && member != birth->members.end())
        root->give_up_on(static_cast<int>(member - birth->members.begin()),
                         {error.code(), fmt::format("the parent's {}", error.what())});
    } else if (birth->usher_ == peer) {
      call_off(*birth, error);
    } else if (!birth->usher_) {
      mesh_.fail_all(error);  // It may be the rank whose invitation they all wait for.
    }
  }
}

void Family::check_wait(Birth& birth, Clock::time_point now) {
  if (birth.needs_sound_parent_ && failure_.raised()) return call_off(birth, failure_.error());
  if (now < birth.deadline_) return;
  call_off(birth, {ncclTimeout,
                   birth.usher_
                       ? fmt::format("a split or shrink waited for WEFT_INIT_TIMEOUT, and {} did not answer",
                                     mesh_.describe(*birth.usher_))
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
    if (birth.usher_ || !birth.child_) continue;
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
