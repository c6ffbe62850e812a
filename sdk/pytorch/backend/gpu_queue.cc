#include "gpu_queue.h"

#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <thread>

#include "flat.h"
#include "host_work.h"

namespace weft::pytorch {
namespace {

void keep_alive(const Tensors& tensors, c10::Stream stream) {
  const c10::impl::VirtualGuardImpl runtime(stream.device_type());
  for (const at::Tensor& tensor : tensors) runtime.recordDataPtrOnStream(tensor.storage().data_ptr(), stream);
}

void await_event(const c10::Event& event, Communicator& comm, const char* title, Timeout timeout) {
  Patience patience(timeout);
  without_gil([&] {
    while (!event.query() && patience.ask() == Patience::Verdict::go_on)
      std::this_thread::sleep_for(std::chrono::microseconds(50));
  });
  if (patience.verdict() == Patience::Verdict::interrupted) comm.stop(kInterrupted);
  if (patience.verdict() != Patience::Verdict::go_on) patience.give_up(title);
}

// As with NCCL, waiting orders the current stream, and holds the host only when it is given a timeout.
class GpuWork final : public c10d::Work {
 public:
  GpuWork(const Call& call, std::shared_ptr<Communicator> comm, c10::Stream stream, uint64_t sequence)
      : Work(comm->seat().rank, call.kind->type, call.kind->title, profiled_tensors(call)),
        title_(call.kind->title),
        outputs_(call.outputs),
        comm_(std::move(comm)),
        stream_(stream),
        sequence_(sequence) {}

  // With its stream current, which is where the future records its event.
  std::shared_ptr<const c10::Event> note_launch() {
    end_->record(stream_);
    future_ = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(),
                                                       std::vector<c10::Device>{stream_.device()});
    future_->markCompleted(c10::IValue(outputs_));
    finish();
    return end_;
  }

  bool wait(Timeout timeout) override {
    if (timeout != kNoTimeout) await_event(*end_, *comm_, title_, timeout);
    comm_->expect_healthy(title_);
    synchronize();
    return true;
  }

  void synchronize() override {
    end_->block(c10::impl::VirtualGuardImpl(stream_.device_type()).getStream(stream_.device()));
  }

  void blockCurrentStream() override { synchronize(); }
  bool isCompleted() override { return end_->query(); }
  bool isSuccess() const override { return comm_->state() == c10d::ErrorType::SUCCESS; }
  Tensors result() override { return outputs_; }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override { return future_; }
  uint64_t getSequencenumber() const override { return sequence_; }

 private:
  const char* title_;
  Tensors outputs_;
  std::shared_ptr<Communicator> comm_;
  c10::Stream stream_;
  uint64_t sequence_;
  std::shared_ptr<c10::Event> end_ = std::make_shared<c10::Event>(stream_.device_type());
  c10::intrusive_ptr<c10::ivalue::Future> future_;
};

}  // namespace

GpuQueue::GpuQueue(c10::Device device, std::shared_ptr<Communicator> comm)
    : device_(device),
      comm_(std::move(comm)),
      side_stream_(c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device)) {}

c10::intrusive_ptr<c10d::Work> GpuQueue::launch(const Call& call, bool beside, uint64_t sequence) {
  const std::lock_guard lock(mutex_);
  c10::Stream stream = c10::impl::VirtualGuardImpl(device_.type()).getStream(device_);
  if (beside) {
    c10::Event ready(device_.type());
    ready.record(stream);
    ready.block(stream = side_stream_);
  }
  // Copies that the call makes belong to this stream, whose order protects them.
  const c10::StreamGuard current(stream);
  keep_alive(call.inputs, stream);
  keep_alive(call.outputs, stream);
  auto work = c10::make_intrusive<GpuWork>(call, comm_, stream, sequence);
  Patience unused(kNoTimeout);
  comm_->run(call, unused, stream.native_handle());
  last_end_ = work->note_launch();
  return work;
}

std::function<void()> GpuQueue::drainer(const char* title, Timeout timeout) {
  const std::lock_guard lock(mutex_);
  return [end = last_end_, comm = comm_, title, timeout] {
    if (end) await_event(*end, *comm, title, timeout);
  };
}

Call transfer_together(const Kind& kind, std::vector<Transfer> transfers) {
  Call call{&kind};
  for (const Transfer& transfer : transfers)
    (transfer.is_send ? call.inputs : call.outputs).push_back(transfer.tensor);
  call.body = [transfers = std::move(transfers)](const Wire& wire, const Call&) {
    std::vector<Flat> buffers;
    buffers.reserve(transfers.size());
    for (const Transfer& one : transfers)
      buffers.emplace_back(one.tensor, one.is_send ? Flat::read : Flat::write);
    check(ncclGroupStart());
    for (size_t i = 0; i < transfers.size(); ++i) {  // The group's end repeats an error.
      const Flat& buffer = buffers[i];
      if (transfers[i].is_send) {
        ncclSend(buffer.data(), buffer.count(), buffer.type(), transfers[i].peer, wire.comm, wire.stream);
      } else {
        ncclRecv(buffer.data(), buffer.count(), buffer.type(), transfers[i].peer, wire.comm, wire.stream);
      }
    }
    check(ncclGroupEnd());
    for (size_t i = 0; i < transfers.size(); ++i) {
      if (!transfers[i].is_send) buffers[i].write_back();
    }
  };
  return call;
}

}  // namespace weft::pytorch
