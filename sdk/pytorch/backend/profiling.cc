#include "profiling.h"

#include <torch/csrc/distributed/c10d/ParamCommsUtils.hpp>

namespace weft::pytorch {
namespace {

int64_t elements_in(const Tensors& tensors) {
  int64_t elements = 0;
  for (const at::Tensor& tensor : tensors) elements += tensor.numel();
  return elements;
}

// -1 if the ranks are not evenly spaced.
int stride_of(const std::vector<int64_t>& ranks) {
  const int64_t stride = ranks.size() > 1 ? ranks[1] - ranks[0] : 0;
  for (size_t i = 1; i < ranks.size(); ++i) {
    if (stride < 0 || ranks[i] - ranks[i - 1] != stride) return -1;
  }
  return static_cast<int>(stride);
}

// The Comms Id is a hash of the group and this number. So a transfer's number also says which pair it is of.
int64_t number_of(LaneId lane, uint64_t sequence, Seat seat) {
  constexpr uint64_t kPerPair = 1'000'000'000;
  if (lane.traffic == LaneId::collectives) return static_cast<int64_t>(sequence);
  const uint64_t sender = lane.traffic == LaneId::sends ? seat.rank : lane.peer;
  const uint64_t receiver = lane.traffic == LaneId::sends ? lane.peer : seat.rank;
  return static_cast<int64_t>(((1 + sender * seat.size + receiver) * kPerPair + sequence) & INT64_MAX);
}

}  // namespace

void ProfiledCall::begin(const Identity& group, const Call& call, LaneId lane, uint64_t sequence,
                         bool is_async) {
  if (!event_.emplace(at::RecordScope::FUNCTION).isActive()) return;
  const bool is_transfer = lane.traffic != LaneId::collectives;
  const std::tuple number{number_of(lane, sequence, group.seat), is_transfer};
  const std::tuple name{group.backend->getGroupUid(), group.backend->getGroupDesc()};
  const int rank = is_transfer ? lane.peer : group.seat.rank;
  const int first = static_cast<int>(group.global_ranks.front());
  const int stride = stride_of(group.global_ranks);
  const Tensors& inputs = call.inputs.empty() && is_transfer ? call.outputs : call.inputs;
  const Tensors& outputs = call.outputs.empty() && is_transfer ? call.inputs : call.outputs;
  const auto metadata = std::make_shared<torch::ParamCommsDebugInfo>(
      name, rank, call.kind->collective, elements_in(inputs), elements_in(outputs),
      call.sample().defined() ? call.sample().scalar_type() : at::kByte, call.input_splits,
      call.output_splits, first, stride, group.seat.size, is_async);
  metadata->setSequenceInfo(std::get<0>(number), is_transfer);
  // Its constructor can only list ranks that are evenly spaced.
  const_cast<std::vector<int64_t>&>(metadata->getGroupRanks()) = group.global_ranks;
  metadata_.emplace(c10::DebugInfoKind::PARAM_COMMS_INFO, metadata);

  // In the order that readers of execution traces expect.
  const std::vector<c10::IValue> arguments{inputs,
                                           number,
                                           name,
                                           rank,
                                           call.kind->collective,
                                           call.input_splits,
                                           call.output_splits,
                                           first,
                                           stride,
                                           group.seat.size,
                                           is_async};
  event_->before(at::kParamCommsCallName, &arguments);
  if (event_->needsOutputs()) event_->setOutputs(std::vector<c10::IValue>{outputs});
}

}  // namespace weft::pytorch
