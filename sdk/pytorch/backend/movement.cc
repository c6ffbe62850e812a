#include "movement.h"

#include <algorithm>

#include "arguments.h"
#include "flat.h"

namespace weft::pytorch {
namespace {

using c10d::OpType;

// One side of an AlltoAllv.
struct Blocks {
  template <typename Counts>
  Blocks(const Flat& buffer, const Counts& elements) {
    size_t offset = 0;
    for (const size_t each : elements) {
      counts.push_back(buffer.count_of(each));
      offsets.push_back(offset);
      offset += counts.back();
    }
  }

  std::vector<size_t> counts;
  std::vector<size_t> offsets;
};

void exchange(const Wire& wire, const Flat& output, const Blocks& receiving, Flat& input,
              const Blocks& sending) {
  input.keep_apart_from(output);
  check(ncclAlltoAllv(input.data(), sending.counts.data(), sending.offsets.data(), output.data(),
                      receiving.counts.data(), receiving.offsets.data(), input.type(), wire.comm,
                      wire.stream));
  output.write_back();
}

void expect_gatherable(const Argument& output, const Argument& input, Seat seat) {
  expect_readable(input);
  expect_writable(output);
  expect_alike(output, input);
  expect_elements(output, input, seat.size);
}

void expect_equal_shares(const ArgumentList& list, void (*expect)(const Argument&), const Argument& share,
                         Seat seat) {
  expect_one_for_each_rank(list, expect, share, seat);
  for (int rank = 0; rank < seat.size; ++rank) expect_elements(list[rank], share);
}

void gather_whole(const Wire& wire, const Call& call) { gather_from_all(wire, call.outputs, call.inputs); }

Call gather_to(int root, Tensors outputs, const at::Tensor& tensor) {
  static constexpr Kind kKind{"weft:gather", "gather", OpType::GATHER};
  const auto body = [root](const Wire& wire, const Call& call) {
    Flat input(call.inputs, Flat::read);
    std::optional<Flat> output;
    if (wire.rank == root)
      input.keep_apart_from(output.emplace(call.outputs, Flat::write), root * input.bytes());
    check(ncclGather(input.data(), output ? output->data() : nullptr, input.count(), input.type(), root,
                     wire.comm, wire.stream));
    if (output) output->write_back();
  };
  return {&kKind, {tensor}, std::move(outputs), body};
}

}  // namespace

bool are_equal_in_size(at::TensorList tensors) {
  return std::ranges::all_of(tensors,
                             [&](const at::Tensor& one) { return one.numel() == tensors[0].numel(); });
}

std::vector<int64_t> elements_of_each(at::TensorList tensors) {
  std::vector<int64_t> elements;
  for (const at::Tensor& tensor : tensors) elements.push_back(tensor.numel());
  return elements;
}

void gather_from_all(const Wire& wire, at::TensorList outputs, at::TensorList inputs) {
  const Flat output(outputs, Flat::write);
  Flat input(inputs, Flat::read);
  input.keep_apart_from(output, wire.rank * input.bytes());
  check(ncclAllGather(input.data(), output.data(), input.count(), input.type(), wire.comm, wire.stream));
  output.write_back();
}

void gather_unevenly_from_all(const Wire& wire, at::TensorList outputs, const at::Tensor& input) {
  const Flat output(outputs, Flat::write);
  Flat own(input, Flat::read);
  Blocks sending(own, std::vector<size_t>(wire.size, input.numel()));
  std::ranges::fill(sending.offsets, 0);
  exchange(wire, output, {output, elements_of_each(outputs)}, own, sending);
}

Call calls::barrier() {
  static constexpr Kind kKind{"weft:barrier", "barrier", OpType::BARRIER};
  return {&kKind, {}, {}, [](const Wire& wire, const Call&) { check(weftBarrier(wire.comm, wire.stream)); }};
}

Call calls::broadcast(const at::Tensor& tensor, int64_t src, Seat seat) {
  static constexpr Kind kKind{"weft:broadcast", "broadcast", OpType::BROADCAST};
  const int root = checked_rank("src", src, seat);
  (seat.rank == root ? expect_readable : expect_writable)({"tensor", tensor});
  const auto body = [root](const Wire& wire, const Call& call) {
    const Flat buffer(call.outputs, wire.rank == root ? Flat::read : Flat::write);
    check(ncclBroadcast(buffer.data(), buffer.data(), buffer.count(), buffer.type(), root, wire.comm,
                        wire.stream));
    if (wire.rank != root) buffer.write_back();
  };
  return {&kKind, {tensor}, {tensor}, body};
}

Call calls::all_gather(const Tensors& tensor_list, const at::Tensor& tensor, Seat seat) {
  static constexpr Kind kKind{"weft:all_gather", "all_gather", OpType::ALLGATHER};
  const Argument input{"tensor", tensor};
  const ArgumentList outputs{"tensor_list", tensor_list};
  expect_readable(input);
  expect_one_for_each_rank(outputs, expect_writable, input, seat);
  expect_elements(outputs[seat.rank], input);
  if (are_equal_in_size(tensor_list)) return {&kKind, {tensor}, tensor_list, gather_whole};
  const auto body = [](const Wire& wire, const Call& call) {
    gather_unevenly_from_all(wire, call.outputs, call.inputs[0]);
  };
  return {&kKind, {tensor}, tensor_list, body, 1, {}, elements_of_each(tensor_list)};
}

Call calls::all_gather_single(const at::Tensor& output, const at::Tensor& input, Seat seat) {
  static constexpr Kind kKind{"weft:all_gather_into_tensor", "_allgather_base", OpType::_ALLGATHER_BASE};
  expect_gatherable({"output_tensor", output}, {"input_tensor", input}, seat);
  return {&kKind, {input}, {output}, gather_whole};
}

Call calls::all_gather_single_coalesced(const Tensors& outputs, const Tensors& inputs, Seat seat) {
  static constexpr Kind kKind{"weft:all_gather_into_tensor_coalesced", "allgather_into_tensor_coalesced",
                              OpType::ALLGATHER_INTO_TENSOR_COALESCED};
  const ArgumentList to{"output_tensor", outputs};
  const ArgumentList from{"input_tensor", inputs};
  expect_same_length(to, from);
  for (size_t i = 0; i < inputs.size(); ++i) {
    expect_gatherable(to[i], from[i], seat);
    expect_same_device(from[i], from[0]);
  }
  const auto body = [](const Wire& wire, const Call& call) {
    for (size_t i = 0; i < call.inputs.size(); ++i) gather_from_all(wire, call.outputs[i], call.inputs[i]);
  };
  return {&kKind, inputs, outputs, body, inputs.size()};
}

Call calls::all_gather_coalesced(const std::vector<Tensors>& output_lists, const Tensors& inputs, Seat seat) {
  static constexpr Kind kKind{"weft:all_gather", "allgather_coalesced", OpType::ALLGATHER_COALESCED};
  const ArgumentList from{"input_tensor_list", inputs};
  TORCH_CHECK_VALUE(std::ssize(output_lists) == seat.size, "output_tensor_lists has ", output_lists.size(),
                    " lists, but the group's size is ", seat.size);
  for (size_t i = 0; i < inputs.size(); ++i) {
    expect_readable(from[i]);
    expect_alike(from[i], from[0]);
  }
  Tensors outputs;
  for (int rank = 0; rank < seat.size; ++rank) {
    const std::string name = c10::str("output_tensor_lists[", rank, "]");
    const ArgumentList to{name.c_str(), output_lists[rank]};
    expect_same_length(to, from);
    for (size_t i = 0; i < inputs.size(); ++i) {
      expect_writable(to[i]);
      expect_alike(to[i], from[i]);
      expect_elements(to[i], from[i]);
      outputs.push_back(to.tensors[i]);
    }
  }
  return {&kKind, inputs, std::move(outputs), gather_whole};
}

Call calls::gather(const std::vector<Tensors>& gather_lists, const at::Tensor& tensor, int64_t dst,
                   Seat seat) {
  const int root = checked_rank("dst", dst, seat);
  const Argument input{"tensor", tensor};
  expect_readable(input);
  if (seat.rank != root) return gather_to(root, {}, tensor);
  const Tensors& outputs = only("gather_list", gather_lists);
  expect_equal_shares({"gather_list", outputs}, expect_writable, input, seat);
  return gather_to(root, outputs, tensor);
}

Call calls::gather_single(const at::Tensor& gather_tensor, const at::Tensor& tensor, int64_t dst, Seat seat) {
  const int root = checked_rank("dst", dst, seat);
  const Argument input{"tensor", tensor};
  expect_readable(input);
  if (seat.rank != root) return gather_to(root, {}, tensor);
  expect_gatherable({"gather_tensor", gather_tensor}, input, seat);
  return gather_to(root, {gather_tensor}, tensor);
}

Call calls::scatter(const at::Tensor& tensor, const std::vector<Tensors>& scatter_lists, int64_t src,
                    Seat seat) {
  static constexpr Kind kKind{"weft:scatter", "scatter", OpType::SCATTER};
  const int root = checked_rank("src", src, seat);
  const Argument share{"tensor", tensor};
  expect_writable(share);
  Tensors inputs;
  if (seat.rank == root) {
    inputs = only("scatter_list", scatter_lists);
    expect_equal_shares({"scatter_list", inputs}, expect_readable, share, seat);
  }
  const auto body = [root](const Wire& wire, const Call& call) {
    const Flat output(call.outputs, Flat::write);
    std::optional<Flat> input;
    if (wire.rank == root)
      input.emplace(call.inputs, Flat::read).keep_apart_from(output, -root * output.bytes());
    check(ncclScatter(input ? input->data() : nullptr, output.data(), output.count(), output.type(), root,
                      wire.comm, wire.stream));
    output.write_back();
  };
  return {&kKind, std::move(inputs), {tensor}, body};
}

// Both forms are an AlltoAllv, since a rank whose own blocks are equal cannot tell that all others' are.
Call calls::all_to_all(const Tensors& outputs, const Tensors& inputs, Seat seat) {
  static constexpr Kind kKind{"weft:all_to_all", "all_to_all", OpType::ALLTOALL};
  const ArgumentList to{"output_tensor_list", outputs};
  const ArgumentList from{"input_tensor_list", inputs};
  TORCH_CHECK_VALUE(!inputs.empty(), from.name, " is empty");
  expect_one_for_each_rank(from, expect_readable, from[0], seat);
  expect_one_for_each_rank(to, expect_writable, from[0], seat);
  expect_elements(to[seat.rank], from[seat.rank]);
  const auto body = [](const Wire& wire, const Call& call) {
    const Flat output(call.outputs, Flat::write);
    Flat input(call.inputs, Flat::read);
    exchange(wire, output, {output, call.output_splits}, input, {input, call.input_splits});
  };
  return {&kKind, inputs, outputs, body, 1, elements_of_each(inputs), elements_of_each(outputs)};
}

Call calls::all_to_all_single(const at::Tensor& output, const at::Tensor& input,
                              const std::vector<int64_t>& output_split_sizes,
                              const std::vector<int64_t>& input_split_sizes, Seat seat) {
  static constexpr Kind kEven{"weft:all_to_all", "all_to_all", OpType::ALLTOALL_BASE};
  static constexpr Kind kSplit{"weft:all_to_all", "all_to_allv", OpType::ALLTOALL_BASE};
  const Argument to{"output", output};
  const Argument from{"input", input};
  expect_readable(from);
  expect_writable(to);
  expect_alike(to, from);
  const bool is_even = output_split_sizes.empty() && input_split_sizes.empty();
  if (is_even) expect_elements(to, from);
  const auto sent = checked_split("input_split_sizes", input_split_sizes, from, seat);
  const auto received = checked_split("output_split_sizes", output_split_sizes, to, seat);
  TORCH_CHECK_VALUE(sent[seat.rank] == received[seat.rank], "by input_split_sizes this rank sends itself ",
                    sent[seat.rank], " elements, but by output_split_sizes it receives ",
                    received[seat.rank]);
  const auto body = [sent, received](const Wire& wire, const Call& call) {
    const Flat receiving(call.outputs, Flat::write);
    Flat sending(call.inputs, Flat::read);
    exchange(wire, receiving, {receiving, received}, sending, {sending, sent});
  };
  return {is_even ? &kEven : &kSplit, {input}, {output}, body, 1, input_split_sizes, output_split_sizes};
}

}  // namespace weft::pytorch
