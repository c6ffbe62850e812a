// One interleaving stands for all. A rank's steps are a fixed sequence, and each link is a queue with one
// writer and one reader, so a step that is ready stays ready whatever other ranks do: they can only add to
// its messages and to its room. Steps that are ready together therefore commute, and every order of running
// them ends in the same state, with the same data in every message. If this order finishes, all do, and
// deeper links only make steps ready sooner. Reading a sender's memory in place is the one thing that order
// could affect, and loans.h settles it for all orders.
#include "schedule/checker.h"

#include <deque>

#include "schedule/arithmetic.h"
#include "schedule/buffers.h"
#include "schedule/network.h"

namespace weft::schedule::proof {
namespace {

constexpr int kNobody = -1;

struct Rank {
  int id;
  Buffers buffers;
  Extent extent;
  Clock clock;
  Index at;
  uint32_t steps_run = 0;
  int links_ready = 0;  // Of the current step: its senders, then its receivers.
  int waits_for = kNobody;
  bool waits_for_room = false;

  bool finished() const { return at.round >= extent.rounds || extent.phases <= 0; }
};

std::string where(int rank, Index at) {
  return fmt::format("rank {}, round {}, phase {}", rank, at.round, at.phase);
}

class Simulation {
 public:
  Simulation(const Call& call, const Schedule& schedule, bool with_clocks)
      : call_(call),
        schedule_(schedule),
        size_(call[0].ranks),
        contract_(call),
        arithmetic_(call[0], contract_),
        network_(size_) {
    for (int id = 0; id < size_; ++id) {
      ranks_.push_back({id, Buffers(contract_, call[id], id), schedule.extent(call[id], id),
                        Clock(with_clocks ? size_ : 0)});
      runnable_.push_back(id);
    }
  }

  void run() {
    for (; !runnable_.empty(); runnable_.pop_front()) {
      Rank& rank = ranks_[runnable_.front()];
      try {
        advance(rank);
      } catch (const Fault& fault) {
        reject("{}: {}", where(rank.id, rank.at), fault.what());
      }
    }
    require_all_finished();
    if (const Message* left = network_.any_unread()) {
      reject("{}: its message is left over", where(left->sender, left->sent_at));
    }
    require_outputs();
  }

 private:
  int nth(Peers peers, int i) const { return wrap(peers.first + i, size_); }
  bool includes(Peers peers, int rank) const { return wrap(rank - peers.first, size_) < peers.count; }
  int others(Peers peers, int rank) const { return peers.count - (includes(peers, rank) ? 1 : 0); }

  void advance(Rank& rank) {
    for (; !rank.finished(); rank.at = after(rank.at, rank.extent)) {
      const Step step = schedule_.step(call_[rank.id], rank.id, rank.at);
      if (step.from.count == 0 && !step.source) {
        if (step.target || step.to.count != 0) reject("has a target or receivers, but no operand");
        continue;
      }
      require_well_formed(rank, step);
      if (!ready(rank, step)) return;
      ++rank.steps_run;
      collect_operands(rank, step);
      arithmetic_.compute(step, operands_, result_);
      if (step.target && step.count > 0) store(rank, step);
      if (others(step.to, rank.id) > 0) send(rank, step);
    }
  }

  void require_well_formed(const Rank& rank, const Step& step) const {
    for (const Peers peers : {step.from, step.to}) {
      if (peers.first < 0 || peers.first >= size_ || peers.count < 0 || peers.count > size_) {
        reject("{} peers from rank {} are out of range", peers.count, peers.first);
      }
    }
    if (includes(step.from, rank.id) && !step.source) reject("is among its own senders, but has no source");
    if (step.count > call_[rank.id].slice && others(step.from, rank.id) + others(step.to, rank.id) > 0) {
      reject("a message of {} elements is longer than a slice of {}", step.count, call_[rank.id].slice);
    }
  }

  // Goes on from the link that the rank last waited for, so that a step looks at each link about once.
  bool ready(Rank& rank, const Step& step) {
    for (int& i = rank.links_ready; i < step.from.count + step.to.count; ++i) {
      const bool sending = i >= step.from.count;
      const int peer = sending ? nth(step.to, i - step.from.count) : nth(step.from, i);
      if (peer == rank.id) continue;
      if (sending ? network_.has_room(rank.id, peer) : network_.has_message(peer, rank.id)) continue;
      rank.waits_for = peer;
      rank.waits_for_room = sending;
      return false;
    }
    rank.links_ready = 0;
    return true;
  }

  void wake(int peer, const Rank& by) {
    if (ranks_[peer].waits_for != by.id) return;
    ranks_[peer].waits_for = kNobody;
    runnable_.push_back(peer);
  }

