// The Socket table: TCP behind net ABI v12. It has no threads, so transfers advance only inside its calls.
#include <weft/abi/net_v12.h>

#include <atomic>

#include "connection.h"
#include "context.h"

namespace weft::tcp {
namespace {

constexpr int kMostConnections = 65536;

std::atomic<ncclDebugLogger_t> host_logger = nullptr;

ncclResult_t warn(ncclResult_t code, const char* text) {
  if (const ncclDebugLogger_t logger = host_logger.load()) {
    logger(NCCL_LOG_WARN, NCCL_ALL, "net-socket", __LINE__, "%s", text);
  }
  return code;
}

// The table's entry for a function that throws.
template <auto kFunction, typename... Args>
ncclResult_t entry(Args... args) {
  try {
    kFunction(args...);
    return ncclSuccess;
  } catch (const Error& error) {
    return warn(error.code(), error.what());
  } catch (const std::invalid_argument& bad_setting) {
    return warn(ncclInvalidUsage, bad_setting.what());
  } catch (const std::exception& error) {
    return warn(ncclSystemError, error.what());
  }
}

void init(void** context, uint64_t /*communicator*/, ncclNetCommConfig_v12_t* /*config*/,
          ncclDebugLogger_t logger, ncclProfilerCallback_t /*profiler*/) {
  host_logger = logger;
  *context = new Context;
}

void count_devices(int* count) { *count = static_cast<int>(current_devices()->size()); }

void get_properties(int index, ncclNetProperties_v12_t* properties) {
  const std::shared_ptr<Devices> devices = current_devices();
  Device& device = device_at(*devices, index);
  *properties = {.name = device.name.data(),
                 .pciPath = device.pci_path.empty() ? nullptr : device.pci_path.data(),
                 .guid = static_cast<uint64_t>(index),
                 .ptrSupport = NCCL_PTR_HOST,
                 .speed = device.megabits_per_second,
                 .maxComms = kMostConnections,
                 .maxRecvs = 1,
                 .netDeviceType = NCCL_NET_DEVICE_HOST,
                 .netDeviceVersion = NCCL_NET_DEVICE_INVALID_VERSION,
                 .vProps = {.ndevs = 1, .devs = {index}},
                 .maxP2pBytes = kLargestMessage,
                 .maxCollBytes = kLargestMessage,
                 .maxMultiRequestSize = 1,
                 .railId = NCCL_NET_ID_UNDEF,
                 .planeId = NCCL_NET_ID_UNDEF};
}

void listen(void* context, int device, void* handle, void** listener) {
  std::unique_ptr<Listener> made = static_cast<Context*>(context)->listen(device);
  std::memcpy(handle, &made->handle(), sizeof(Handle));
  *listener = made.release();
}

template <typename End>
Connection* connection_over(std::optional<Socket> socket) {
  return socket ? new End(std::move(*socket)) : nullptr;
}

void connect(void* context, int device, void* handle_bytes, void** sender,
             ncclNetDeviceHandle_v12_t** /*offload*/) {
  Handle handle;
  std::memcpy(&handle, handle_bytes, sizeof handle);
  *sender = connection_over<Sender>(static_cast<Context*>(context)->connect(device, handle));
}

void accept(void* listener, void** receiver, ncclNetDeviceHandle_v12_t** /*offload*/) {
  *receiver = connection_over<Receiver>(static_cast<Listener*>(listener)->poll());
}

void register_memory(void* /*connection*/, void* /*data*/, size_t /*size*/, int type, void** memory) {
  if (type != NCCL_PTR_HOST) throw Error(ncclInvalidArgument, "sockets take host memory only");
  *memory = nullptr;
}

void deregister_memory(void* /*connection*/, void* /*memory*/) {}

void isend(void* sender, void* data, size_t size, int /*tag*/, void* /*memory*/, void* /*profiler_handle*/,
           void** request) {
  if (size > kLargestMessage) {
    throw Error(ncclInvalidArgument, "a message of " + std::to_string(size) + " bytes exceeds maxP2pBytes");
  }
  *request = static_cast<Connection*>(sender)->post(data, size);
}

void irecv(void* receiver, int count, void** data, size_t* sizes, int* /*tags*/, void** /*memories*/,
           void** /*profiler_handles*/, void** request) {
  if (count != 1) throw Error(ncclInvalidArgument, "a receive takes 1 buffer, not " + std::to_string(count));
  *request = static_cast<Connection*>(receiver)->post(data[0], std::min(sizes[0], kLargestMessage));
}

// Host memory needs no flush.
void iflush(void* /*receiver*/, int /*count*/, void** /*data*/, int* /*sizes*/, void** /*memories*/,
            void** request) {
  *request = nullptr;
}

void test(void* opaque, int* done, int* sizes) {
  *done = 0;
  auto* request = static_cast<Request*>(opaque);
  if (request == nullptr || request->connection == nullptr) {
    throw Error(ncclInvalidArgument, "test was given a request that is not open");
  }
  const std::optional<size_t> size = request->connection->test(*request);
  if (!size) return;
  *done = 1;
  if (sizes != nullptr) sizes[0] = static_cast<int>(*size);
}

template <typename Object>
void destroy(void* object) {
  delete static_cast<Object*>(object);
}

constexpr ncclNet_v12_t kTable{.name = "Socket",
                               .init = entry<init>,
                               .devices = entry<count_devices>,
                               .getProperties = entry<get_properties>,
                               .listen = entry<listen>,
                               .connect = entry<connect>,
                               .accept = entry<accept>,
                               .regMr = entry<register_memory>,
                               .deregMr = entry<deregister_memory>,
                               .isend = entry<isend>,
                               .irecv = entry<irecv>,
                               .iflush = entry<iflush>,
                               .test = entry<test>,
                               .closeSend = entry<destroy<Connection>>,
                               .closeRecv = entry<destroy<Connection>>,
                               .closeListen = entry<destroy<Listener>>,
                               .finalize = entry<destroy<Context>>};

}  // namespace
}  // namespace weft::tcp

extern "C" {
// Not const: a host may fill the slots that are null.
[[gnu::visibility("default")]] constinit ncclNet_v12_t ncclNetPlugin_v12 = weft::tcp::kTable;
}
