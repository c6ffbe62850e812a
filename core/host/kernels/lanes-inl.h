// Vectors, and the ways that they move to and from memory and between lane widths. Highway includes this file
// once for each target. Its portable target may have vectors of a single lane, whatever the lane's size.
#if defined(WEFT_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_LANES_INL_H
#undef WEFT_LANES_INL_H
#else
#define WEFT_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace weft::host::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using Tag = hn::ScalableTag<T>;

template <typename T>
using Vec = hn::Vec<Tag<T>>;

template <typename T>
inline constexpr size_t kLanes = hn::MaxLanes(Tag<T>());

template <typename T>
inline constexpr size_t kVectorBytes = kLanes<T> * sizeof(T);

// The lanes of one vector of Narrow, each as a T, in an order that only their producer knows.
template <typename T, typename Narrow>
struct Widened {
  static constexpr size_t kParts = kLanes<Narrow> / kLanes<T>;
  Vec<T> part[kParts];
};

template <typename T>
HWY_INLINE Vec<T> splat(T value) {
  return hn::Set(Tag<T>(), value);
}

template <typename T, typename V>
HWY_INLINE Vec<T> as(V vector) {
  return hn::BitCast(Tag<T>(), vector);
}

// All ones where a > b as signed numbers, which is the only comparison that AVX2 has.
template <typename V>
HWY_INLINE V greater(V a, V b) {
  using Signed = hwy::MakeSigned<hn::TFromV<V>>;
  return as<hn::TFromV<V>>(hn::VecFromMask(Tag<Signed>(), hn::Gt(as<Signed>(a), as<Signed>(b))));
}

// Memory that holds from one element up to a whole vector.
struct Edge {
  const std::byte* from;
  size_t bytes;
};

#if HWY_TARGET == HWY_SCALAR

template <typename T>
HWY_INLINE Vec<T> load(const std::byte* from) {
  T lane;
  std::memcpy(&lane, from, sizeof lane);
  return splat(lane);
}

template <typename T>
HWY_INLINE Vec<T> load(Edge edge) {
  return load<T>(edge.from);
}

template <typename V>
HWY_INLINE void store(V vector, std::byte* to, size_t /*bytes*/ = 0) {
  const auto lane = hn::GetLane(vector);
  std::memcpy(to, &lane, sizeof lane);
}

template <typename V>
HWY_INLINE void stream(V vector, std::byte* to) {
  store(vector, to);
}

template <typename T, typename Wide = hwy::MakeWide<T>>
HWY_INLINE Widened<Wide, T> to_upper_halves(Vec<T> vector) {
  return {splat<Wide>(Wide{hn::GetLane(vector)} << 8 * sizeof(T))};
}

template <typename Wide, typename T>
HWY_INLINE Vec<T> upper_halves(const Widened<Wide, T>& wide) {
  return splat<T>(hn::GetLane(wide.part[0]) >> 8 * sizeof(T));
}

template <typename Wide, typename T>
HWY_INLINE Vec<T> lower_halves(const Widened<Wide, T>& wide) {
  return splat<T>(hn::GetLane(wide.part[0]));
}

#else

// Memory is always touched as bytes, since no pointer need be aligned for its element type.
template <typename T>
HWY_INLINE Vec<T> load(const std::byte* from) {
  return as<T>(hn::LoadU(Tag<uint8_t>(), reinterpret_cast<const uint8_t*>(from)));
}

template <typename V>
HWY_INLINE void store(V vector, std::byte* to) {
  hn::StoreU(as<uint8_t>(vector), Tag<uint8_t>(), reinterpret_cast<uint8_t*>(to));
}

template <typename V>
HWY_INLINE void stream(V vector, std::byte* aligned) {
  hn::Stream(as<uint8_t>(vector), Tag<uint8_t>(), reinterpret_cast<uint8_t*>(aligned));
}

// A short range travels as two pieces of the largest size that fits, one from each end. Where they overlap,
// an element is worked out twice, with the same result.
template <typename T, typename D>
HWY_INLINE hn::Vec<D> load_ends(D tag, const uint8_t* from, size_t bytes) {
  constexpr size_t kPiece = hn::MaxLanes(D()) / 2;
  const hn::Half<D> half;
  if constexpr (kPiece > sizeof(T)) {
    if (bytes < kPiece) return hn::ZeroExtendVector(tag, load_ends<T>(half, from, bytes));
  }
  return hn::Combine(tag, hn::LoadU(half, from + bytes - kPiece), hn::LoadU(half, from));
}

template <typename T, typename D>
HWY_INLINE void store_ends(D /*tag*/, hn::Vec<D> vector, uint8_t* to, size_t bytes) {
  constexpr size_t kPiece = hn::MaxLanes(D()) / 2;
  const hn::Half<D> half;
  if constexpr (kPiece > sizeof(T)) {
    if (bytes < kPiece) return store_ends<T>(half, hn::LowerHalf(half, vector), to, bytes);
  }
  hn::StoreU(hn::LowerHalf(half, vector), half, to);
  hn::StoreU(hn::UpperHalf(half, vector), half, to + bytes - kPiece);
}

template <typename T>
HWY_INLINE Vec<T> load(Edge edge) {
  return as<T>(load_ends<T>(Tag<uint8_t>(), reinterpret_cast<const uint8_t*>(edge.from), edge.bytes));
}

template <typename V>
HWY_INLINE void store(V vector, std::byte* to, size_t bytes) {
  store_ends<hn::TFromV<V>>(Tag<uint8_t>(), as<uint8_t>(vector), reinterpret_cast<uint8_t*>(to), bytes);
}

// Puts each lane in the upper half of a lane twice as wide. Parting even lanes from odd needs no shuffle.
template <typename T, typename Wide = hwy::MakeWide<T>>
HWY_INLINE Widened<Wide, T> to_upper_halves(Vec<T> vector) {
  const Vec<Wide> pairs = as<Wide>(vector);
  return {hn::ShiftLeft<8 * sizeof(T)>(pairs), hn::AndNot(splat<Wide>(hwy::LimitsMax<T>()), pairs)};
}

template <typename Wide, typename T>
HWY_INLINE Vec<T> upper_halves(const Widened<Wide, T>& wide) {
  return hn::OddEven(as<T>(wide.part[1]), as<T>(hn::ShiftRight<8 * sizeof(T)>(wide.part[0])));
}

template <typename Wide, typename T>
HWY_INLINE Vec<T> lower_halves(const Widened<Wide, T>& wide) {
  return hn::OddEven(as<T>(hn::ShiftLeft<8 * sizeof(T)>(wide.part[1])), as<T>(wide.part[0]));
}

#endif

}  // namespace weft::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
