// Both ends of a link use one mapping here, so that ThreadSanitizer sees the protocol.
#include "link/shm_link.h"

#include <gmock/gmock.h>
#include <sched.h>

#include <algorithm>
#include <random>
#include <thread>

#include "base/error.h"

namespace weft::link {
namespace {

constexpr size_t kMessageBytes = 2048;
constexpr uint64_t kRegion = 7;

struct Pair {
  Pair() : ends{end(0), end(1)} {}

  ShmLink end(int side) {
    const auto find_region = [this](uint64_t number) { return number == kRegion ? region : nullptr; };
    return {memory, kMessageBytes, side, {"the peer", outbox, doorbell, find_region}};
  }

  std::shared_ptr<const Mapping> memory = std::make_shared<Mapping>(ShmLink::bytes_needed(kMessageBytes));
  std::shared_ptr<const Mapping> region = std::make_shared<Mapping>(kMessageBytes);
  std::shared_ptr<const Mapping> outbox = std::make_shared<Mapping>(kMessageBytes);
  std::shared_ptr<const Doorbell> doorbell = std::make_shared<Doorbell>();
  std::array<ShmLink, 2> ends;
};

size_t size_of(uint32_t number) {
  return std::array<size_t, 5>{0, 8, 480, 481, kMessageBytes}[number * 7 / 3 % 5];
}

bool try_send(Link& link, uint32_t number, size_t bytes) {
  std::byte* room = link.claim(bytes);
  if (room == nullptr) return false;
  std::fill_n(room, bytes, static_cast<std::byte>(number));
  return link.post({{.sequence = number}}, bytes);
}

bool try_receive(Link& link, uint32_t number, size_t bytes) {
  const Incoming message = link.peek(bytes);
  if (message.header == nullptr) return false;
  EXPECT_EQ(message.header->call.sequence, number);
  EXPECT_EQ(std::count(message.data, message.data + bytes, static_cast<std::byte>(number)), bytes);
  link.consume();
  return true;
}

TEST(ShmLink, KeepsOrderAndItsDepthWhereverTheFloatingTokensAre) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    Pair pair;
    std::array<uint32_t, 2> sent{};
    std::array<uint32_t, 2> received{};  // Of that side's messages.
    for (int burst = 0; burst < 200; ++burst) {
      const unsigned side = random() % 2;
      const bool sends = random() % 2 == 0;
      for (unsigned left = random() % 12; left > 0; --left) {
        if (!sends) {
          const bool waiting = received[side] < sent[side];
          ASSERT_EQ(try_receive(pair.ends[1 - side], received[side], size_of(received[side])), waiting);
          received[side] += waiting ? 1 : 0;
        } else if (try_send(pair.ends[side], sent[side], size_of(sent[side]))) {
          ++sent[side];
        } else {
          ASSERT_GE(sent[side] - received[side], schedule::kLinkDepth) << "seed " << seed;
        }
      }
    }
  }
}

TEST(ShmLink, CarriesBothWaysBetweenThreads) {
  constexpr uint32_t kMessages = 20'000;
  Pair pair;
  const auto drive = [](Link& link) {
    for (uint32_t sent = 0, received = 0; sent < kMessages || received < kMessages;) {
      const uint32_t before = sent + received;
      if (sent < kMessages && try_send(link, sent, size_of(sent))) ++sent;
      if (received < kMessages && try_receive(link, received, size_of(received))) ++received;
      if (sent + received == before) sched_yield();
    }
  };
  std::thread other(drive, std::ref(pair.ends[1]));
  drive(pair.ends[0]);
  other.join();
}

TEST(ShmLink, RepliesInTheSlotItHasRead) {
  Pair pair;
  auto& [first, second] = pair.ends;
  ASSERT_TRUE(try_send(first, 1, kMessageBytes));
  const std::byte* slot = second.peek(kMessageBytes).data;
  EXPECT_EQ(second.claim_peeked(), slot);
  second.consume();
  second.post({}, kMessageBytes);
  EXPECT_EQ(first.peek(kMessageBytes).data, slot);
  first.consume();
  EXPECT_EQ(first.claim(kMessageBytes), slot);
}

void lend(Link& link, Loan loan) {
  ASSERT_TRUE(link.claim_loan());
  link.lend({}, loan, {});
}

TEST(ShmLink, ALoanIsReadInPlaceAndSettlesWhenConsumed) {
  Pair pair;
  auto& [lender, reader] = pair.ends;
  lend(lender, {kRegion, 64});
  EXPECT_EQ(reader.peek(100).data, pair.region->data() + 64);
  EXPECT_FALSE(lender.settle());
  reader.consume();
  EXPECT_TRUE(lender.settle());
}

TEST(ShmLink, LoansFromTheOutboxNeedNoSettlingButAreBoundedInNumber) {
  Pair pair;
  auto& [lender, reader] = pair.ends;
  for (int i = 0; i < schedule::kLinkDepth; ++i) lend(lender, {Loan::kOutbox, 64});
  EXPECT_TRUE(lender.settle());
  EXPECT_FALSE(lender.claim_loan());
  EXPECT_EQ(reader.peek(100).data, pair.outbox->data() + 64);
  EXPECT_FALSE(lender.claim_loan());
  reader.consume();
  EXPECT_TRUE(lender.claim_loan());
}

TEST(ShmLink, ALoanIsNeverReadPastItsRegion) {
  Pair pair;
  lend(pair.ends[0], {kRegion, 64});
  EXPECT_EQ(pair.ends[1].peek(kMessageBytes).data, nullptr);
}

TEST(ShmLink, WhatWasReadFromAnAbandonedLoanIsNotUsed) {
  Pair pair;
  auto& [lender, reader] = pair.ends;
  lend(lender, {kRegion, 0});
  ASSERT_NE(reader.peek(100).data, nullptr);
  lender.abandon();
  EXPECT_THAT([&] { pair.ends[1].consume(); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("the peer gave up")));
}

TEST(ShmLink, RingsOncePerRequestAndOnlyWhenAsked) {
  Pair pair;
  auto& [sender, sleeper] = pair.ends;
  try_send(sender, 0, 8);
  EXPECT_EQ(pair.doorbell->rings(), 0);
  EXPECT_EQ(sleeper.ask_to_be_woken(), Waiter::Wake::just_asked);
  EXPECT_EQ(sleeper.ask_to_be_woken(), Waiter::Wake::rung);
  try_send(sender, 1, 8);
  try_send(sender, 2, 8);
  EXPECT_EQ(pair.doorbell->rings(), 1);
}

}  // namespace
}  // namespace weft::link
