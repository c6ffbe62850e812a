#include "meeting.h"

namespace weft::verbs {

std::string Conversation::peer() const {
  const std::string address = socket_.address().text();
  return address.substr(0, address.rfind(':'));
}

size_t Conversation::moved(ssize_t result) const {
  const int reason = errno;
  if (result == 0)
    throw Error(ncclRemoteError, "the peer on " + peer() + " gave up connecting; its own error says why");
  if (result < 0 && !tcp::means_try_again(reason))
    throw tcp::socket_error("set up a connection with " + peer(), reason);
  return std::max<ssize_t>(result, 0);
}

bool Conversation::say(std::span<const std::byte> bytes, size_t place) {
  const size_t end = place + bytes.size();
  if (said_ < end) said_ += moved(send(socket_.fd(), &bytes[said_ - place], end - said_, MSG_NOSIGNAL));
  return said_ >= end;
}

bool Conversation::hear(std::span<std::byte> bytes, size_t place) {
  const size_t end = place + bytes.size();
  if (heard_ < end) heard_ += moved(recv(socket_.fd(), &bytes[heard_ - place], end - heard_, 0));
  return heard_ >= end;
}

bool Conversation::hear_introduction() {
  if (!hear(std::as_writable_bytes(std::span(&remote_, 1)), 0)) return false;
  if (remote_.count < 1 || remote_.count > kMostQueuePairs || remote_.address.mtu < IBV_MTU_256 ||
      remote_.address.mtu > IBV_MTU_4096 || remote_.service.level > 15) {
    throw Error(ncclRemoteError, "the peer on " + peer() + " sent a damaged introduction");
  }
  return true;
}

Caller::Caller(const Device& device, const Handle& handle, int traffic_class)
    : sender_(std::make_unique<Sender>(Adapter::open(device.name), device)),
      local_(sender_->pairs().introduction()),
      connector_(handle.meeting, device.meeting_addresses) {
  local_.service = choose_service(device.settings, local_.address.is_roce(), traffic_class);
}

std::unique_ptr<Sender> Caller::poll() {
  if (!conversation_) {
    std::optional<tcp::Socket> socket = connector_.poll();
    if (!socket) return nullptr;
    conversation_.emplace(std::move(*socket));
  }
  if (!conversation_->introduce(local_) || !conversation_->hear_introduction()) return nullptr;
  if (!std::exchange(connected_, true))
    sender_->pairs().connect(conversation_->remote(), local_.service, conversation_->peer());
  return conversation_->say_ready() ? std::move(sender_) : nullptr;
}

Listener::Listener(const Device& device, Handle& handle)
    : device_(device), adapter_(Adapter::open(device.name)), listener_(device.meeting_addresses) {
  handle.meeting = listener_.handle();
}

std::unique_ptr<sdk::NetConnection> Listener::accept() {
  try {
    if (!advance()) return nullptr;
  } catch (...) {
    conversation_.reset();  // Which tells the sender.
    receiver_.reset();
    throw;
  }
  conversation_.reset();
  return std::move(receiver_);
}

bool Listener::advance() {
  if (!conversation_) {
    std::optional<tcp::Socket> socket = listener_.poll();
    if (!socket) return false;
    conversation_.emplace(std::move(*socket));
  }
  if (!conversation_->hear_introduction()) return false;
  if (!receiver_) {
    const Introduction& remote = conversation_->remote();
    receiver_ = std::make_unique<Receiver>(adapter_, device_, remote.count);
    receiver_->pairs().connect(remote, remote.service, conversation_->peer());
  }
  return conversation_->introduce(receiver_->pairs().introduction()) && conversation_->hear_ready();
}

}  // namespace weft::verbs
