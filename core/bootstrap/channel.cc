#include "bootstrap/channel.h"

#include <sys/socket.h>

#include <array>
#include <system_error>

#include "bootstrap/socket.h"

namespace weft::bootstrap {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostDescriptors = 3;
constexpr uint32_t kLongestMessage = 256 << 20;  // Above the roster of the largest communicator.
constexpr auto kTimeForAPass = 2s;
constexpr auto kNetworkCheckInterval = 250ms;
constexpr size_t kMostStrangers = 32;
constexpr int kMostRedials = 32;
constexpr const char* kOtherSecret = "it has another secret, from its unique id or WEFT_JOB_SECRET";

// This and the pass are the same in every wire version.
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

Secret pass_for(const Secret& secret, const Secret& nonce) { return derive(secret, as_bytes(nonce)); }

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

std::vector<Fd> descriptors_in(const msghdr& header) {
  const cmsghdr* rights = CMSG_FIRSTHDR(&header);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return {};
  const int* first = reinterpret_cast<const int*>(CMSG_DATA(rights));
  const size_t count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
  std::array<Fd, sizeof(Ancillary) / sizeof(int)> owned;  // Before the vector, which may not get its memory.
  std::transform(first, first + count, owned.begin(), [](int descriptor) { return Fd(descriptor); });
  return {std::move_iterator(owned.begin()), std::move_iterator(owned.begin() + count)};
}

}  // namespace

Channel::Channel(Fd socket, Role role, const Secret& secret, Owner& owner)
    : owner_(owner),
      role_(role),
      secret_(secret),
      socket_(std::move(socket), WatchedSocket::Interest::read_write, [this] { on_ready(); }) {
  greet();
}

Channel::Channel(Dialer dialer, const Secret& secret, Owner& owner)
    : Channel(dialer.dial(), Role::dialer, secret, owner) {
  dialer_ = std::move(dialer);
}

void Channel::accept_callers(int listener, const Addresses& own, std::list<Channel>& channels,
                             const Secret& secret, Owner& owner) {
  std::deque<Channel*> strangers;
  for (Channel& channel : channels) {
    if (channel.is_stranger()) strangers.push_back(&channel);
  }
  const auto drop_oldest = [&] {
    strangers.front()->close();
    strangers.pop_front();
  };
  for (size_t i = 0; i < kMostStrangers; ++i) {  // A flood must leave time for the other sockets.
    Fd socket;
    try {
      socket = accept_from(listener);
    } catch (const Error&) {
      if (strangers.empty()) throw;
      drop_oldest();
      continue;
    }
    if (!socket) return;
    if (!detail::came_to_one_of(socket.get(), own)) continue;
    Channel& channel = channels.emplace_back(std::move(socket), Role::acceptor, secret, owner);
    channel.on_ready();  // A rank's pass is likely to be there already.
    if (channel.is_stranger()) strangers.push_back(&channel);
    if (strangers.size() > kMostStrangers) drop_oldest();
  }
}

void Channel::greet() {
  int family = 0;
  socklen_t size = sizeof family;
  carries_descriptors_ =
      getsockopt(socket_.fd(), SOL_SOCKET, SO_DOMAIN, &family, &size) == 0 && family == AF_UNIX;
  outbox_.push_back({as_bytes(Greeting{.nonce = nonce_})});
  if (role_ == Role::dialer) outbox_.back().bytes += as_bytes(pass_for(secret_, nonce_));
}

void Channel::tend(std::list<Channel>& channels, Clock::time_point now) noexcept {
  for (Channel& channel : channels) channel.tick(now);
  channels.remove_if([&](const Channel& channel) {
    return !channel.is_open() || (channel.is_stranger() && now - channel.opened_ > kTimeForAPass);
  });
}

bool Channel::is_newcomer(Clock::time_point now) const {
  return is_open() && !is_stranger() && now - opened_ < kTimeForAPass;
}

