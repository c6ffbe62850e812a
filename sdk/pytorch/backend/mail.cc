#include "mail.h"

#include <algorithm>

#include "flat.h"

namespace weft::pytorch {
namespace {

struct Envelope {
  int64_t tag;
  int64_t elements;
  int64_t scalar_type;
};
constexpr size_t kEnvelopeWords = sizeof(Envelope) / sizeof(int64_t);

void receive_into(const Wire& wire, const at::Tensor& tensor, int peer) {
  const Flat buffer(tensor, Flat::write);
  check(ncclRecv(buffer.data(), buffer.count(), buffer.type(), peer, wire.comm, wire.stream));
  buffer.write_back();
}

void copy_into(const at::Tensor& tensor, const at::Tensor& elements) {
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  tensor.copy_(elements.view(tensor.sizes()));
}

}  // namespace

Call Inbox::send(const at::Tensor& tensor, int tag) {
  const auto body = [inbox = shared_from_this(), tag](const Wire& wire, const Call& call) {
    const at::Tensor& sent = call.inputs[0];
    if (inbox->is_own_) return inbox->deliver({tag, sent.clone(at::MemoryFormat::Contiguous)});
    const Envelope envelope{tag, sent.numel(), static_cast<int64_t>(sent.scalar_type())};
    const Flat buffer(sent, Flat::read);
    check(ncclSend(&envelope, kEnvelopeWords, ncclInt64, inbox->peer_, wire.comm, wire.stream));
    check(ncclSend(buffer.data(), buffer.count(), buffer.type(), inbox->peer_, wire.comm, wire.stream));
  };
  return {&kSend, {tensor}, {}, body, 2};
}

Inbox::Work Inbox::receive(const at::Tensor& tensor, int tag, const MakeWork& make_work) {
  const std::lock_guard lock(mutex_);
  Call call{&kReceive, {}, {tensor}, nullptr, 2};
  if (const auto letter = std::ranges::find(letters_, tag, &Letter::tag); letter != letters_.end()) {
    expect_fit(tensor, letter->tensor.numel(), letter->tensor.scalar_type());
    copy_into(tensor, letter->tensor);
    letters_.erase(letter);
    Work work = make_work(std::move(call));
    work->end();
    return work;
  }
  const uint64_t ticket = ++tickets_;
  if (!is_own_) {
    call.body = [inbox = shared_from_this(), ticket](const Wire& wire, const Call&) {
      while (inbox->is_waiting(ticket)) inbox->read_one(wire, ticket);
    };
  }
  return wishes_.emplace_back(Wish{tag, make_work(std::move(call)), ticket}).work;
}

// The next message may be for another receive than the one whose turn it is, or for none yet.
void Inbox::read_one(const Wire& wire, uint64_t turn) {
  Envelope envelope{};
  check(ncclRecv(&envelope, kEnvelopeWords, ncclInt64, peer_, wire.comm, wire.stream));
  const auto tag = static_cast<int>(envelope.tag);
  const auto type = static_cast<at::ScalarType>(envelope.scalar_type);
  if (const std::optional<Wish> wish = take_wish(tag)) {
    expect_fit(wish->work->outputs()[0], envelope.elements, type);
    receive_into(wire, wish->work->outputs()[0], peer_);
    if (wish->ticket != turn) wish->work->end();
    return;
  }
  at::Tensor early = at::empty({envelope.elements}, type);
  receive_into(wire, early, peer_);
  deliver({tag, std::move(early)});
}

std::optional<Inbox::Wish> Inbox::take_wish(int tag, Letter* otherwise_kept) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(wishes_, tag, &Wish::tag);
  if (found == wishes_.end()) {
    if (otherwise_kept != nullptr) letters_.push_back(std::move(*otherwise_kept));
    return std::nullopt;
  }
  Wish wish = std::move(*found);
  wishes_.erase(found);
  return wish;
}

void Inbox::deliver(Letter letter) {
  const std::optional<Wish> wish = take_wish(letter.tag, &letter);
  if (!wish) return;
  expect_fit(wish->work->outputs()[0], letter.tensor.numel(), letter.tensor.scalar_type());
  copy_into(wish->work->outputs()[0], letter.tensor);
  wish->work->end();
}

bool Inbox::is_waiting(uint64_t ticket) {
  const std::lock_guard lock(mutex_);
  return std::ranges::find(wishes_, ticket, &Wish::ticket) != wishes_.end();
}

void Inbox::expect_fit(const at::Tensor& tensor, int64_t elements, at::ScalarType type) const {
  TORCH_CHECK_VALUE(tensor.numel() == elements && tensor.scalar_type() == type, "tensor has a size of ",
                    tensor.numel(), " elements of dtype ", tensor.scalar_type(), ", but rank ", peer_,
                    " sent ", elements, " of ", type);
}

}  // namespace weft::pytorch
