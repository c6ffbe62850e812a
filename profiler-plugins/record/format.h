// The recording format, which docs/replay.md describes. Files of version 1 must stay readable.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace weft::recording {

static_assert(std::endian::native == std::endian::little, "these structs are the file's bytes");

inline constexpr const char* kExtension = ".weftrec";
inline constexpr std::array<char, 8> kMagic{'W', 'E', 'F', 'T', 'R', 'E', 'C', '\n'};
inline constexpr uint32_t kVersion = 1;

struct Header {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kVersion;
  int32_t error = 0;   // The errno that stopped the recording.
  uint64_t bytes = 0;  // Of the header and all whole entries. The file may be longer.
  int64_t epoch = 0;   // Added to a time, it gives nanoseconds since 1970.
  uint32_t pid = 0;
  uint32_t lag_ms = 0;  // Calls that were made so much later may be missing.
  std::array<char, 88> host{};
};

enum class Kind : uint8_t { seat = 1, schedule = 2, call = 3, end = 4 };

// Every entry begins with its length and its kind. Each kind is numbered from 0, in the order of the file.
struct Entry {
  uint32_t bytes;
  Kind kind;
};

// A rank of a communicator. Its members follow as int32, and then its name.
struct SeatEntry {
  uint32_t bytes = 0;
  Kind kind = Kind::seat;
  std::array<uint8_t, 3> unused{};
  uint64_t instance = 0;
  uint64_t parent = 0;
  int32_t ranks = 0;
  int32_t rank = 0;
  int32_t machines = 0;
  uint32_t members = 0;  // As many as `ranks`, or none.
};

// Its text follows, such as "Ring/Simple".
struct ScheduleEntry {
  uint32_t bytes = 0;
  Kind kind = Kind::schedule;
  std::array<uint8_t, 3> unused{};
};

enum Flag : uint16_t { kInPlace = 1, kAsync = 2, kCaptured = 4 };
inline constexpr uint16_t kNoSchedule = 0xffff;

// An AlltoAllv's send counts and receive counts follow as uint64, and a Shrink's excluded ranks as int32.
struct CallEntry {
  uint32_t bytes = 0;
  Kind kind = Kind::call;
  uint8_t func = 0;
  int8_t type = -1;
  int8_t op = -1;
  uint32_t seat = 0;
  int32_t peer = -1;  // A Split's color.
  uint16_t flags = 0;
  uint16_t schedule = kNoSchedule;
  uint32_t group = 0;
  uint64_t count = 0;  // A Split's key.
  uint64_t issued = 0;
};

struct EndEntry {
  uint32_t bytes = 0;
  Kind kind = Kind::end;
  uint8_t result = 0;
  std::array<uint8_t, 2> unused{};
  uint64_t call = 0;
  uint64_t started = 0;  // Both are 0 if the library does not tell.
  uint64_t ended = 0;
};

static_assert(sizeof(Header) == 128 && sizeof(Entry) == 8 && sizeof(SeatEntry) == 40 &&
              sizeof(ScheduleEntry) == 8 && sizeof(CallEntry) == 40 && sizeof(EndEntry) == 32);

}  // namespace weft::recording
