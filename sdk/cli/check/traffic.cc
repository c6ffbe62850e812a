#include "check/traffic.h"

#include <algorithm>
#include <cstring>

namespace weft::cli::conformance {
namespace {

constexpr size_t kSpareBytes = 67;
constexpr int kBlank = 0xa5;
constexpr int kFirstTag = 3;  // Not 0, which a plugin that drops tags would get right.

// Messages are cuts from one run of noise, each beginning at a place of its own.
const std::byte* content_of(uint64_t number) {
  constexpr size_t kPlaces = 65521;
  static const Mapping noise = [] {
    Mapping bytes(kPlaces + kLongestMessage);
    uint64_t word = 1;
    for (size_t i = 0; i + sizeof word <= bytes.size(); i += sizeof word) {
      word = (word ^ (word >> 29)) * 0xbf58'476d'1ce4'e5b9 + 1;
      std::memcpy(bytes.data() + i, &word, sizeof word);
    }
    return bytes;
  }();
  return noise.data() + number % kPlaces;
}

int tag_of(const Traffic& traffic, size_t message) {
  return kFirstTag + static_cast<int>(message % traffic.group);
}

bool is_blank(std::span<const std::byte> bytes) {
  return std::all_of(bytes.begin(), bytes.end(), [](std::byte b) { return b == std::byte{kBlank}; });
}

}  // namespace

size_t Traffic::slot_bytes() const {
  const size_t longest = sizes.empty() ? 0 : *std::max_element(sizes.begin(), sizes.end());
  return (std::max(longest, room) / 64 + 4) * 64;
}

std::span<std::byte> Traffic::slot(const End& end, size_t message) const {
  const size_t bytes = slot_bytes();
  return end.bytes().subspan(message % (depth * group) * bytes, bytes);
}

size_t Outflow::message_at(size_t turn) const {
  const size_t place = turn % traffic_.group;
  return turn - place + (traffic_.group - 1 - place);
}

bool Outflow::post() {
  const size_t turn = finished_ + open_.size();
  if (turn == traffic_.sizes.size() || open_.size() == traffic_.depth * traffic_.group) return false;
  const size_t message = message_at(turn);
  const auto bytes = traffic_.slot(end_, message).subspan(kSpareBytes, traffic_.sizes[message]);
  if (traffic_.checked && std::exchange(written_, turn + 1) == turn) {
    std::memcpy(bytes.data(), content_of(first_ + message), bytes.size());
  }
  net_.trial().doing("calling isend");
  auto* const request = net_.net().send(end_.connection, bytes, end_.registration, tag_of(traffic_, message));
  if (request == nullptr) return false;
  open_.push_back(request);
  most_open_ = std::max(most_open_, open_.size());
  return true;
}

bool Outflow::advance() {
  for (;; open_.pop_front(), ++finished_) {
    while (post()) {
    }
    if (open_.empty()) break;
    net_.trial().doing("calling test on a send");
    if (!net_.net().test(open_.front())) break;
    // The buffer is the host's again, so a plugin that still reads it will send nonsense.
    const size_t message = message_at(finished_);
    if (traffic_.checked) {
      std::memset(&traffic_.slot(end_, message)[kSpareBytes], kBlank, traffic_.sizes[message]);
    }
  }
  return finished_ == traffic_.sizes.size();
}

std::span<std::byte> Inflow::room(size_t message) const {
  const size_t bytes = traffic_.room != 0 ? traffic_.room : traffic_.sizes[message];
  return traffic_.slot(end_, message).subspan(kSpareBytes, bytes);
}

bool Inflow::post() {
  const size_t first = finished_ + open_.size() * traffic_.group;
  if (first == traffic_.sizes.size() || open_.size() == traffic_.depth) return false;
  std::vector<plugin::Net::Buffer> buffers;
  for (size_t message = first; message < first + traffic_.group; ++message) {
    const auto bytes = room(message);
    if (traffic_.checked && message == wiped_) {
      std::memset(bytes.data() - kSpareBytes, kBlank, bytes.size() + 2 * kSpareBytes);
      ++wiped_;
    }
    buffers.push_back({bytes, end_.registration, tag_of(traffic_, message)});
  }
  net_.trial().doing("calling irecv");
  auto* const request = net_.net().receive_group(end_.connection, buffers);
  if (request == nullptr) return false;
  open_.push_back(request);
  most_open_ = std::max(most_open_, open_.size());
  return true;
}

bool Inflow::test_oldest() {
  constexpr int kUnwritten = -1;
  std::vector<int> sizes(traffic_.group, kUnwritten);
  net_.trial().doing("calling test on a receive");
  if (!net_.net().test(open_.front(), sizes.data())) return false;
  for (size_t i = 0; i < traffic_.group && traffic_.checked; ++i) {
    const size_t message = finished_ + i;
    check_surroundings(message);
    check_content(message);
    if (!traffic_.wants_sizes) continue;
    require(sizes[i] != kUnwritten, "test left the size of a finished receive unwritten");
    require(static_cast<size_t>(sizes[i]) == traffic_.sizes[message],
            "test gave {} as the size of a message of {} bytes", sizes[i], traffic_.sizes[message]);
  }
  return true;
}

bool Inflow::advance() {
  for (;; open_.pop_front(), finished_ += traffic_.group) {
    while (post()) {
    }
    if (open_.empty() || !test_oldest()) break;
  }
  return finished_ == traffic_.sizes.size();
}

void Inflow::check_surroundings(size_t message) const {
  const auto bytes = room(message);
  require(is_blank({bytes.data() - kSpareBytes, kSpareBytes}) &&
              is_blank({bytes.data() + bytes.size(), kSpareBytes}),
          "a receive of {} bytes wrote outside its buffer", bytes.size());
}

void Inflow::check_content(size_t message) const {
  const auto got = room(message).first(std::min(room(message).size(), traffic_.sizes[message]));
  const std::byte* const sent = content_of(first_ + message);
  if (std::memcmp(got.data(), sent, got.size()) == 0) return;

  constexpr size_t kTelling = 8;  // So many bytes of noise do not match by chance.
  for (size_t other = 0; other < traffic_.sizes.size() && got.size() >= kTelling; ++other) {
    require(other == message || std::memcmp(got.data(), content_of(first_ + other), kTelling) != 0,
            "message {} arrived in the place of message {}", other, message);
  }
  const size_t wrong = std::mismatch(got.begin(), got.end(), sent).first - got.begin();
  require(!is_blank(got.subspan(wrong)), "only {} bytes of a message of {} had arrived when test said done",
          wrong, got.size());
  fail(ncclInvalidUsage, "byte {} of a message of {} arrived as {:#04x}, and was sent as {:#04x}", wrong,
       got.size(), static_cast<int>(got[wrong]), static_cast<int>(sent[wrong]));
}

Depths exchange(NetTrial& net, Duplex& duplex, const Traffic& traffic) {
  Outflow out(net, duplex.out, traffic);
  Inflow in(net, duplex.in, traffic);
  while (out.finished() + in.finished() < 2 * traffic.sizes.size()) {
    poll_until([&, before = out.finished() + in.finished()] {
      out.advance();
      in.advance();
      return out.finished() + in.finished() > before;
    });
  }
  return {out.most_open(), in.most_open()};
}

}  // namespace weft::cli::conformance