void Channel::tick(Clock::time_point now) noexcept {
  if (!is_open() || carries_descriptors_) return;
  try {
    if (dialer_ && !was_answered() && !is_connected(socket_.fd())) {
      if (dialer_->itinerary().is_overdue(now)) go_on_or_lose(dialer_->itinerary().pass_over());
    } else if (now >= next_network_check_) {
      next_network_check_ = now + kNetworkCheckInterval;
      if (const auto reason = why_cut_off(socket_.fd(), now - opened_)) lose(*reason);
    }
  } catch (const std::exception&) {
    owner_.on_exception(current_error());
  }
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
                           : stage_ == Stage::pass   ? parse_pass()
                           : stage_ == Stage::proof  ? parse_proof()
                                                     : parse_message())) {
      }
    }
    // A write would use up the error of a socket that fails to connect.
    if (!std::exchange(has_new_socket_, false)) flush();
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
  if (received < 0) {
    const int reason = errno;
    if (reason == EAGAIN) return false;
    if (reason == ENOTCONN) return redial_or_lose("there is no route to it");  // See dial_tcp.
    return redial_or_lose(std::generic_category().message(reason),
                          reason == ECONNREFUSED || reason == ECONNRESET);
  }
  if (received == 0) return redial_or_lose("the connection was closed", true);
  std::vector<Fd> descriptors = descriptors_in(header);
  if ((!descriptors.empty() || (header.msg_flags & MSG_CTRUNC) != 0) && stage_ >= Stage::proof) {
    // One message may still lack its end when the next one's arrive.
    if (descriptors_.size() > 1) return lose("it sent descriptors that belong to no message");
    descriptors_.push_back(std::move(descriptors));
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
  flush();  // Whoever it is may want to know what answers here.
  if (greeting->magic != Greeting().magic) return reject("something other than Weft answers there");
  peers_version_ = greeting->version;
  if (role_ == Role::dialer && peers_version_ != kWireVersion) return reject_version();
  stage_ = role_ == Role::acceptor ? Stage::pass : Stage::proof;
  if (role_ == Role::dialer) outbox_.push_back({as_bytes(proof_by(role_))});
  return true;
}

// A stranger gets no proof, from which it could guess at a weak secret in its own time.
bool Channel::parse_pass() {
  const auto pass = front_as<Secret>(inbox_);
  if (!pass) return false;
  inbox_.erase(0, sizeof(Secret));
  const bool is_valid = same_secret(*pass, pass_for(secret_, peers_nonce_));
  outbox_.push_back({as_bytes(is_valid ? proof_by(role_) : Secret())});
  flush();
  if (!is_valid) return reject(kOtherSecret);
  if (peers_version_ != kWireVersion) return reject_version();
  stage_ = Stage::proof;
  return true;
}

bool Channel::parse_proof() {
  const auto proof = front_as<Secret>(inbox_);
  if (!proof) return false;
  inbox_.erase(0, sizeof(Secret));
  if (!same_secret(*proof, proof_by(role_ == Role::dialer ? Role::acceptor : Role::dialer))) {
    return reject(kOtherSecret);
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
  if (frame->descriptors > 0 && !descriptors_.empty()) {
    descriptors = std::move(descriptors_.front());
    descriptors_.pop_front();
  }
  Message message = Message::received(
      frame->kind, std::string_view(inbox_).substr(sizeof(Frame), frame->bytes), std::move(descriptors));
  inbox_.erase(0, sizeof(Frame) + frame->bytes);
  owner_.on_message(*this, message);
  return true;
}

bool Channel::redial_or_lose(const std::string& reason, bool was_refused) {
  if (dialer_ && !was_answered() && !carries_descriptors_)
    return go_on_or_lose(dialer_->itinerary().rule_out(reason, was_refused));
  // It greeted, so it was alive, and it had yet to see anything but the handshake.
  return dialer_ && stage_ == Stage::proof && ++redials_ <= kMostRedials ? redial() : lose(reason);
}

bool Channel::go_on_or_lose(bool has_another_address) {
  return has_another_address ? redial() : lose(dialer_->itinerary().story());
}

bool Channel::redial() {
  socket_.replace(dialer_->dial(), WatchedSocket::Interest::read_write);
  has_new_socket_ = true;
  stage_ = Stage::greeting;
  inbox_.clear();
  outbox_.clear();
  greet();
  return false;
}

bool Channel::lose(const std::string& reason) {
  close();
  owner_.on_lost(*this, reason);
  return false;
}

bool Channel::reject_version() {
  stage_ = Stage::other_version;
  return lose(fmt::format("it speaks wire version {}, and this library {}", peers_version_, kWireVersion));
}

bool Channel::reject(const std::string& reason) {
  stage_ = Stage::foreign;
  return lose(reason);
}

}  // namespace weft::bootstrap
