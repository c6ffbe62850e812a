#pragma once

#include <optional>

#include "call.h"

namespace weft::pytorch {

// Weft's type of an element, or of a complex number's parts.
std::optional<ncclDataType_t> native_type(at::ScalarType type);

// The elements of some tensors as one buffer for Weft. That is their own memory if they lie one after
// another in it, and otherwise a copy. The tensors must outlive it.
class Flat {
 public:
  enum Use { read, write, update };

  // `as` converts them.
  Flat(at::TensorList tensors, Use use, std::optional<at::ScalarType> as = std::nullopt);

  // For an input. It may overlap the output only as Weft's in-place forms do, and is copied otherwise.
  void keep_apart_from(const Flat& output, std::optional<ptrdiff_t> in_place_offset = std::nullopt);

  // For an output, once Weft has filled it.
  void write_back() const;

  std::byte* data() const { return data_; }
  ptrdiff_t bytes() const { return elements_ * static_cast<ptrdiff_t>(c10::elementSize(scalar_)); }

  // A type that Weft lacks travels as bytes. Counts are in units of this type.
  ncclDataType_t type() const { return native_type(scalar_).value_or(ncclUint8); }
  size_t count() const { return count_of(elements_); }
  size_t count_of(size_t elements) const;

 private:
  void make_copy(bool filled);

  template <typename Visit>
  void for_each_part(Visit visit) const;

  at::TensorList tensors_;
  at::ScalarType scalar_;
  int64_t elements_ = 0;
  std::byte* data_ = nullptr;
  at::Tensor copy_;
};

}  // namespace weft::pytorch
