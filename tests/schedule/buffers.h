#pragma once

#include <array>

#include "schedule/contract.h"
#include "schedule/loans.h"

namespace weft::schedule::proof {

// One rank's input, output and scratch. In place, the first two are windows on one allocation.
class Buffers {
 public:
  Buffers(const Contract& contract, const Shape& shape, int rank) : contract_(&contract), rank_(rank) {
    const Layout& layout = contract.layout(rank);
    windows_ = {Window{"input", layout.aliased ? kOutput : kInput, layout.input_offset, layout.input_size},
                Window{"output", kOutput, layout.output_offset, layout.output_size},
                Window{"scratch", kScratch, 0, needs_scratch(shape) ? kScratchSlices * shape.slice : 0}};
    // The largest window on an allocation spans it.
    std::array<size_t, 3> sizes{};
    for (const Window& each : windows_) sizes[each.allocation] = std::max(sizes[each.allocation], each.size);
    memory_ = {Memory(sizes[kInput]), Memory(sizes[kOutput]), Memory(sizes[kScratch])};
    if (layout.input_size == 0) return;
    const Run contents = contract.input_of(rank, {0, layout.input_size});
    memory_[windows_[kInput].allocation].write(layout.input_offset, {&contents, 1});
  }

  void read(Place place, size_t count, Value& value) const {
    const Region region = locate(place, count);
    memory_[region.allocation].read(region.range, value);
    if (place.buffer == Buffer::input && value[0] != contract_->input_of(rank_, {place.offset, count})) {
      reject("reads input[{}, +{}) after it was overwritten in place", place.offset, count);
    }
    for (const Run& run : value) {
      if (run.expression == kUnwritten) {
        reject("reads {}[{}] before it is written", window(place).name, place.offset);
      }
      place.offset += run.count;
    }
  }

  void write(Place place, size_t count, const Value& value, const Clock& known) {
    if (place.buffer == Buffer::input) reject("writes to the input");
    const Region region = locate(place, count);
    loans_[region.allocation].reclaim(region.range, known);
    memory_[region.allocation].write(region.range.offset, value);
  }

  // Null for memory that cannot be written at all.
  Loan* lend(Place place, size_t count, Index at, size_t receivers) {
    const Region region = locate(place, count);
    return region.allocation == kInput ? nullptr
                                       : loans_[region.allocation].lend(region.range, at, receivers);
  }

  // Kernels work element by element, so a source and a target have to coincide or be apart.
  bool coincide(Place source, Place target, size_t count) const {
    const Region a = locate(source, count);
    const Region b = locate(target, count);
    if (a.allocation != b.allocation) return false;
    const size_t distance =
        std::max(a.range.offset, b.range.offset) - smaller(a.range.offset, b.range.offset);
    if (distance > 0 && distance < count) reject("its source and target overlap in part");
    return distance == 0;
  }

  Value whole_output() const {
    Value value;
    memory_[kOutput].read({windows_[kOutput].offset, windows_[kOutput].size}, value);
    return value;
  }

 private:
  enum Allocation : uint8_t { kInput, kOutput, kScratch };

  struct Window {
    const char* name;
    Allocation allocation;
    size_t offset;
    size_t size;
  };

  struct Region {
    Allocation allocation;
    Range range;
  };

  const Window& window(Place place) const { return windows_[static_cast<size_t>(place.buffer) - 1]; }

  Region locate(Place place, size_t count) const {
    const Window& in = window(place);
    if (in.size == 0) reject("touches the {}, which may be null here", in.name);
    if (place.offset > in.size || count > in.size - place.offset) {
      reject("{}[{}, +{}) is out of bounds of {} elements", in.name, place.offset, count, in.size);
    }
    return {in.allocation, {in.offset + place.offset, count}};
  }

  const Contract* contract_;
  int rank_;
  std::array<Window, 3> windows_{};
  std::array<Memory, 3> memory_;
  std::array<Loans, 3> loans_;
};

}  // namespace weft::schedule::proof
