// Turns one class into a profiler plugin of every ABI version. Each communicator gets an object of its own.
//
//   struct Mine {
//     static constexpr int kEvents = ncclProfileColl;      // Their ancestors come too.
//     explicit Mine(const ProfilerJob&);
//     EventId start(const Event&, EventId parent);         // Names the event, or declines it with 0.
//     void record(EventId, EventState, const EventArguments&);  // Optional.
//     void stop(EventId);                                  // Optional.
//   };
//   WEFT_EXPORT_PROFILER(Mine, "mine");
//
// In Weft, a class with either of these two also hears of whole calls. See weft/abi/profiler_calls.h.
//
//     uint64_t issue(const ProfiledCall&);                 // Gives a note for the end.
//     void end(const ProfiledCall&, uint64_t note);
//     int events() const;                                  // In place of kEvents, if it depends on the host.
//
// Events are numbers and not pointers, because a parent is still named after its stop, and nothing says for
// how long. Several threads call one object at once. An exception is logged, and in Weft turns the profiler
// off.
#pragma once

#include <weft/abi/profiler.h>

#include <unistd.h>

#include <array>
#include <atomic>
#include <cstring>
#include <memory>
#include <string>
#include <vector>
#include <weft/detail/profiler_events.hpp>
#include <weft/sdk/common.hpp>

namespace weft::sdk {

// The newest descriptor. What the host's version lacks is zero.
using Event = ncclProfilerEventDescr_v7_t;
using EventState = ncclProfilerEventState_t;
using EventArguments = ncclProfilerEventStateArgs_v7_t;

using ProfiledCall = weftProfilerCall_t;

// Only the low 48 bits come back.
using EventId = uint64_t;

// Before v4 a host tells none of this.
struct ProfilerJob {
  std::string name;
  uint64_t communicator_id = 0;
  int machines = 0;
  int ranks = 0;
  int rank = 0;

  // Only Weft tells the rest, as in weftProfilerComm_t.
  bool reports_calls = false;
  uint64_t instance = communicator_id;
  uint64_t parent = 0;
  std::vector<int> members{};
  int device = -1;
};

namespace detail {

// A context is a seat's number, and a handle is that number above an EventId. So neither is ever followed as
// a pointer, which matters since NCCL also passes on those of other processes.
template <typename Profiler>
struct WEFT_SDK_LOCAL ProfilerFunctions {
  static constexpr int kIdBits = 48;
  static inline std::array<std::atomic<Profiler*>, 1 << 16> seats{};

  static uintptr_t number(void* handle) { return reinterpret_cast<uintptr_t>(handle); }
  static EventId id_of(void* handle) { return number(handle) & ((EventId{1} << kIdBits) - 1); }
  static Profiler* seated(uintptr_t seat) { return seat < seats.size() ? seats[seat].load() : nullptr; }

  static void seat_new(const ProfilerJob& job, void** context, int* mask) {
    auto profiler = std::make_unique<Profiler>(job);
    uintptr_t seat = 1;
    for (Profiler* none = nullptr; !seats[seat].compare_exchange_strong(none, profiler.get());
         none = nullptr) {
      if (++seat == seats.size()) throw Error(ncclInvalidUsage, "too many communicators are profiled");
    }
    __atomic_store_n(mask, events_of(*profiler.release()), __ATOMIC_RELAXED);
    *context = reinterpret_cast<void*>(seat);
  }

  static int events_of([[maybe_unused]] const Profiler& profiler) {
    if constexpr (requires { Profiler::kEvents; }) {
      return Profiler::kEvents;
    } else {
      return profiler.events();
    }
  }

  static ncclResult_t init(void** context, uint64_t id, int* mask, const char* name, int machines, int ranks,
                           int rank, ncclDebugLogger_t logger) noexcept {
    set_logger(logger);
    return guard([&] { seat_new({name != nullptr ? name : "", id, machines, ranks, rank}, context, mask); });
  }

  static ncclResult_t init_in_weft(void** context, int* mask, const weftProfilerComm_t* comm,
                                   ncclDebugLogger_t logger) noexcept {
    set_logger(logger);
    return guard([&] {
      seat_new({comm->name != nullptr ? comm->name : "",
                comm->commId,
                comm->nNodes,
                comm->nRanks,
                comm->rank,
                true,
                comm->instance,
                comm->parent,
                {comm->members, comm->members + comm->nRanks},
                comm->device},
               context, mask);
    });
  }

