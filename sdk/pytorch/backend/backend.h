// c10d's interface, over a Group.
#pragma once

#include <ATen/Context.h>

#include "arguments.h"
#include "group.h"
#include "monitored_barrier.h"
#include "movement.h"
#include "reductions.h"

namespace weft::pytorch {

class Backend final : public c10d::Backend {
 public:
  using Work = Group::Work;
  using Lists = std::vector<Tensors>;

  explicit Backend(std::unique_ptr<Group> group)
      : c10d::Backend(group->seat().rank, group->seat().size),
        group_(std::move(group)),
        seat_(group_->seat()) {
    group_->serve(*this);
    init();
  }

  const Group& group() const { return *group_; }

  Work barrier(const c10d::BarrierOptions& options) override {
    return group_->barrier(options.asyncOp, options.timeout);
  }

  void monitoredBarrier(const c10d::BarrierOptions& options, bool names_all) override {
    monitored_barrier(*group_, options.timeout < Timeout::zero() ? group_->timeout() : options.timeout,
                      names_all);
  }

  Work broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override {
    TORCH_CHECK_VALUE(options.rootTensor == 0 || tensors.size() > 1, "rootTensor is ", options.rootTensor);
    return issue(calls::broadcast(only("tensor", tensors), options.rootRank, seat_), options);
  }

  Work allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    return issue(calls::all_reduce(only("tensor", tensors), options.reduceOp), options);
  }

  Work allreduce_sparse(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    return allreduce(tensors, options);
  }

  Work allreduce_coalesced(Tensors& tensors, const c10d::AllreduceCoalescedOptions& options) override {
    return issue(calls::all_reduce_coalesced(tensors, options.reduceOp), options);
  }

  Work reduce(Tensors& tensors, const c10d::ReduceOptions& options) override {
    return issue(calls::reduce(only("tensor", tensors), options.reduceOp, options.rootRank, seat_), options);
  }

  Work allgather(Lists& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) override {
    return issue(calls::all_gather(only("tensor_list", outputs), only("tensor", inputs), seat_), options);
  }

  Work all_gather_single(at::Tensor& output, at::Tensor& input,
                         const c10d::AllgatherOptions& options) override {
    return issue(calls::all_gather_single(output, input, seat_), options);
  }

  Work allgather_coalesced(Lists& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) override {
    return issue(calls::all_gather_coalesced(outputs, inputs, seat_), options);
  }

  Work all_gather_single_coalesced(Tensors& outputs, Tensors& inputs,
                                   const c10d::AllgatherOptions& options) override {
    return issue(calls::all_gather_single_coalesced(outputs, inputs, seat_), options);
  }

  Work gather(Lists& outputs, Tensors& inputs, const c10d::GatherOptions& options) override {
    return issue(calls::gather(outputs, only("tensor", inputs), options.rootRank, seat_), options);
  }

  Work gather_single(at::Tensor& output, at::Tensor& input, const c10d::GatherOptions& options) override {
    return issue(calls::gather_single(output, input, options.rootRank, seat_), options);
  }

  Work scatter(Tensors& outputs, Lists& inputs, const c10d::ScatterOptions& options) override {
    return issue(calls::scatter(only("tensor", outputs), inputs, options.rootRank, seat_), options);
  }

  Work reduce_scatter(Tensors& outputs, Lists& inputs, const c10d::ReduceScatterOptions& options) override {
    return issue(
        calls::reduce_scatter(only("output", outputs), only("input_list", inputs), options.reduceOp, seat_),
        options);
  }

  Work reduce_scatter_single(at::Tensor& output, at::Tensor& input,
                             const c10d::ReduceScatterOptions& options) override {
    return issue(calls::reduce_scatter_single(output, input, options.reduceOp, seat_), options);
  }

  Work reduce_scatter_single_coalesced(Tensors& outputs, Tensors& inputs,
                                       const c10d::ReduceScatterOptions& options) override {
    return issue(calls::reduce_scatter_single_coalesced(outputs, inputs, options.reduceOp, seat_), options);
  }

  Work alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) override {
    return issue(calls::all_to_all(outputs, inputs, seat_), options);
  }

  Work all_to_all_single(at::Tensor& output, at::Tensor& input, std::vector<int64_t>& output_split_sizes,
                         std::vector<int64_t>& input_split_sizes,
                         const c10d::AllToAllOptions& options) override {
    return issue(calls::all_to_all_single(output, input, output_split_sizes, input_split_sizes, seat_),
                 options);
  }

  Work send(Tensors& tensors, int dst, int tag) override {
    expect_readable({"tensor", only("tensor", tensors)});
    return group_->send(tensors[0], checked_rank("dst", dst, seat_), checked_tag(tag), group_->timeout());
  }

  Work recv(Tensors& tensors, int src, int tag) override {
    expect_writable({"tensor", only("tensor", tensors)});
    return group_->receive(tensors[0], checked_rank("src", src, seat_), checked_tag(tag), group_->timeout());
  }

  Work recvAnysource(Tensors&, int) override {
    C10_THROW_ERROR(NotImplementedError, "Weft cannot receive from any source: give src");
  }

  // Only transfers on a GPU need it. Without it, batch_isend_irecv gives a work for each, as with Gloo.
  bool supportsCoalescing() const override { return at::hasCUDA(); }
  void startCoalescing() override { group_->start_coalescing(); }
  Work endCoalescing() override { return group_->end_coalescing(); }

  bool supportsShrinking() const override { return true; }

  c10::intrusive_ptr<c10d::Backend> shrink(const std::vector<int64_t>& excluded, int flags,
                                           const c10::intrusive_ptr<Options>& options) override {
    const Timeout timeout = options ? options->timeout : group_->timeout();
    return c10::make_intrusive<Backend>(group_->shrink(excluded, flags, timeout));
  }

  void waitForPendingWorks() override { group_->drain("weft:wait"); }
  void shutdown() override { group_->shut_down(); }
  void abort() override { group_->abort(); }
  c10d::ErrorType getError() override { return group_->state(); }

  const std::string getBackendName() const override { return "weft"; }
  uint64_t getSequenceNumberForGroup() override { return group_->calls_made(); }
  void setTimeout(Timeout timeout) override { group_->set_timeout(timeout); }

  c10::intrusive_ptr<Options> getBackendOptions() override {
    auto options = c10::make_intrusive<Options>(getBackendName(), group_->timeout());
    options->group_name = getGroupUid();
    options->group_desc = getGroupDesc();
    options->global_ranks_in_group.assign(group_->global_ranks().begin(), group_->global_ranks().end());
    return options;
  }

 private:
  template <typename CallOptions>
  Work issue(Call call, const CallOptions& options) {
    if constexpr (requires { options.config; })
      TORCH_CHECK_NOT_IMPLEMENTED(!options.config, "Weft's backend takes no config for a call");
    return group_->issue(std::move(call), options.asyncOp, options.timeout);
  }

  static int checked_tag(int tag) {
    TORCH_CHECK_VALUE(tag >= 0, "tag is ", tag, ", and must not be negative");
    return tag;
  }

  std::unique_ptr<Group> group_;
  Seat seat_;
};

}  // namespace weft::pytorch
