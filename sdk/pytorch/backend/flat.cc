#include "flat.h"

namespace weft::pytorch {

std::optional<ncclDataType_t> native_type(at::ScalarType type) {
  using enum at::ScalarType;
  switch (c10::toRealValueType(type)) {
    case Char:
      return ncclInt8;
    case Bool:
    case Byte:
      return ncclUint8;
    case Int:
      return ncclInt32;
    case UInt32:
      return ncclUint32;
    case Long:
      return ncclInt64;
    case UInt64:
      return ncclUint64;
    case Half:
      return ncclFloat16;
    case BFloat16:
      return ncclBfloat16;
    case Float:
      return ncclFloat32;
    case Double:
      return ncclFloat64;
    case Float8_e4m3fn:
      return ncclFloat8e4m3;
    case Float8_e5m2:
      return ncclFloat8e5m2;
    default:
      return std::nullopt;
  }
}

Flat::Flat(at::TensorList tensors, Use use, std::optional<at::ScalarType> as)
    : tensors_(tensors), scalar_(as.value_or(tensors.front().scalar_type())) {
  bool in_one_piece = true;
  for (const at::Tensor& tensor : tensors) {
    if (tensor.numel() == 0) continue;
    // Asking for a mutable pointer would copy a tensor that is copied on write.
    const void* address = use == read ? tensor.const_data_ptr() : tensor.mutable_data_ptr();
    auto* first = static_cast<std::byte*>(const_cast<void*>(address));
    if (elements_ == 0) data_ = first;
    in_one_piece = in_one_piece && first == data_ + bytes() && tensor.scalar_type() == scalar_ &&
                   tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg();
    elements_ += tensor.numel();
  }
  if (!in_one_piece) make_copy(use != write);
}

template <typename Visit>
void Flat::for_each_part(Visit visit) const {
  int64_t offset = 0;
  for (const at::Tensor& tensor : tensors_) {
    visit(tensor, copy_.narrow(0, offset, tensor.numel()).view(tensor.sizes()));
    offset += tensor.numel();
  }
}

void Flat::make_copy(bool filled) {
  copy_ = at::empty({elements_}, tensors_.front().options().dtype(scalar_));
  data_ = static_cast<std::byte*>(copy_.mutable_data_ptr());
  if (filled) for_each_part([](const at::Tensor& tensor, const at::Tensor& part) { part.copy_(tensor); });
}

void Flat::keep_apart_from(const Flat& output, std::optional<ptrdiff_t> in_place_offset) {
  const ptrdiff_t offset = reinterpret_cast<intptr_t>(data_) - reinterpret_cast<intptr_t>(output.data_);
  if (offset < output.bytes() && -offset < bytes() && offset != in_place_offset) make_copy(true);
}

void Flat::write_back() const {
  if (copy_.defined())
    for_each_part([](const at::Tensor& tensor, const at::Tensor& part) { tensor.copy_(part); });
}

size_t Flat::count_of(size_t elements) const {
  if (!native_type(scalar_)) return elements * c10::elementSize(scalar_);
  return c10::isComplexType(scalar_) ? 2 * elements : elements;
}

}  // namespace weft::pytorch
