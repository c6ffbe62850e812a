#include "link/net_link.h"

#include <cstring>

namespace weft::link {
namespace {

constexpr int kDevice = 0;

// A connection also breaks when the peer has failed for another rank's fault. The control channel knows
// whose, and gets this long to say so.
constexpr std::chrono::milliseconds kTimeForAVerdict{300};

}  // namespace

NetLink::NetLink(std::shared_ptr<plugin::Net> net, size_t message_bytes, int rank, int peer,
                 std::string peer_name)
    : net_(std::move(net)),
      buffer_bytes_(kPayloadOffset + message_bytes),
      rank_(rank),
      peer_(peer),
      peer_name_(std::move(peer_name)),
      out_{Mapping(sends_.size() * buffer_bytes_)},
      in_{Mapping(buffer_bytes_)} {
  if (const size_t most = net_->devices()[kDevice].max_message_bytes; most < sizeof(Header) + message_bytes) {
    fail(ncclInvalidUsage,
         "net plugin {} takes messages of at most {} bytes; set NCCL_BUFFSIZE below {} times that",
         net_->name(), most, sends_.size());
  }
}

NetLink::~NetLink() {
  for (const Direction* direction : {&out_, &in_}) {
    if (direction->registration) net_->deregister_memory(direction->connection, *direction->registration);
  }
  if (out_.connection != nullptr) net_->close_sender(out_.connection);
  if (in_.connection != nullptr) net_->close_receiver(in_.connection);
  if (listener_ != nullptr) net_->close_listener(listener_);
}

plugin::NetHandle NetLink::listen() {
  plugin::NetHandle handle{};
  listener_ = net_->listen(kDevice, handle);
  return handle;
}

bool NetLink::connect(plugin::NetHandle& peers) {
  return out_.connection != nullptr || open(out_, net_->connect(kDevice, peers));
}

bool NetLink::accept() {
  if (in_.connection != nullptr) return true;
  if (!open(in_, net_->accept(listener_))) return false;
  net_->close_listener(std::exchange(listener_, nullptr));
  return true;
}

bool NetLink::open(Direction& direction, plugin::Net::Connection* connection) {
  direction.connection = connection;
  if (connection == nullptr) return false;
  direction.registration =
      net_->register_memory(connection, {direction.memory.data(), direction.memory.size()});
  return true;
}

template <typename Transfer>
bool NetLink::guarded(Transfer transfer) {
  if (broken_) [[unlikely]] {
    if (Clock::now() - broken_at_ > kTimeForAVerdict) throw Error(*broken_);
    return false;
  }
  try {
    return transfer();
  } catch (const Error& error) {
    broken_.emplace(error.code(), fmt::format("the link to {} broke: {}", peer_name_, error.what()));
    broken_at_ = Clock::now();
    return false;
  }
}

Incoming NetLink::peek(size_t /*bytes*/) {
  // The receive has room for any message, so that one from another call arrives and can be reported.
  const std::span room(in_.memory.data() + kHeaderOffset, buffer_bytes_ - kHeaderOffset);
  arrived_ = arrived_ || guarded([&] {
               if (receive_ == nullptr)
                 receive_ = net_->receive(in_.connection, room, *in_.registration, peer_);
               return receive_ != nullptr && net_->test(receive_);
             });
  if (!arrived_) return {};
  receive_ = nullptr;
  return {reinterpret_cast<const Header*>(room.data()), in_.memory.data() + kPayloadOffset};
}

std::byte* NetLink::send_buffer(uint64_t number) const {
  return out_.memory.data() + number % sends_.size() * buffer_bytes_;
}

std::byte* NetLink::claim(size_t /*bytes*/) {
  if (posted_ - finished_ == sends_.size()) settle();
  return posted_ - finished_ < sends_.size() ? send_buffer(posted_) + kPayloadOffset : nullptr;
}

bool NetLink::post(const Header& header, size_t bytes) {
  std::memcpy(send_buffer(posted_) + kHeaderOffset, &header, sizeof header);
  sends_[posted_++ % sends_.size()] = {sizeof header + bytes};
  return settle();
}

bool NetLink::settle() {
  return finished_ == posted_ || guarded([&] {
           for (; started_ < posted_; ++started_) {
             Send& send = sends_[started_ % sends_.size()];
             const std::span message(send_buffer(started_) + kHeaderOffset, send.bytes);
             send.request = net_->send(out_.connection, message, *out_.registration, rank_);
             if (send.request == nullptr) break;
           }
           while (finished_ < started_ && net_->test(sends_[finished_ % sends_.size()].request)) ++finished_;
           if (finished_ < posted_) return false;
           posted_ = started_ = finished_ = 0;  // The first buffer is the one most likely to be in the cache.
           return true;
         });
}

}  // namespace weft::link
