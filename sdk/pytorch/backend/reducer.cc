#include "reducer.h"

#include <array>
#include <cmath>

#include "flat.h"
#include "movement.h"

namespace weft::pytorch {
namespace {

using c10d::ReduceOp;

const char* name_of(ReduceOp::RedOpType op) {
  constexpr std::array kNames{"SUM", "AVG", "PRODUCT", "MIN", "MAX", "BAND", "BOR", "BXOR", "PREMUL_SUM"};
  return op < kNames.size() ? kNames[op] : "UNUSED";
}

// A sum of bools is true if any is. Their average is truncated, as that of integers is.
ReduceOp::RedOpType on_bools(ReduceOp::RedOpType op) {
  if (op == ReduceOp::SUM || op == ReduceOp::BOR) return ReduceOp::MAX;
  return op == ReduceOp::PRODUCT || op == ReduceOp::BAND || op == ReduceOp::AVG ? ReduceOp::MIN : op;
}

// Wider where Weft lacks the type, where the sum of an average would wrap, and where a factor would be crude.
at::ScalarType wire_type_for(at::ScalarType type, ReduceOp::RedOpType op) {
  using enum at::ScalarType;
  switch (type) {
    case Char:
    case Byte:
      return op == ReduceOp::AVG ? Int : type;
    case Short:
    case UInt16:
      return op == ReduceOp::AVG ? Long : Int;
    case Int:
    case UInt32:
      return op == ReduceOp::AVG ? Long : type;
    case Float8_e4m3fn:
    case Float8_e5m2:
      return op == ReduceOp::PREMUL_SUM ? Float : type;
    case Float8_e4m3fnuz:
    case Float8_e5m2fnuz:
    case Float8_e8m0fnu:
      return Float;
    default:
      return type;
  }
}

double factor_of(const ReduceOp& op) {
  const auto* given = dynamic_cast<const c10d::PreMulSumSupplement*>(op.supplement_.get());
  TORCH_CHECK_VALUE(given != nullptr, "op is PREMUL_SUM without a factor");
  return given->tensor_factor.defined() ? given->tensor_factor.item<double>() : given->double_factor;
}

}  // namespace

Reducer::Reducer(const ReduceOp& op, const Argument& argument) : op_(op.op_) {
  const at::ScalarType type = argument.tensor.scalar_type();
  const bool is_whole = c10::isIntegralType(type, true);
  TORCH_CHECK_VALUE(op_ <= ReduceOp::PREMUL_SUM, "op is ", name_of(op_));
  bool is_defined = is_whole || !is_bitwise();
  if (c10::isComplexType(type))
    is_defined = op_ == ReduceOp::SUM || op_ == ReduceOp::AVG || op_ == ReduceOp::PREMUL_SUM;
  if (type == at::kBool) {
    is_defined = op_ != ReduceOp::PREMUL_SUM;
    op_ = on_bools(op_);
  }
  wire_type_ = is_bitwise() ? type : wire_type_for(type, op_);
  TORCH_CHECK_TYPE(is_defined && (is_bitwise() || native_type(wire_type_)), "op ", name_of(op.op_),
                   " is not defined for ", argument, " of dtype ", type);
  if (op_ != ReduceOp::PREMUL_SUM) return;
  factor_ = factor_of(op);
  TORCH_CHECK_VALUE(!is_whole || (factor_ == std::trunc(factor_) && std::abs(factor_) < 0x1p63),
                    "op's factor ", factor_, " is no integer, but ", argument, " has dtype ", type);
}

bool Reducer::is_bitwise() const {
  return op_ == ReduceOp::BAND || op_ == ReduceOp::BOR || op_ == ReduceOp::BXOR;
}

template <typename Send>
void Reducer::with_operator(const Wire& wire, ncclDataType_t type, Send send) const {
  constexpr std::array kOperators{ncclSum, ncclAvg, ncclProd, ncclMin, ncclMax};  // In PyTorch's order.
  if (op_ != ReduceOp::PREMUL_SUM) return check(send(kOperators[op_]));
  const at::Tensor exact = c10::isIntegralType(wire_type_, false)
                               ? at::scalar_tensor(static_cast<int64_t>(factor_), at::kLong)
                               : at::scalar_tensor(factor_, at::kDouble);
  const at::Tensor factor = exact.to(c10::toRealValueType(wire_type_));
  ncclRedOp_t scaled{};
  check(
      ncclRedOpCreatePreMulSum(&scaled, factor.mutable_data_ptr(), type, ncclScalarHostImmediate, wire.comm));
  check(send(scaled));  // A failure is the communicator's end, and so the operator's.
  check(ncclRedOpDestroy(scaled, wire.comm));
}

// NCCL's API has no bitwise operators, so every rank gathers and folds. A last byte tells the operator.
at::Tensor Reducer::fold_bits(const Wire& wire, at::TensorList inputs) const {
  const auto as_bytes = inputs.front().options().dtype(at::kByte);
  Tensors message;
  int64_t bytes = 0;
  for (const at::Tensor& input : inputs) {
    message.push_back(at::empty(input.sizes(), input.options()).copy_(input).view(-1).view(at::kByte));
    bytes += message.back().numel();
  }
  message.push_back(at::full({1}, static_cast<int>(op_), as_bytes));
  const at::Tensor rows = at::empty({wire.size, bytes + 1}, as_bytes);
  gather_from_all(wire, rows, message);
  at::Tensor folded = at::empty({bytes}, as_bytes).copy_(rows[0].narrow(0, 0, bytes));
  for (int rank = 0; rank < wire.size; ++rank) {
    if (rows.is_cpu()) {  // To read it from a GPU would hold the caller up.
      const auto theirs = static_cast<ReduceOp::RedOpType>(rows[rank][bytes].item<uint8_t>());
      TORCH_CHECK(theirs == op_, "ranks disagree on the op: rank ", wire.rank, " has ", name_of(op_),
                  ", and rank ", rank, " has ", name_of(theirs));
    }
    if (rank == 0) continue;
    const at::Tensor row = rows[rank].narrow(0, 0, bytes);
    if (op_ == ReduceOp::BAND) folded.bitwise_and_(row);
    if (op_ == ReduceOp::BOR) folded.bitwise_or_(row);
    if (op_ == ReduceOp::BXOR) folded.bitwise_xor_(row);
  }
  return folded.view(wire_type_);
}

void Reducer::all_reduce(const Wire& wire, const at::Tensor& tensor) const {
  if (is_bitwise()) {
    tensor.copy_(fold_bits(wire, tensor).view(tensor.sizes()));
    return;
  }
  const Flat buffer(tensor, Flat::update, wire_type_);
  with_operator(wire, buffer.type(), [&](ncclRedOp_t op) {
    return ncclAllReduce(buffer.data(), buffer.data(), buffer.count(), buffer.type(), op, wire.comm,
                         wire.stream);
  });
  buffer.write_back();
}

void Reducer::reduce(const Wire& wire, const at::Tensor& output, const at::Tensor& input, int root) const {
  if (is_bitwise()) {
    const at::Tensor folded = fold_bits(wire, input);
    if (wire.rank == root) output.copy_(folded.view(output.sizes()));
    return;
  }
  Flat from(input, Flat::read, wire_type_);
  std::optional<Flat> to;
  if (wire.rank == root) from.keep_apart_from(to.emplace(output, Flat::write, wire_type_), 0);
  with_operator(wire, from.type(), [&](ncclRedOp_t op) {
    return ncclReduce(from.data(), to ? to->data() : nullptr, from.count(), from.type(), op, root, wire.comm,
                      wire.stream);
  });
  if (to) to->write_back();
}

void Reducer::reduce_scatter(const Wire& wire, const at::Tensor& output, at::TensorList inputs) const {
  if (is_bitwise()) {
    const int64_t share = output.numel();
    output.copy_(fold_bits(wire, inputs).narrow(0, wire.rank * share, share).view(output.sizes()));
    return;
  }
  const Flat to(output, Flat::write, wire_type_);
  Flat from(inputs, Flat::read, wire_type_);
  from.keep_apart_from(to, -wire.rank * to.bytes());
  with_operator(wire, to.type(), [&](ncclRedOp_t op) {
    return ncclReduceScatter(from.data(), to.data(), to.count(), to.type(), op, wire.comm, wire.stream);
  });
  to.write_back();
}

}  // namespace weft::pytorch
