#include "bootstrap/channel.h"

#include <sys/socket.h>

#include <array>
#include <system_error>

namespace weft::bootstrap {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostDescriptors = 3;
constexpr uint32_t kLongestMessage = 256 << 20;  // Above the roster of the largest communicator.
constexpr auto kTimeToProve = 60s;

struct Greeting {
  std::array<char, 4> magic{'w', 'e', 'f', 't'};
  uint32_t version = kWireVersion;
  Secret nonce{};
};

struct Frame {
  uint32_t bytes;
  Kind kind;
  uint8_t descriptors;
  uint16_t unused = 0;
};

struct alignas(cmsghdr) Ancillary {
  std::array<char, CMSG_SPACE(kMostDescriptors * sizeof(int))> bytes{};
};

template <typename T>
std::string as_bytes(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <typename T>
std::optional<T> front_as(const std::string& bytes) {
  if (bytes.size() < sizeof(T)) return std::nullopt;
  T value{};
  std::memcpy(static_cast<void*>(&value), bytes.data(), sizeof value);
  return value;
}

ssize_t send_with(int socket, std::string_view bytes, const std::vector<Fd>& descriptors) {
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1};
  Ancillary ancillary;
  if (!descriptors.empty()) {
    header.msg_control = &ancillary;
    header.msg_controllen = CMSG_SPACE(descriptors.size() * sizeof(int));
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_len = CMSG_LEN(descriptors.size() * sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    int* slot = reinterpret_cast<int*>(CMSG_DATA(rights));
    for (const Fd& descriptor : descriptors) *slot++ = descriptor.get();
  }
  return sendmsg(socket, &header, MSG_NOSIGNAL);
}

}  // namespace

Channel::Channel(Fd socket, Role role, const Secret& secret, Owner& owner)
    : owner_(owner),
      role_(role),
      secret_(secret),
      socket_(std::move(socket), WatchedSocket::Interest::read_write, [this] { on_ready(); }) {
  int family = 0;
  socklen_t size = sizeof family;
  carries_descriptors_ =
      getsockopt(socket_.fd(), SOL_SOCKET, SO_DOMAIN, &family, &size) == 0 && family == AF_UNIX;
  outbox_.push_back({as_bytes(Greeting{.nonce = nonce_})});
}

bool Channel::is_useless(Clock::time_point now) const {
  return !is_open() || (role_ == Role::acceptor && !is_proven() && now - opened_ > kTimeToProve);
}

void Channel::send(Message message) {
  if (!is_open()) return;
  if (!carries_descriptors_) message.descriptors().clear();
  const Frame frame{static_cast<uint32_t>(message.body().size()), message.kind(),
                    static_cast<uint8_t>(message.descriptors().size())};
  Outgoing outgoing{as_bytes(frame) + message.body(), std::move(message.descriptors())};
  if (!is_proven()) return held_until_proven_.push_back(std::move(outgoing));
  outbox_.push_back(std::move(outgoing));
  flush();
}

void Channel::flush() {
  while (!outbox_.empty() && is_open()) {
    Outgoing& next = outbox_.front();
    const ssize_t sent =
        send_with(socket_.fd(), std::string_view(next.bytes).substr(next.sent), next.descriptors);
    if (sent >= 0) {
      next.descriptors.clear();
      next.sent += sent;
      if (next.sent == next.bytes.size()) outbox_.pop_front();
    } else if (errno == EAGAIN) {
      break;
    } else if (!next.descriptors.empty()) {
      // The peer takes another route without them, and must not mistake a later message's for these.
      next.descriptors.clear();
      next.bytes[offsetof(Frame, descriptors)] = 0;
    } else {
      outbox_.clear();
      shutdown(socket_.fd(), SHUT_RDWR);
    }
  }
  socket_.watch(outbox_.empty() ? WatchedSocket::Interest::read : WatchedSocket::Interest::read_write);
}

void Channel::on_ready() noexcept {
  try {
    while (is_open() && read_some()) {
      while (is_open() && (stage_ == Stage::greeting ? parse_greeting()
                           : stage_ == Stage::proof  ? parse_proof()
                                                     : parse_message())) {
      }
    }
    flush();
  } catch (const std::exception&) {
    owner_.on_exception(current_error());
  }
}

bool Channel::read_some() {
  std::array<char, 16384> buffer;
  iovec data{buffer.data(), buffer.size()};
  Ancillary ancillary;
  msghdr header{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = &ancillary, .msg_controllen = sizeof ancillary};
  const ssize_t received = recvmsg(socket_.fd(), &header, MSG_CMSG_CLOEXEC);
  if (received < 0) return errno != EAGAIN && lose(std::generic_category().message(errno));
  if (received == 0) return lose("the connection was closed");
  if (cmsghdr* rights = CMSG_FIRSTHDR(&header); rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    const int* first = reinterpret_cast<const int*>(CMSG_DATA(rights));
    for (size_t i = 0; i < (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int); ++i)
      descriptors_.emplace_back(first[i]);
  }
  inbox_.append(buffer.data(), received);
  return true;
}

Secret Channel::proof_by(Role role) const {
  const bool ours = role == role_;
  return derive(secret_, static_cast<char>(role) + as_bytes(ours ? nonce_ : peers_nonce_) +
                             as_bytes(ours ? peers_nonce_ : nonce_));
}

bool Channel::parse_greeting() {
  const auto greeting = front_as<Greeting>(inbox_);
  if (!greeting) return false;
  // TCP lets a socket that dials an unused port of its own machine reach itself.
  if (greeting->nonce == nonce_) return lose("nobody listens there");
  inbox_.erase(0, sizeof(Greeting));
  peers_nonce_ = greeting->nonce;
  outbox_.push_back({as_bytes(proof_by(role_))});
  flush();
  if (greeting->magic != Greeting().magic) return reject("something other than Weft answers there");
  if (greeting->version != kWireVersion) {
    return reject(
        fmt::format("it speaks wire version {}, and this library {}", greeting->version, kWireVersion));
  }
  stage_ = Stage::proof;
  return true;
}

bool Channel::parse_proof() {
  const auto proof = front_as<Secret>(inbox_);
  if (!proof) return false;
  inbox_.erase(0, sizeof(Secret));
  if (!same_secret(*proof, proof_by(role_ == Role::dialer ? Role::acceptor : Role::dialer))) {
    return reject("it has another secret, from its unique id or WEFT_JOB_SECRET");
  }
  stage_ = Stage::proven;
  for (Outgoing& held : held_until_proven_) outbox_.push_back(std::move(held));
  held_until_proven_.clear();
  flush();
  owner_.on_proven(*this);
  return true;
}

bool Channel::parse_message() {
  const auto frame = front_as<Frame>(inbox_);
  if (!frame) return false;
  if (frame->bytes > kLongestMessage)
    return lose(fmt::format("it announced a message of {} bytes", frame->bytes));
  if (inbox_.size() - sizeof(Frame) < frame->bytes) return false;
  std::vector<Fd> descriptors;
  for (; descriptors.size() < frame->descriptors && !descriptors_.empty(); descriptors_.pop_front()) {
    descriptors.push_back(std::move(descriptors_.front()));
  }
  Message message = Message::received(
      frame->kind, std::string_view(inbox_).substr(sizeof(Frame), frame->bytes), std::move(descriptors));
  inbox_.erase(0, sizeof(Frame) + frame->bytes);
  owner_.on_message(*this, message);
  return true;
}

bool Channel::lose(const std::string& reason) {
  close();
  owner_.on_lost(*this, reason);
  return false;
}

bool Channel::reject(const std::string& reason) {
  stage_ = Stage::foreign;
  return lose(reason);
}

}  // namespace weft::bootstrap
