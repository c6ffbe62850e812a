#include "comm/receipts.h"

namespace weft::comm {

using bootstrap::Kind;
using bootstrap::Message;

bool Receipts::ask(const std::set<int>& peers) {
  tick();
  const size_t asked_before = asked_.size();
  for (const int peer : peers) {
    if (served_.contains(peer) || !asked_.insert(peer).second) continue;
    ++missing_;
    const Calls made{ledger_.collectives().completed, ledger_.sends_to(peer).completed,
                     one_sided_.signals_to(peer)};
    mesh_.send(peer, Message(Kind::receipt_wanted, made));
  }
  return asked_.size() > asked_before;
}

// A peer that asks or leaves has made its own last call, which is as good as a receipt.
void Receipts::on_message(int peer, Message& message) {
  if (message.kind() == Kind::receipt_wanted) owed_[peer] = message.take<Calls>();
  if (served_.insert(peer).second && asked_.contains(peer)) {
    --missing_;
    Doorbell::of_this_process().ring();
  }
}

void Receipts::tick() {
  std::erase_if(owed_, [&](const auto& entry) {
    const bool due = ledger_.collectives().completed >= entry.second.collectives &&
                     ledger_.receives_from(entry.first).completed >= entry.second.sends &&
                     one_sided_.signals_from(entry.first) >= entry.second.signals;
    if (due) mesh_.send(entry.first, Message(Kind::receipt));
    return due;
  });
}

}  // namespace weft::comm
