// Host streams, and waiting without one.
#include "api/boundary.h"
#include "host/batch.h"

using namespace weft;
using namespace weft::api;

ncclResult_t weftStreamCreate(weftStream_t* stream) {
  return c_boundary([&] {
    *non_null(stream, "stream") = nullptr;
    *stream = reinterpret_cast<weftStream_t>(Streams::add(std::make_unique<host::Stream>()).handle());
  });
}

ncclResult_t weftStreamDestroy(weftStream_t stream) {
  return c_boundary([&] {
    if (stream != nullptr) live_stream(stream).close();
  });
}

ncclResult_t weftStreamSynchronize(weftStream_t stream, int64_t timeoutMs) {
  return c_boundary([&] {
    if (stream == nullptr) return ncclSuccess;            // Its calls were complete on return.
    constexpr int64_t kAsGoodAsNever = int64_t{1} << 40;  // Much more would overflow the clock.
    std::optional<std::chrono::milliseconds> limit;
    if (timeoutMs >= 0 && timeoutMs < kAsGoodAsNever) limit.emplace(timeoutMs);
    return live_stream(stream)->synchronize(limit) ? ncclSuccess : ncclTimeout;
  });
}

ncclResult_t weftStreamAddCallback(weftStream_t stream, weftStreamCallback_t callback, void* userData) {
  return c_boundary([&] {
    non_null(callback, "callback");
    live_stream(stream)->enqueue_callback([=](ncclResult_t result) { callback(result, userData); });
  });
}

ncclResult_t weftSetWaitCallback(weftWaitCallback_t callback, void* userData) {
  host::set_wait_callback(callback, userData);
  return ncclSuccess;
}
