#include "host/copy.h"

#include <algorithm>
#include <cstring>

#include "host/kernels/targets.h"
#include "host/kernels/two_streams.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/copy.cc"
#include <hwy/foreach_target.h>  // Before highway.h.

#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace weft::host::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Bytes = hn::CappedTag<uint8_t, kCacheLine>;

template <bool kStreamed>
HWY_INLINE void copy_line(std::byte* to, const std::byte* from) {
  for (size_t i = 0; i < kCacheLine; i += hn::Lanes(Bytes())) {
    const auto vector = hn::LoadU(Bytes(), reinterpret_cast<const uint8_t*>(from + i));
    if constexpr (kStreamed) {
      hn::Stream(vector, Bytes(), reinterpret_cast<uint8_t*>(to + i));
    } else {
      hn::StoreU(vector, Bytes(), reinterpret_cast<uint8_t*>(to + i));
    }
  }
}

// Calls `line(offset)` for each whole cache line of `out`, and `edge(offset, bytes)` for what lies around
// them.
template <bool kStreamed, typename Line, typename Edge>
HWY_INLINE void by_lines(const std::byte* out, size_t bytes, Line line, Edge edge) {
  size_t offset = std::min(bytes, -reinterpret_cast<uintptr_t>(out) % kCacheLine);
  if (offset > 0) edge(0, offset);
  offset = in_two_streams<kCacheLine>(offset, bytes, [&](size_t at) HWY_ATTR {
    if constexpr (!kStreamed) prefetch_ahead_of_stores(out + at, bytes - at, kCacheLine);
    line(at);
  });
  if (offset < bytes) edge(offset, bytes - offset);
}

template <bool kStreamed>
HWY_INLINE void copy_lines(std::byte* to, const std::byte* from, size_t bytes) {
  by_lines<kStreamed>(
      to, bytes, [&](size_t at) HWY_ATTR { copy_line<kStreamed>(to + at, from + at); },
      [&](size_t at, size_t edge) { std::memcpy(to + at, from + at, edge); });
}

void copy_any(std::byte* to, const std::byte* from, size_t bytes, Store store) {
  store == Store::streamed ? copy_lines<true>(to, from, bytes) : copy_lines<false>(to, from, bytes);
}

template <bool kStreamed>
HWY_INLINE void exchange_lines(std::byte* out, std::byte* slot, const std::byte* in, size_t bytes) {
  by_lines<kStreamed>(
      out, bytes,
      [&](size_t at) HWY_ATTR {
        copy_line<kStreamed>(out + at, slot + at);
        copy_line<false>(slot + at, in + at);
      },
      [&](size_t at, size_t edge) {
        std::memcpy(out + at, slot + at, edge);
        std::memcpy(slot + at, in + at, edge);
      });
}

void exchange_any(std::byte* out, std::byte* slot, const std::byte* in, size_t bytes, Store out_store) {
  out_store == Store::streamed ? exchange_lines<true>(out, slot, in, bytes)
                               : exchange_lines<false>(out, slot, in, bytes);
}

}  // namespace weft::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::host {

HWY_EXPORT(copy_any);
HWY_EXPORT(exchange_any);

void copy_in_vectors(std::byte* to, const std::byte* from, size_t bytes, Store store) {
  HWY_DYNAMIC_DISPATCH(copy_any)(to, from, bytes, store);
}

void exchange(std::byte* out, std::byte* slot, const std::byte* in, size_t bytes, Store out_store) {
  HWY_DYNAMIC_DISPATCH(exchange_any)(out, slot, in, bytes, out_store);
}

void finish_streaming() { hwy::FlushStream(); }

}  // namespace weft::host
#endif
