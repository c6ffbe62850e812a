#include "host/lookahead.h"

#include "schedule/schedule.h"

namespace weft::host {

std::optional<int> Lookahead::prepare(const Position& now) {
  const size_t end = std::min(now.plan.extent.rounds, now.at.round + schedule::kLinkDepth);
  for (; next_.round < end; next_ = schedule::after(next_, now.plan.extent), announced_ = 0) {
    const std::optional<int> awaited = announce(now, schedule::step(now.plan.shape, now.rank, next_));
    if (!awaited) continue;
    if (std::pair(next_.round, next_.phase) <= std::pair(now.at.round, now.at.phase)) return awaited;
    break;
  }
  offer_target(now);
  return {};
}

std::optional<int> Lookahead::announce(const Position& now, const schedule::Step& step) {
  const Task& task = now.plan.task;
  for (; announced_ < step.from.count; ++announced_) {
    const int peer = schedule::wrap(step.from.first + announced_, now.plan.shape.ranks);
    if (peer == now.rank) continue;
    link::Link* link = now.links.find(peer, now.lane);
    if (link == nullptr || !link->expect(task.id_from(peer), step.count * task.element_bytes)) return peer;
  }
  return {};
}

// A final result comes only after whatever was sent from its place has been read, so it can land there before
// its step runs.
void Lookahead::offer_target(const Position& now) {
  const schedule::Step& step = now.plan.step;
  if (step.from.count != 1 || step.source || step.target.buffer != schedule::Buffer::output ||
      step.result != schedule::Content::final) {
    return;
  }
  const Task& task = now.plan.task;
  link::Link* link = now.links.find(step.from.first, now.lane);
  const std::span room(task.output + step.target.offset * task.element_bytes,
                       step.count * task.element_bytes);
  if (link->offer_room(room)) landing_ = link;
}

}  // namespace weft::host
