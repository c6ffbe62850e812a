#include "life_cycle/sabotage.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <exception>
#include <new>
#include <string_view>

#include "life_cycle/seams.h"

namespace weft::test {
namespace {

// Relaxed, or ThreadSanitizer would take every allocation for a synchronization and see no races.
constexpr auto kRelaxed = std::memory_order_relaxed;

constinit std::atomic<int> target = -1;
constinit std::atomic<int64_t> calls_made = 0, struck_number = 0;
constinit std::atomic<const char*> struck_call = nullptr;
constinit std::atomic<int64_t> live_blocks = 0, live_mappings = 0, live_libraries = 0;
constinit std::atomic<int64_t> started_threads = 0, reaped_threads = 0, skipped_seconds = 0,
                               send_milliseconds = 0;
constinit const char* hidden_library = nullptr;
constinit thread_local bool is_caller = false;
constinit thread_local int truces = 0;
std::array<std::atomic<void*>, 32> strike_stack;

struct FailedStack {
  std::atomic<size_t> hash;
  std::atomic<int64_t> number;
};
auto& failed_stacks = shared_with_children<std::array<FailedStack, 1 << 15>>();

int target_of(Victim victim, Threads threads) {
  return static_cast<int>(victim) * 4 + static_cast<int>(threads);
}

Threads this_thread() {
  if (is_caller) return Threads::caller;
  std::array<char, 16> letters{};
  prctl(PR_GET_NAME, letters.data());
  const std::string_view name = letters.data();
  return name == "weft-init" ? Threads::init : name == "weft-control" ? Threads::control : Threads::others;
}

void* try_to_allocate(size_t bytes, size_t alignment = alignof(std::max_align_t)) {
  void* block = nullptr;
  if (strikes(Victim::allocation, "operator new") || posix_memalign(&block, alignment, bytes) != 0)
    return nullptr;
  live_blocks.fetch_add(1, kRelaxed);
  return block;
}

void* or_throw(void* block) { return block != nullptr ? block : throw std::bad_alloc(); }

void give_back(void* block) {
  if (block != nullptr) live_blocks.fetch_sub(1, kRelaxed);
  std::free(block);
}

// All the functions below take up to six words and return one.
using Word = intptr_t;
using Function = Word(Word, Word, Word, Word, Word, Word);

Function* next_function(std::atomic<void*>& known, const char* name) {
  if (known.load(kRelaxed) == nullptr) known.store(dlsym(RTLD_NEXT, name), kRelaxed);
  return reinterpret_cast<Function*>(known.load(kRelaxed));
}

// The program is none, though hwloc's plugins open and close it.
constinit std::atomic<Word> program = 0;
bool is_library(Word handle) { return handle != 0 && handle != program.load(kRelaxed); }

bool is_hidden(std::string_view path) { return hidden_library != nullptr && path.ends_with(hidden_library); }

bool is_refused(const char* name) {
  if (!strikes(Victim::system_call, name)) return false;
  errno = ENOMEM;
  return true;
}

}  // namespace

void arm(Victim victim, Threads threads, int64_t first) {
  std::set_terminate([] {
    show_strike();
    std::abort();
  });
  is_caller = true;
  struck_call = nullptr;
  calls_made = 0;
  struck_number = first;
  target = target_of(victim, threads);
}

Strike disarm() {
  target = -1;
  return {struck_call, struck_number};
}

void forget_stacks() {
  for (FailedStack& known : failed_stacks) known.hash = 0;
}

void show_strike() {
  for (void* frame : strike_stack) backtrace_symbols_fd(&frame, frame != nullptr ? 1 : 0, STDERR_FILENO);
}

void hide_library(const char* name) { hidden_library = name; }

void skip_time(std::chrono::seconds time) { skipped_seconds += time.count(); }
void slow_down_sends(std::chrono::milliseconds time) { send_milliseconds = time.count(); }
int64_t threads_started() { return started_threads; }

Truce::Truce() { ++truces; }
Truce::~Truce() { --truces; }

bool strikes(Victim victim, const char* call) {
  const int wanted = target.load(kRelaxed);
  if (wanted < 0 || truces > 0 || wanted / 4 != static_cast<int>(victim) ||
      wanted != target_of(victim, this_thread()))
    return false;
  const int64_t number = calls_made.fetch_add(1, kRelaxed);
  if (number < struck_number.load(kRelaxed)) return false;
  std::array<void*, strike_stack.size()> stack{};
  backtrace(stack.data(), stack.size());
  const size_t hash = std::hash<std::string_view>()({reinterpret_cast<const char*>(&stack), sizeof stack});
  FailedStack& known = failed_stacks[hash % failed_stacks.size()];
  if (victim != Victim::plugin_call && known.hash.load(kRelaxed) == hash &&
      known.number.load(kRelaxed) != number)
    return false;
  if (target.exchange(-1, kRelaxed) < 0) return false;
  known.hash.store(hash, kRelaxed);
  known.number.store(number, kRelaxed);
  struck_number.store(number, kRelaxed);
  for (size_t i = 0; i < stack.size(); ++i) strike_stack[i].store(stack[i], kRelaxed);
  struck_call.store(call, kRelaxed);
  return true;
}

Debts Debts::now() {
  return {live_blocks, live_mappings, live_libraries, open_plugin_objects(),
          started_threads - reaped_threads};
}

bool Debts::within(const Debts& limit) const {
  return heap_blocks <= limit.heap_blocks && mappings <= limit.mappings && libraries <= limit.libraries &&
         plugin_objects <= limit.plugin_objects && threads <= limit.threads;
}

std::ostream& operator<<(std::ostream& out, const Debts& debts) {
  return out << debts.heap_blocks << " heap blocks, " << debts.mappings << " mappings, " << debts.libraries
             << " libraries, " << debts.plugin_objects << " plugin objects and " << debts.threads
             << " stacks";
}

// NOLINTBEGIN(bugprone-macro-parentheses)
// Defines `name` as `body`, which can pass the call on.
#define INTERPOSE(name, body)                                                                           \
  [[gnu::visibility("default")]] Word interposed_##name(Word, Word, Word, Word, Word, Word) asm(#name); \
  Word interposed_##name(Word a, Word b, Word c, Word d, Word e, Word f) {                              \
    static constinit std::atomic<void*> known = nullptr;                                                \
    const auto pass_on = [&] { return next_function(known, #name)(a, b, c, d, e, f); };                 \
    body;                                                                                               \
  }
#define FAILS_WITH(name, failure) INTERPOSE(name, return is_refused(#name) ? (failure) : pass_on())

FAILS_WITH(accept4, -1)
FAILS_WITH(bind, -1)
FAILS_WITH(connect, -1)
FAILS_WITH(epoll_create1, -1)
FAILS_WITH(epoll_wait, -1)
FAILS_WITH(eventfd, -1)
FAILS_WITH(fcntl, -1)
FAILS_WITH(fopen, 0)
FAILS_WITH(fopen64, 0)
FAILS_WITH(fstat, -1)
FAILS_WITH(ftruncate, -1)
FAILS_WITH(getentropy, -1)
FAILS_WITH(gethostname, -1)
FAILS_WITH(getifaddrs, -1)
FAILS_WITH(getrlimit, -1)
FAILS_WITH(getsockname, -1)
FAILS_WITH(getsockopt, -1)
FAILS_WITH(listen, -1)
FAILS_WITH(madvise, -1)
FAILS_WITH(memfd_create, -1)
FAILS_WITH(recv, -1)
FAILS_WITH(recvmsg, -1)
FAILS_WITH(sched_getaffinity, -1)
FAILS_WITH(sched_getcpu, -1)
FAILS_WITH(send, -1)
FAILS_WITH(setsockopt, -1)
FAILS_WITH(socket, -1)
FAILS_WITH(stat, -1)

// The kernel needs nothing to change or remove a watch.
INTERPOSE(epoll_ctl, return static_cast<int>(b) == EPOLL_CTL_ADD && is_refused("epoll_ctl") ? -1 : pass_on())

INTERPOSE(sendmsg, {
  if (const int64_t delay = send_milliseconds.load(kRelaxed); delay > 0 && this_thread() == Threads::others)
    usleep(delay * 1000);
  return is_refused("sendmsg") ? -1 : pass_on();
})
INTERPOSE(clock_gettime, {
  const Word result = pass_on();
  if (static_cast<int>(a) == CLOCK_MONOTONIC)
    reinterpret_cast<timespec*>(b)->tv_sec += skipped_seconds.load(kRelaxed);
  return result;
})
INTERPOSE(pthread_create, {
  if (is_refused("pthread_create")) return ENOMEM;
  started_threads.fetch_add(1, kRelaxed);
  return pass_on();
})
INTERPOSE(pthread_join, {
  reaped_threads.fetch_add(1, kRelaxed);
  return pass_on();
})
INTERPOSE(pthread_detach, {
  reaped_threads.fetch_add(1, kRelaxed);
  return pass_on();
})
INTERPOSE(mmap, {
  const Word address = is_refused("mmap") ? -1 : pass_on();
  live_mappings.fetch_add(address != -1 ? 1 : 0, kRelaxed);
  return address;
})
INTERPOSE(munmap, {
  live_mappings.fetch_sub(1, kRelaxed);
  return pass_on();
})
INTERPOSE(dlopen, {
  if (a != 0 && (is_hidden(reinterpret_cast<const char*>(a)) || is_refused("dlopen")))
    a = reinterpret_cast<Word>("/nonexistent/out of memory");
  const Word library = pass_on();
  if (a == 0) program.store(library, kRelaxed);
  live_libraries.fetch_add(is_library(library) ? 1 : 0, kRelaxed);
  return library;
})
INTERPOSE(dlclose, {
  live_libraries.fetch_sub(is_library(a) ? 1 : 0, kRelaxed);
  note_library_closed(a);
  return pass_on();
})
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace weft::test

// Every form, since a sanitizer's own would not pair with these.
// clang-format off
namespace test = weft::test;
void* operator new(size_t n) { return test::or_throw(test::try_to_allocate(n)); }
void* operator new[](size_t n) { return test::or_throw(test::try_to_allocate(n)); }
void* operator new(size_t n, std::align_val_t a) { return test::or_throw(test::try_to_allocate(n, static_cast<size_t>(a))); }
void* operator new[](size_t n, std::align_val_t a) { return test::or_throw(test::try_to_allocate(n, static_cast<size_t>(a))); }
void* operator new(size_t n, const std::nothrow_t&) noexcept { return test::try_to_allocate(n); }
void* operator new[](size_t n, const std::nothrow_t&) noexcept { return test::try_to_allocate(n); }
void operator delete(void* p) noexcept { test::give_back(p); }
void operator delete[](void* p) noexcept { test::give_back(p); }
void operator delete(void* p, size_t) noexcept { test::give_back(p); }
void operator delete[](void* p, size_t) noexcept { test::give_back(p); }
void operator delete(void* p, std::align_val_t) noexcept { test::give_back(p); }
void operator delete[](void* p, std::align_val_t) noexcept { test::give_back(p); }
void operator delete(void* p, size_t, std::align_val_t) noexcept { test::give_back(p); }
void operator delete[](void* p, size_t, std::align_val_t) noexcept { test::give_back(p); }
// clang-format on
