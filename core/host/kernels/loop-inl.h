// The one loop behind every kernel. Highway includes this file once for each target.
//
// A Method says what to do with one vector of each source: `start` makes a State of the first, `include`
// takes in each of the others, and `finish` gives the vector to store. An input is a pointer or an Edge.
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
#include "host/kernels/two_streams.h"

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

// The commonest fold, with no loop over sources.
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
    const auto result = Method::finish(state, fold);
    store(result, fold.out + at, bytes);
    if (fold.also != nullptr) store(result, fold.also + at, bytes);
  }
}

template <typename Method>
inline constexpr size_t kBlockBytes = Method::kUnroll* kVectorBytes<typename Method::Bits>;

template <typename Method>
HWY_INLINE void fold_block(const Fold& fold, size_t at, bool streamed) {
  constexpr size_t kStride = kVectorBytes<typename Method::Bits>;
  constexpr size_t kUnroll = Method::kUnroll;
  typename Method::State states[kUnroll];
  for (size_t i = 0; i < kUnroll; ++i) states[i] = Method::start(fold.sources[0] + at + i * kStride, fold);
  for (size_t source = 1; source < Method::source_count(fold); ++source) {
    const std::byte* from = fold.sources[source] + at;
    for (size_t i = 0; i < kUnroll; ++i) Method::include(states[i], from + i * kStride, fold, source);
  }
  Vec<typename Method::Bits> results[kUnroll];
  for (size_t i = 0; i < kUnroll; ++i) results[i] = Method::finish(states[i], fold);
  if (fold.also != nullptr) {
    for (size_t i = 0; i < kUnroll; ++i) store(results[i], fold.also + at + i * kStride);
  }
  if (streamed) {
    for (size_t i = 0; i < kUnroll; ++i) stream(results[i], fold.out + at + i * kStride);
  } else {
    for (size_t i = 0; i < kUnroll; ++i) store(results[i], fold.out + at + i * kStride);
  }
}

// Into the second-level cache, while the arithmetic units are busy.
HWY_INLINE void prefetch(const Fold& fold, size_t at, size_t end) {
  constexpr size_t kDistance = 1536;
  if (fold.upcoming != nullptr) __builtin_prefetch(fold.upcoming + at, 0, 1);
  if (at + kDistance >= end) return;
  for (const std::byte* source : fold.sources.first(2)) __builtin_prefetch(source + at + kDistance, 0, 1);
}

template <typename Method>
HWY_NOINLINE void fold_bulk(const Fold& fold, size_t at, size_t end) {
  const size_t head = -reinterpret_cast<uintptr_t>(fold.out + at) % kCacheLine;
  const bool streamed =
      fold.store == Store::streamed && head % sizeof(typename Method::Bits) == 0 && head < end - at;
  if (streamed && head != 0) {
    fold_edge<Method>(fold, at, at + head);
    at += head;
  }
  const Fold copy = fold;  // It stays in registers, whereas any store of bytes might change the original.
  if constexpr (requires { Method::kIsBoundByArithmetic; }) {
    for (; end - at >= kBlockBytes<Method>; at += kBlockBytes<Method>) {
      prefetch(copy, at, end);
      fold_block<Method>(copy, at, streamed);
    }
  } else {
    at = in_two_streams<kBlockBytes<Method>>(at, end, [&](size_t block) HWY_ATTR {
      if (!streamed && kBlockBytes<Method> >= kCacheLine)
        prefetch_ahead_of_stores(copy.out + block, end - block, kBlockBytes<Method>);
      fold_block<Method>(copy, block, streamed);
    });
  }
  if (at != end) fold_edge<Method>(fold, at, end);
}

template <typename Method>
void fold_range(const Fold& fold) {
  const size_t at = fold.first * sizeof(typename Method::Bits);
  const size_t bytes = fold.count * sizeof(typename Method::Bits);
  if (bytes < kBlockBytes<Method>) return fold_edge<Method>(fold, at, at + bytes);
  fold_bulk<Method>(fold, at, at + bytes);
}

template <typename Codec, typename AverageCodec = Codec>
void fold_sum(const Fold& fold) {
  if (fold.divisor != 1) return fold_range<Accumulate<AverageCodec, Combine::sum, true>>(fold);
  if (fold.sources.size() == 2) return fold_range<PairSum<Codec>>(fold);
  fold_range<Accumulate<Codec, Combine::sum>>(fold);
}

}  // namespace weft::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
