#include "reductions.h"

#include "movement.h"
#include "reducer.h"

namespace weft::pytorch {
namespace {

using c10d::OpType;
using c10d::ReduceOp;

Reducer in_place(const Argument& argument, const ReduceOp& op) {
  expect_writable(argument);
  return {op, argument};
}

Reducer scattering(const Argument& output, const Argument& input, const ReduceOp& op, Seat seat) {
  expect_writable(output);
  expect_readable(input);
  expect_alike(input, output);
  expect_elements(input, output, seat.size);
  return {op, input};
}

// Each rank's rows, one rank's after another's.
at::Tensor gather_rows(const Wire& wire, const at::Tensor& own, const std::vector<int64_t>& rows) {
  std::vector<int64_t> sizes = own.sizes().vec();
  sizes[0] = c10::sum_integers(rows);
  at::Tensor all = at::empty(sizes, own.options());
  gather_unevenly_from_all(wire, all.split_with_sizes(rows), own);
  return all;
}

// Every rank gathers all entries and adds them up in rank order.
void sum_sparse(const Wire& wire, const Call& call) {
  const at::Tensor& tensor = call.outputs[0];
  const at::Tensor own = tensor.coalesce();
  std::vector<int64_t> facts{own._nnz(), own.sparse_dim()};
  facts.insert(facts.end(), own.sizes().begin(), own.sizes().end());
  const at::Tensor table = at::empty({wire.size, std::ssize(facts)}, at::kLong);
  gather_from_all(wire, table, at::tensor(facts));
  std::vector<int64_t> entries;
  for (int rank = 0; rank < wire.size; ++rank) {
    const at::IntArrayRef theirs(table[rank].const_data_ptr<int64_t>(), facts.size());
    TORCH_CHECK(theirs.slice(1) == at::IntArrayRef(facts).slice(1), "ranks disagree on tensor: rank ",
                wire.rank, " has size ", own.sizes(), " with ", own.sparse_dim(),
                " sparse dimensions, and rank ", rank, " has ", theirs.slice(2), " with ", theirs[1]);
    entries.push_back(theirs[0]);
  }
  const at::Tensor indices = gather_rows(wire, own._indices().t(), entries).t();
  const at::Tensor values = gather_rows(wire, own._values(), entries);
  tensor.copy_(at::_sparse_coo_tensor_unsafe(indices, values, own.sizes(), own.options()).coalesce());
}

}  // namespace

Call calls::all_reduce(const at::Tensor& tensor, const ReduceOp& op) {
  static constexpr Kind kKind{"weft:all_reduce", "allreduce", OpType::ALLREDUCE};
  if (tensor.is_sparse()) {
    TORCH_CHECK_NOT_IMPLEMENTED(tensor.is_cpu() && op.op_ == ReduceOp::SUM,
                                "tensor is sparse, which Weft reduces only on the CPU and with op SUM");
    return {&kKind, {tensor}, {tensor}, sum_sparse, 3};
  }
  const auto body = [reducer = in_place({"tensor", tensor}, op)](const Wire& wire, const Call& call) {
    reducer.all_reduce(wire, call.outputs[0]);
  };
  return {&kKind, {tensor}, {tensor}, body};
}

Call calls::all_reduce_coalesced(const Tensors& tensors, const ReduceOp& op) {
  static constexpr Kind kKind{"weft:all_reduce", "allreduce_coalesced", OpType::ALLREDUCE_COALESCED};
  const ArgumentList list{"tensors", tensors};
  TORCH_CHECK_VALUE(!tensors.empty(), list.name, " is empty");
  std::vector<Reducer> reducers;
  for (size_t i = 0; i < tensors.size(); ++i) {
    reducers.push_back(in_place(list[i], op));
    expect_same_device(list[i], list[0]);
  }
  const auto body = [reducers](const Wire& wire, const Call& call) {
    for (size_t i = 0; i < reducers.size(); ++i) reducers[i].all_reduce(wire, call.outputs[i]);
  };
  return {&kKind, tensors, tensors, body, tensors.size()};
}

Call calls::reduce(const at::Tensor& tensor, const ReduceOp& op, int64_t dst, Seat seat) {
  static constexpr Kind kKind{"weft:reduce", "reduce", OpType::REDUCE};
  const int root = checked_rank("dst", dst, seat);
  const Argument argument{"tensor", tensor};
  (seat.rank == root ? expect_writable : expect_readable)(argument);
  const auto body = [reducer = Reducer(op, argument), root](const Wire& wire, const Call& call) {
    reducer.reduce(wire, call.outputs[0], call.inputs[0], root);
  };
  return {&kKind, {tensor}, {tensor}, body};
}

Call calls::reduce_scatter(const at::Tensor& output, const Tensors& input_list, const ReduceOp& op,
                           Seat seat) {
  static constexpr Kind kKind{"weft:reduce_scatter", "reduce_scatter", OpType::REDUCE_SCATTER};
  const Argument to{"output", output};
  const ArgumentList from{"input_list", input_list};
  const Reducer reducer = in_place(to, op);
  expect_one_for_each_rank(from, expect_readable, to, seat);
  expect_elements(from[seat.rank], to);
  if (are_equal_in_size(input_list)) {
    const auto body = [reducer](const Wire& wire, const Call& call) {
      reducer.reduce_scatter(wire, call.outputs[0], call.inputs);
    };
    return {&kKind, input_list, {output}, body};
  }
  const auto body = [reducer](const Wire& wire, const Call& call) {
    // The output may share memory with an input that a later root has yet to get.
    const at::Tensor result = at::empty(call.outputs[0].sizes(), call.outputs[0].options());
    for (int root = 0; root < wire.size; ++root) reducer.reduce(wire, result, call.inputs[root], root);
    call.outputs[0].copy_(result);
  };
  return {&kKind, input_list, {output}, body, input_list.size(), elements_of_each(input_list)};
}

Call calls::reduce_scatter_single(const at::Tensor& output, const at::Tensor& input, const ReduceOp& op,
                                  Seat seat) {
  static constexpr Kind kKind{"weft:reduce_scatter_tensor", "_reduce_scatter_base",
                              OpType::_REDUCE_SCATTER_BASE};
  const Reducer reducer = scattering({"output", output}, {"input", input}, op, seat);
  const auto body = [reducer](const Wire& wire, const Call& call) {
    reducer.reduce_scatter(wire, call.outputs[0], call.inputs);
  };
  return {&kKind, {input}, {output}, body};
}

Call calls::reduce_scatter_single_coalesced(const Tensors& outputs, const Tensors& inputs, const ReduceOp& op,
                                            Seat seat) {
  static constexpr Kind kKind{"weft:reduce_scatter_tensor_coalesced", "reduce_scatter_tensor_coalesced",
                              OpType::REDUCE_SCATTER_TENSOR_COALESCED};
  const ArgumentList to{"output", outputs};
  const ArgumentList from{"input", inputs};
  expect_same_length(to, from);
  std::vector<Reducer> reducers;
  for (size_t i = 0; i < inputs.size(); ++i) {
    reducers.push_back(scattering(to[i], from[i], op, seat));
    expect_same_device(from[i], from[0]);
  }
  const auto body = [reducers](const Wire& wire, const Call& call) {
    for (size_t i = 0; i < reducers.size(); ++i)
      reducers[i].reduce_scatter(wire, call.outputs[i], call.inputs[i]);
  };
  return {&kKind, inputs, outputs, body, inputs.size()};
}

}  // namespace weft::pytorch