  bool scales_source(const Step& step) const {
    return reduces(call_[0].collective) && step.source.buffer == Buffer::input && step.result != Content::raw;
  }

  // Whether the result is the source, bit for bit.
  bool passes_source_on(const Step& step) const {
    return step.source && operands_.size() == 1 && !scales_source(step);
  }

  void collect_operands(Rank& rank, const Step& step) {
    if (step.source && step.count > 0) rank.buffers.read(step.source, step.count, source_);
    const Operand own{source_.data(), scales_source(step)};
    operands_.clear();
    if (step.source && !includes(step.from, rank.id)) operands_.push_back(own);
    for (int i = 0; i < step.from.count; ++i) {
      const int peer = nth(step.from, i);
      operands_.push_back(peer == rank.id ? own : receive(rank, peer, step.count));
    }
  }

  Operand receive(Rank& rank, int peer, size_t count) {
    const Message& message = network_.pop(peer, rank.id);
    wake(peer, rank);
    if (message.count != count) {
      reject("expects {} elements, but {} sent {}", count, where(peer, message.sent_at), message.count);
    }
    std::transform(rank.clock.begin(), rank.clock.end(), message.clock.begin(), rank.clock.begin(),
                   [](uint32_t ours, uint32_t theirs) { return std::max(ours, theirs); });
    if (message.loan != nullptr) message.loan->reads.push_back({rank.id, rank.steps_run});
    return {message.value.data(), reduces(call_[0].collective) && message.mark == Content::raw};
  }

  void store(Rank& rank, const Step& step) {
    // A plain copy onto itself changes nothing, and the engine leaves it out.
    if (step.source && rank.buffers.coincide(step.source, step.target, step.count) &&
        passes_source_on(step)) {
      return;
    }
    rank.buffers.write(step.target, step.count, result_, rank.clock);
    if (step.target.buffer == Buffer::output && step.result == Content::final) {
      contract_.require_delivered(rank.id, step.target.offset, result_);
    }
  }

  Loan* lend(Rank& rank, const Step& step) {
    if (!step.target && !passes_source_on(step)) reject("is marked stable, but has no local copy");
    return rank.buffers.lend(step.target ? step.target : step.source, step.count, rank.at,
                             others(step.to, rank.id));
  }

  void send(Rank& rank, const Step& step) {
    if (!rank.clock.empty()) rank.clock[rank.id] = rank.steps_run;
    const Network::Handle handle = network_.create();
    Message& message = network_[handle];
    message.sender = rank.id;
    message.sent_at = rank.at;
    message.count = step.count;
    message.mark = step.result;
    message.value = result_;
    message.clock = rank.clock;
    message.loan = step.stable && step.count > 0 ? lend(rank, step) : nullptr;
    for (int i = 0; i < step.to.count; ++i) {
      const int peer = nth(step.to, i);
      if (peer == rank.id) continue;
      network_.push(rank.id, peer, handle);
      wake(peer, rank);
    }
  }

  void require_all_finished() const {
    for (const Rank& rank : ranks_) {
      if (rank.finished()) continue;
      const Rank& peer = ranks_[rank.waits_for];
      reject("{}: deadlock, waiting for {} {}", where(rank.id, rank.at),
             rank.waits_for_room ? "room on the link to" : "a message from",
             peer.finished() ? fmt::format("rank {}, which has finished", peer.id) : where(peer.id, peer.at));
    }
  }

  void require_outputs() const {
    const Value first = ranks_[0].buffers.whole_output();
    for (const Rank& rank : ranks_) {
      const Value output = rank.buffers.whole_output();
      try {
        contract_.require_delivered(rank.id, 0, output);
        if (call_[0].collective == Collective::all_reduce && output != first) {
          reject("its result is folded in another order than that of rank 0, so the bits may differ");
        }
      } catch (const Fault& fault) {
        reject("rank {}, at the end: {}", rank.id, fault.what());
      }
    }
  }

  const Call& call_;
  const Schedule& schedule_;
  int size_;
  Contract contract_;
  Arithmetic arithmetic_;
  Network network_;
  std::vector<Rank> ranks_;
  std::deque<int> runnable_;

  // Of the step that is running.
  Value source_;
  std::vector<Operand> operands_;
  Value result_;
};

}  // namespace

Verdict check(const Call& call, const Schedule& schedule) {
  try {
    try {
      Simulation(call, schedule, /*with_clocks=*/false).run();
    } catch (const ClocksNeeded&) {
      Simulation(call, schedule, /*with_clocks=*/true).run();
    }
    return {};
  } catch (const Fault& fault) {
    return {fault.what()};
  }
}

}  // namespace weft::schedule::proof
