// This file is compiled without sanitizers, and tells them of each switch instead. To TSan the fibers are
// threads that only barriers order, so it finds a missing one.
#include "gpu/emulator/block.h"

#include <sanitizer/common_interface_defs.h>
#include <sanitizer/tsan_interface.h>

#include <boost/context/fiber.hpp>
#include <chrono>
#include <thread>

#include "gpu/emulator/refusal.h"
#include "gpu/kernel/intrinsics.h"

// Each is null unless its sanitizer is in the program.
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber
#pragma weak __tsan_get_current_fiber
#pragma weak __tsan_create_fiber
#pragma weak __tsan_destroy_fiber
#pragma weak __tsan_switch_to_fiber
#pragma weak __tsan_acquire
#pragma weak __tsan_release

namespace weft::test::emulator {
namespace {

namespace context = boost::context;
using namespace std::chrono_literals;
using gpu::kernel::kThreads;
using Clock = std::chrono::steady_clock;

bool has_asan() { return __sanitizer_start_switch_fiber != nullptr; }
bool has_tsan() { return __tsan_switch_to_fiber != nullptr; }

// A stack, as the sanitizers know it.
struct Place {
  const void* bottom = nullptr;
  size_t bytes = 0;
  void* asan = nullptr;
  void* tsan = nullptr;
};

class Fiber {
 public:
  Fiber() = default;
  Fiber(const Fiber&) = delete;
  ~Fiber() {
    if (has_tsan()) __tsan_destroy_fiber(own_.tsan);
  }

  void prepare(const std::function<void()>& body) {
    context::fixedsize_stack allocator(120 << 10);
    const context::stack_context stack = allocator.allocate();
    own_ = {static_cast<char*>(stack.sp) - stack.size, stack.size};
    if (has_tsan()) {
      host_.tsan = __tsan_get_current_fiber();
      own_.tsan = __tsan_create_fiber(0);
    }
    other_ = context::fiber(std::allocator_arg, context::preallocated(stack.sp, stack.size, stack), allocator,
                            [this, &body](context::fiber&& host) {
                              other_ = std::move(host);
                              arrive(own_, host_);
                              body();
                              if (has_asan())
                                __sanitizer_start_switch_fiber(nullptr, host_.bottom, host_.bytes);
                              if (has_tsan()) __tsan_switch_to_fiber(host_.tsan, 0);
                              return std::move(other_);
                            });
  }

  bool has_ended() const { return !other_; }
  void resume() { jump(host_, own_); }
  void suspend() { jump(own_, host_); }

 private:
  void jump(Place& from, Place& to) {
    if (has_asan()) __sanitizer_start_switch_fiber(&from.asan, to.bottom, to.bytes);
    if (has_tsan()) __tsan_switch_to_fiber(to.tsan, __tsan_switch_to_fiber_no_sync);
    other_ = std::move(other_).resume();
    arrive(from, to);
  }

  static void arrive(const Place& here, Place& left) {
    if (has_asan()) __sanitizer_finish_switch_fiber(here.asan, &left.bottom, &left.bytes);
  }

  context::fiber other_;  // Whichever side is not running.
  Place own_, host_;
};

class Block {
 public:
  Block(uint32_t index, const FindRange& find_range) : index_(index), find_range_(find_range) {}

  // Every other round runs backwards, so that no thread can count on going first.
  void run(const std::function<void()>& body) {
    for (Fiber& fiber : fibers_) fiber.prepare(body);
    for (uint32_t round = index_, ended = 0; ended < kThreads; ++round) {
      ended = 0;
      for (uint32_t i = 0; i < kThreads; ++i) {
        thread_ = round % 2 == 0 ? i : kThreads - 1 - i;
        if (!fibers_[thread_].has_ended()) fibers_[thread_].resume();
        ended += fibers_[thread_].has_ended() ? 1 : 0;
      }
      if (ended > 0 && arrived_ > 0)
        crash("some threads of a block have ended while others are at a barrier");
      if (std::exchange(has_paused_, false)) rest();
    }
  }

  uint32_t index() const { return index_; }
  uint32_t thread() const { return thread_; }

  bool vote(bool yes) {
    const uint32_t phase = phase_;
    if (arrived_ == 0) votes_[phase] = false;
    votes_[phase] |= yes;
    if (has_tsan()) __tsan_release(&votes_[phase]);
    if (++arrived_ == kThreads) {
      arrived_ = 0;
      phase_ ^= 1;
    }
    while (phase_ == phase) fibers_[thread_].suspend();
    if (has_tsan()) __tsan_acquire(&votes_[phase]);
    return votes_[phase] != 0;
  }

  void pause() {
    has_paused_ = true;
    fibers_[thread_].suspend();
  }

  void note_access(const void* pack) {
    constexpr size_t kBytes = sizeof(gpu::kernel::Pack);
    const auto address = reinterpret_cast<uintptr_t>(pack);
    if (address % kBytes != 0) crash("a kernel has used a misaligned address", pack);
    rests_ = 0;
    for (const Range& range : recent_) {
      if (address >= range.begin && address + kBytes <= range.end) return;
    }
    recent_[misses_++ % std::size(recent_)] = find_range_(pack, kBytes);
  }

 private:
  // A block that has moved no data for a while leaves its core to others.
  void rest() {
    constexpr uint32_t kYields = 16;
    constexpr uint32_t kPollsBetweenNaps = 4;
    if (rests_++ == 0) idle_since_ = Clock::now();
    if (rests_ <= kYields) return std::this_thread::yield();
    if (rests_ % kPollsBetweenNaps != 0) return;
    std::this_thread::sleep_for(std::min<Clock::duration>((Clock::now() - idle_since_) / 8, 2ms));
  }

  uint32_t index_;
  const FindRange& find_range_;
  Fiber fibers_[kThreads];
  uint32_t thread_ = 0;

  uint32_t arrived_ = 0;
  uint32_t phase_ = 0;
  uint64_t votes_[2] = {};

  bool has_paused_ = false;
  uint64_t rests_ = 0;
  Clock::time_point idle_since_;

  Range recent_[16];
  size_t misses_ = 0;
};

thread_local Block* running = nullptr;

}  // namespace

void run_threads(uint32_t block, const FindRange& find_range, const std::function<void()>& body) {
  Block threads(block, find_range);
  running = &threads;
  threads.run(body);
  running = nullptr;
}

void note_access(const void* pack) { running->note_access(pack); }

}  // namespace weft::test::emulator

namespace weft::gpu::kernel {

uint32_t thread_index() { return test::emulator::running->thread(); }
uint32_t block_index() { return test::emulator::running->index(); }
bool any_in_block(bool vote) { return test::emulator::running->vote(vote); }
void pause() { test::emulator::running->pause(); }

}  // namespace weft::gpu::kernel