  static constexpr weftProfilerExtension_t extension() {
    weftProfilerExtension_t table{sizeof table, init_in_weft, nullptr, nullptr};
    if constexpr (requires(Profiler & profiler, const ProfiledCall& call) { profiler.issue(call); }) {
      table.issueCall = [](void* context, const ProfiledCall* call, uint64_t* note) noexcept {
        return guard([&] { *note = seated(number(context))->issue(*call); });
      };
    }
    if constexpr (requires(Profiler & profiler, const ProfiledCall& call) {
                    profiler.end(call, uint64_t{});
                  }) {
      table.endCall = [](void* context, const ProfiledCall* call, uint64_t note) noexcept {
        return guard([&] { seated(number(context))->end(*call, note); });
      };
    }
    return table;
  }

  static ncclResult_t init_v4(void** context, int* mask, const char* name, uint64_t id, int machines,
                              int ranks, int rank, ncclDebugLogger_t logger) noexcept {
    return init(context, id, mask, name, machines, ranks, rank, logger);
  }

  static ncclResult_t init_v1(void** context, int* mask) noexcept {
    return init(context, 0, mask, nullptr, 0, 0, 0, nullptr);
  }

  template <typename Descriptor>
  static ncclResult_t start(void* context, void** handle, Descriptor* given) noexcept {
    *handle = nullptr;
    Event event{};
    if constexpr (weft::detail::kIsPrefixOfNewest<Descriptor>) {
      std::memcpy(&event, given, sizeof *given);
    } else {
      weft::detail::copy_early_event(*given, event);
    }
    const bool is_our_parent = number(given->parentObj) >> kIdBits == number(context);
    const bool is_foreign =
        event.type == ncclProfileProxyOp
            ? event.proxyOp.pid != getpid()
            : (event.type & (ncclProfileProxyStep | ncclProfileNetPlugin)) != 0 && !is_our_parent;
    Profiler* profiler = seated(number(context));
    if (profiler == nullptr || is_foreign) return ncclSuccess;
    return guard([&] {
      if (const EventId id = profiler->start(event, is_our_parent ? id_of(given->parentObj) : 0))
        *handle = reinterpret_cast<void*>(number(context) << kIdBits | id_of(reinterpret_cast<void*>(id)));
    });
  }

  static ncclResult_t stop([[maybe_unused]] void* handle) noexcept {
    return guard([&] {
      if constexpr (requires { &Profiler::stop; }) {
        if (Profiler* profiler = seated(number(handle) >> kIdBits)) profiler->stop(id_of(handle));
      }
    });
  }

  static ncclResult_t record([[maybe_unused]] void* handle, [[maybe_unused]] EventState state,
                             [[maybe_unused]] EventArguments* arguments) noexcept {
    return guard([&] {
      if constexpr (requires { &Profiler::record; }) {
        if (Profiler* profiler = seated(number(handle) >> kIdBits))
          profiler->record(id_of(handle), state, arguments != nullptr ? *arguments : EventArguments{});
      }
    });
  }

  static ncclResult_t record_v1(void* handle, EventState state,
                                ncclProfilerEventStateArgs_v1_t* /*arguments*/) noexcept {
    return record(handle, state, nullptr);
  }

  static ncclResult_t finalize(void* context) noexcept {
    return guard([&] {
      if (number(context) < seats.size()) delete seats[number(context)].exchange(nullptr);
    });
  }
};

}  // namespace detail
}  // namespace weft::sdk

#define WEFT_PROFILER_TABLE(version, name, init, record)                                     \
  extern "C" WEFT_SDK_EXPORT const ncclProfiler_v##version##_t ncclProfiler_v##version {     \
    name, WeftProfiler::init, WeftProfiler::start, WeftProfiler::stop, WeftProfiler::record, \
        WeftProfiler::finalize                                                               \
  }

// Write it once in a library, outside any namespace.
#define WEFT_EXPORT_PROFILER(Class, name)                                          \
  using WeftProfiler = ::weft::sdk::detail::ProfilerFunctions<Class>;              \
  extern "C" WEFT_SDK_EXPORT const weftProfilerExtension_t weftProfilerExtension = \
      WeftProfiler::extension();                                                   \
  WEFT_PROFILER_TABLE(1, name, init_v1, record_v1);                                \
  WEFT_PROFILER_TABLE(2, name, init_v1, record_v1);                                \
  WEFT_PROFILER_TABLE(3, name, init_v1, record_v1);                                \
  WEFT_PROFILER_TABLE(4, name, init_v4, record);                                   \
  WEFT_PROFILER_TABLE(5, name, init, record);                                      \
  WEFT_PROFILER_TABLE(6, name, init, record);                                      \
  WEFT_PROFILER_TABLE(7, name, init, record)
