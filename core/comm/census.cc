#include "comm/census.h"

#include <unistd.h>

#include <weft/detail/per_process.hpp>

namespace weft::comm {

using bootstrap::Kind;
using bootstrap::Message;

namespace {

constexpr std::chrono::seconds kTrailLife{10};

// A rank that has been stopped finds all the questions that were asked meanwhile. Only the last are alive.
constexpr size_t kMostWaiting = 8;

struct CensusOfProcess {
  uint64_t id = bootstrap::first_word(bootstrap::random_secret());
  std::weak_ptr<Census> census;
};

Process this_process() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return {Census::process_id(), getpid(), host.data()};
}

}  // namespace

std::shared_ptr<Census> Census::of_this_process() {
  std::weak_ptr<Census>& known = per_process<CensusOfProcess>().census;
  std::shared_ptr<Census> census = known.lock();
  if (!census) known = census = std::make_shared<Census>();
  return census;
}

uint64_t Census::process_id() { return per_process<CensusOfProcess>().id; }

Census::Census()
    : process_(this_process()),
      socket_(process_.id, [this](uint64_t id, const StatusSocket::Sink& sink) { ask({id}, sink); }) {}

Message Census::as_message(const Question& question, uint32_t hops) {
  return Message(Kind::question, question, hops);
}

void Census::spread(const Trail& trail) {
  const Question& question = trail.question;
  const bool is_new = trails_.emplace(question.id, trail).second;
  if (!is_new && trail.hops > 0) return;
  std::vector<Member*> concerned = members_;
  if (question.concern != Question::Concern::everything)
    std::erase_if(concerned, [&](Member* member) { return member->communicator() != question.communicator; });
  bool admitted = true;
  for (Member* member : concerned) admitted &= member->admits(question);
  if (!admitted) return;
  ProcessReport report{process_};
  for (Member* member : concerned) {
    if (is_new && question.concern != Question::Concern::transfers)
      member->mesh().tell_neighbours(as_message(question, trail.hops + 1));
    report.ranks.push_back(member->report(question));
  }
  trail.sink(report.encode());
}

void Census::on_message(bootstrap::Mesh& mesh, int peer, Message& message) noexcept {
  try {
    if (message.kind() == Kind::answer) {
      const auto trail = trails_.find(message.take<uint64_t>());
      // Always towards the asker: a question that was forgotten and came again could make a circle.
      if (trail != trails_.end() && trail->second.hops < message.take<uint32_t>())
        trail->second.sink(message.take<std::string>());
      return;
    }
    Trail trail{message.take<Question>(), message.take<uint32_t>()};
    if (trails_.contains(trail.question.id)) return;
    trail.sink = [weak = mesh.weak(), peer, id = trail.question.id, hops = trail.hops](const auto& report) {
      if (const auto way_back = weak.lock()) way_back->answer(peer, Message(Kind::answer, id, hops, report));
    };
    if (trail.question.concern != Question::Concern::everything) return spread(trail);
    const auto is_same = [&](const Trail& other) { return other.question.id == trail.question.id; };
    if (std::none_of(waiting_.begin(), waiting_.end(), is_same)) waiting_.push_back(std::move(trail));
    if (waiting_.size() > kMostWaiting) waiting_.pop_front();
  } catch (const std::exception&) {  // The asker takes somebody for silent.
  }
}

void Census::tick(Clock::time_point now) noexcept {
  try {
    for (const Trail& trail : waiting_) spread(trail);
  } catch (const std::exception&) {  // The asker takes somebody for silent.
  }
  waiting_.clear();
  std::erase_if(trails_, [&](const auto& entry) { return now - entry.second.began > kTrailLife; });
  socket_.tick(now);
}

}  // namespace weft::comm
