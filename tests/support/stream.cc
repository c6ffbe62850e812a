#include "support/stream.h"

#include <weft.h>

#include <map>
#include <thread>

#include "support/results.h"

namespace weft::test {
namespace {

const Stream& threads_stream(int device) {
  thread_local std::map<int, Stream> streams;
  return streams.try_emplace(device, device).first->second;
}

}  // namespace

Stream::Stream(int device) : device_(device) {
  if (on_gpu()) {
    expect_done(runtime().create_stream(device, &stream_));
  } else {
    weftStream_t stream = nullptr;
    EXPECT_OK(weftStreamCreate(&stream));
    stream_ = stream;
  }
}

Stream::~Stream() {
  if (on_gpu()) {
    wait();
    expect_done(runtime().destroy_stream(device_, stream_));
  } else {
    EXPECT_OK(weftStreamDestroy(static_cast<weftStream_t>(stream_)));
  }
}

ncclResult_t Stream::wait(int64_t timeout_ms) const {
  using namespace std::chrono;
  if (!on_gpu()) return weftStreamSynchronize(static_cast<weftStream_t>(stream_), timeout_ms);
  if (timeout_ms < 0) {
    expect_done(runtime().synchronize(device_, stream_));
    return ncclSuccess;
  }
  gpu::Event event = nullptr;
  expect_done(runtime().create_event(device_, &event));
  expect_done(runtime().record_event(device_, event, stream_));
  const auto is_busy = [&] { return runtime().query_event(device_, event) == gpu::Result::not_ready; };
  for (int64_t waited_ms = 0; waited_ms < timeout_ms && is_busy(); ++waited_ms)
    std::this_thread::sleep_for(1ms);
  const ncclResult_t result = is_busy() ? ncclTimeout : wait();
  expect_done(runtime().destroy_event(device_, event));
  return result;
}

ncclResult_t Stream::wait(const Member& member) const {
  ncclResult_t result = wait();
  if (!on_gpu()) return result;
  const ncclResult_t polled = ncclCommGetAsyncError(member.comm, &result);
  return polled == ncclSuccess ? result : polled;
}

void* usual_stream(const Member& member) { return on_gpu() ? threads_stream(member.device).get() : nullptr; }

ncclResult_t finish(ncclResult_t result, const Member& member) {
  return on_gpu() && result == ncclSuccess ? threads_stream(member.device).wait(member) : result;
}

void drain(const Member& member) {
  if (on_gpu()) threads_stream(member.device).wait();
}

}  // namespace weft::test
