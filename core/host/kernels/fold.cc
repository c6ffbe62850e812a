#include "host/kernels/fold.h"

#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "host/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/kernels/fold.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#include "host/kernels/codecs-inl.h"
#include "host/kernels/float8_pair-inl.h"
#include "host/kernels/loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::host::HWY_NAMESPACE {
namespace {

// In the order of Combine.
using Kernels = std::array<FoldKernel, 5>;

// Signed integers share the unsigned kernels wherever wrapping makes them alike.
template <typename T, typename Unsigned = Integer<hwy::MakeUnsigned<T>>>
constexpr Kernels kIntegerKernels{
    fold_sum<Unsigned, Integer<T>>,
    fold_range<Accumulate<Unsigned, Combine::product>>,
    fold_range<Accumulate<Integer<T>, Combine::max>>,
    fold_range<Accumulate<Integer<T>, Combine::min>>,
    fold_range<Accumulate<Unsigned, Combine::scaled_sum>>,
};

template <typename Codec, typename SumCodec = Codec>
constexpr Kernels kFloatKernels{
    fold_sum<SumCodec>,
    fold_range<Accumulate<Codec, Combine::product>>,
    fold_range<Accumulate<Ordered<Codec, true>, Combine::max>>,
    fold_range<Accumulate<Ordered<Codec, false>, Combine::min>>,
    fold_range<Accumulate<Codec, Combine::scaled_sum>>,
};

// In the order of ncclDataType_t.
constexpr std::array<Kernels, ncclNumTypes> kKernels{
    kIntegerKernels<int8_t>,
    kIntegerKernels<uint8_t>,
    kIntegerKernels<int32_t>,
    kIntegerKernels<uint32_t>,
    kIntegerKernels<int64_t>,
    kIntegerKernels<uint64_t>,
    kFloatKernels<Float16>,
    kFloatKernels<NativeFloat<float>>,
    kFloatKernels<NativeFloat<double>>,
    kFloatKernels<Bfloat16>,
    kFloatKernels<Float8<3>, Float8<3, false>>,
    kFloatKernels<Float8<2>>,
};

FoldKernel find_kernel(ncclDataType_t type, Combine combine) {
  return kKernels[type][static_cast<size_t>(combine)];
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

template <typename Codec>
Scalar widen_element(const void* element) {
  typename Codec::Bits bits;
  std::memcpy(&bits, element, sizeof bits);
  using Wide = hwy::MakeUnsigned<typename Codec::Accumulator>;
  return Scalar{hn::GetLane(as<Wide>(Codec::widen(splat(bits)).part[0]))};
}

}  // namespace
}  // namespace weft::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::host {

HWY_EXPORT(find_kernel);
HWY_EXPORT(target_name);

FoldKernel fold_kernel(ncclDataType_t type, Combine combine) {
  return HWY_DYNAMIC_DISPATCH(find_kernel)(type, combine);
}

const char* kernel_target() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

Scalar scalar_from_element(ncclDataType_t type, const void* element) {
  using namespace HWY_NAMESPACE;  // The baseline target, which needs no dispatch.
  switch (type) {
    case ncclFloat16:
      return widen_element<Float16>(element);
    case ncclBfloat16:
      return widen_element<Bfloat16>(element);
    case ncclFloat8e4m3:
      return widen_element<Float8<3>>(element);
    case ncclFloat8e5m2:
      return widen_element<Float8<2>>(element);
    default:
      Scalar scalar{};
      std::memcpy(&scalar, element, kElementTypes[type].bytes);
      return scalar;
  }
}

Scalar reciprocal_scalar(ncclDataType_t type, uint32_t n) {
  if (type == ncclFloat64) return std::bit_cast<Scalar>(1.0 / n);
  if (type == ncclFloat32 || kElementTypes[type].narrow_float) {
    return Scalar{std::bit_cast<uint32_t>(1.0F / static_cast<float>(n))};
  }
  if (n != 1) fail(ncclInternalError, "{} cannot hold the factor 1/{}", kElementTypes[type].name, n);
  return Scalar{1};
}

}  // namespace weft::host
#endif
