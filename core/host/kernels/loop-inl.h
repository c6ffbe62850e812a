// The one loop behind every kernel. Highway includes this file once for each target.
#if defined(WEFT_LOOP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_LOOP_INL_H
#undef WEFT_LOOP_INL_H
#else
#define WEFT_LOOP_INL_H
#endif

#include <algorithm>
#include <bit>
#include <type_traits>

#include "host/kernels/fold.h"
#include "host/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::host::HWY_NAMESPACE {

template <typename T>
HWY_INLINE Vec<T> multiply(Vec<T> a, Vec<T> b) {
  if constexpr (sizeof(T) == 1 && kLanes < T >> 1) {  // x86 cannot multiply bytes.
    const auto even = hn::Mul(as<uint16_t>(a), as<uint16_t>(b));
    const auto odd =
        hn::Mul(hn::ShiftRight<8>(as<uint16_t>(a)), hn::And(as<uint16_t>(b), splat<uint16_t>(0xff00)));
    return as<T>(hn::OrAnd(odd, even, splat<uint16_t>(0xff)));
  } else {
    return hn::Mul(a, b);
  }
}

template <typename T>
HWY_INLINE Vec<T> divide(Vec<T> dividend, uint32_t divisor) {
  if constexpr (std::is_floating_point_v<T>) {
    return hn::Div(dividend, splat(static_cast<T>(divisor)));
  } else {
    // A float with bits to spare truncates to the right quotient, and the compiler can vectorize its
    // division.
    using Long = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
    using Exact = std::conditional_t<sizeof(T) == 1, float, std::conditional_t<sizeof(T) == 4, double, Long>>;
    T lanes[kLanes<T>];
    hn::StoreU(dividend, Tag<T>(), lanes);
    for (T& lane : lanes) lane = static_cast<T>(static_cast<Exact>(lane) / static_cast<Exact>(divisor));
    return hn::LoadU(Tag<T>(), lanes);
  }
}

// Folds through a codec: widen each source, combine from the left, narrow once.
template <typename Codec, Combine combine, bool divides = false>
struct Accumulate {
  using Bits = typename Codec::Bits;
  using T = typename Codec::Accumulator;
  using State = Widened<T, Bits>;
  // Four chains hide an addition's latency, and share the cost of walking the list of sources.
  static constexpr size_t kUnroll = kLanes<T> == 1 ? 1 : 4 / State::kParts;

  static size_t source_count(const Fold& fold) { return fold.sources.size(); }

  static HWY_INLINE State start(auto input, const Fold& fold, size_t source = 0) {
    State state;
    if constexpr (requires { Codec::widen_from(input); }) {
      state = Codec::widen_from(input);
    } else {
      state = Codec::widen(load<Bits>(input));
    }
    if constexpr (combine == Combine::scaled_sum) {
      const auto scale = std::bit_cast<T>(static_cast<hwy::MakeUnsigned<T>>(fold.scales[source]));
      for (Vec<T>& part : state.part) part = multiply<T>(part, splat(scale));
    }
    return state;
  }

  static HWY_INLINE void include(State& state, auto input, const Fold& fold, size_t source) {
    const State next = start(input, fold, source);
    for (size_t i = 0; i < State::kParts; ++i) state.part[i] = apply(state.part[i], next.part[i]);
  }

  static HWY_INLINE Vec<Bits> finish(State state, const Fold& fold) {
    if constexpr (divides) {
      for (Vec<T>& part : state.part) part = divide<T>(part, fold.divisor);
    }
    return Codec::narrow(state);
  }

  static HWY_INLINE Vec<T> apply(Vec<T> a, Vec<T> b) {
    if constexpr (combine == Combine::product) {
      return multiply<T>(a, b);
    } else if constexpr (combine == Combine::max) {
      return hn::Max(a, b);
    } else if constexpr (combine == Combine::min) {
      return hn::Min(a, b);
    } else {
      return hn::Add(a, b);
    }
  }
};

template <typename Codec>
struct PairSum : Accumulate<Codec, Combine::sum> {
  static size_t source_count(const Fold& /*fold*/) { return 2; }
};

// The bytes [at, end), a vector or less at a time.
template <typename Method>
HWY_NOINLINE void fold_edge(const Fold& fold, size_t at, size_t end) {
  using Bits = typename Method::Bits;
  for (; at < end; at += kVectorBytes<Bits>) {
    const size_t bytes = std::min(end - at, kVectorBytes<Bits>);
    auto state = Method::start(Edge{fold.sources[0] + at, bytes}, fold);
    for (size_t source = 1; source < Method::source_count(fold); ++source) {
      Method::include(state, Edge{fold.sources[source] + at, bytes}, fold, source);
    }
    store(Method::finish(state, fold), fold.out + at, bytes);
  }
}

template <typename Method>
HWY_NOINLINE void fold_blocks(const Fold& shared, size_t at, size_t end, bool streamed) {
  using Bits = typename Method::Bits;
  constexpr size_t kStride = kVectorBytes<Bits>;
  constexpr size_t kUnroll = Method::kUnroll;
  const Fold fold = shared;  // A copy stays in registers: stores of bytes might change the original.
  for (; at < end; at += kUnroll * kStride) {
    typename Method::State states[kUnroll];
    const std::byte* from = fold.sources[0] + at;
    for (size_t i = 0; i < kUnroll; ++i) states[i] = Method::start(from + i * kStride, fold);
    for (size_t source = 1; source < Method::source_count(fold); ++source) {
      from = fold.sources[source] + at;
      for (size_t i = 0; i < kUnroll; ++i) Method::include(states[i], from + i * kStride, fold, source);
    }
    Vec<Bits> results[kUnroll];
    for (size_t i = 0; i < kUnroll; ++i) results[i] = Method::finish(states[i], fold);
    if (streamed) {
      for (size_t i = 0; i < kUnroll; ++i) stream(results[i], fold.out + at + i * kStride);
    } else {
      for (size_t i = 0; i < kUnroll; ++i) store(results[i], fold.out + at + i * kStride);
    }
  }
}

template <typename Method>
void fold_range(const Fold& fold) {
  constexpr size_t kElement = sizeof(typename Method::Bits);
  constexpr size_t kBlock = Method::kUnroll * kVectorBytes<typename Method::Bits>;
  constexpr size_t kCacheLine = 64;
  size_t at = fold.first * kElement;
  const size_t end = at + fold.count * kElement;
  if (end - at < kBlock) return fold_edge<Method>(fold, at, end);

  const size_t to_next_line = -reinterpret_cast<uintptr_t>(fold.out + at) % kCacheLine;
  const bool streamed =
      fold.store == Store::streamed && to_next_line % kElement == 0 && to_next_line < end - at;
  if (streamed) {
    fold_edge<Method>(fold, at, at + to_next_line);
    at += to_next_line;
  }
  const size_t tail = end - (end - at) % kBlock;
  fold_blocks<Method>(fold, at, tail, streamed);
  if (tail != end) fold_edge<Method>(fold, tail, end);
}

}  // namespace weft::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
