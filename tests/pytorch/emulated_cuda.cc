// Makes a GPU of the emulator PyTorch's "cuda:0", with just the streams, events and operators that the
// backend needs. Memory is never freed, and a copy runs on the host once its stream has drained.
#include <ATen/EmptyTensor.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_native.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <dlfcn.h>
#include <torch/library.h>

#include <array>
#include <set>

#include "gpu/emulator/control.h"

namespace {

namespace emulator = weft::test::emulator;
using weft::gpu::Result;

const c10::Device kGpu(c10::kCUDA, 0);
constexpr c10::StreamId kPooled = 2;  // The test has streams 0 and 1.

const weft::gpu::Module* gpu;
const emulator::Control* control;
std::array<weft::gpu::Stream, kPooled + 1> streams;
thread_local c10::StreamId current = 0;
std::set<std::pair<const void*, c10::StreamId>> uses;

void check(Result result) { TORCH_CHECK(result == Result::success, gpu->last_error()); }

c10::Stream numbered(c10::StreamId id) { return c10::Stream(c10::Stream::UNSAFE, kGpu, id); }

struct Runtime final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return c10::kCUDA; }
  c10::DeviceIndex deviceCount() const noexcept override { return 1; }
  c10::Device getDevice() const override { return kGpu; }
  c10::Device exchangeDevice(c10::Device) const override { return kGpu; }
  void setDevice(c10::Device) const override {}
  void uncheckedSetDevice(c10::Device) const noexcept override {}

  c10::Stream getStream(c10::Device) const override { return numbered(current); }
  c10::Stream getStreamFromGlobalPool(c10::Device, bool) const override { return numbered(kPooled); }
  c10::Stream exchangeStream(c10::Stream next) const override {
    return numbered(std::exchange(current, next.id()));
  }
  void* getStreamNativeHandle(const c10::Stream stream) const override { return streams.at(stream.id()); }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex, c10::EventFlag) const override {
    if (*event == nullptr) check(gpu->create_event(0, event));
    check(gpu->record_event(0, *event, streams.at(stream.id())));
  }
  void block(void* event, const c10::Stream& stream) const override {
    check(gpu->wait_event(0, streams.at(stream.id()), event));
  }
  bool queryEvent(void* event) const override { return gpu->query_event(0, event) == Result::success; }
  void destroyEvent(void* event, c10::DeviceIndex) const noexcept override { gpu->destroy_event(0, event); }

  void recordDataPtrOnStream(const c10::DataPtr& data, const c10::Stream& stream) const override {
    uses.emplace(data.get(), stream.id());
  }
};

struct Memory final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    void* data = nullptr;
    if (bytes > 0) check(gpu->allocate(0, weft::gpu::Memory::device, bytes, &data));
    return {data, kGpu};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
} memory;

at::Tensor empty(c10::IntArrayRef sizes, std::optional<at::ScalarType> type, std::optional<at::Layout>,
                 std::optional<at::Device>, std::optional<bool>, std::optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(sizes, &memory, c10::DispatchKeySet(c10::DispatchKey::CUDA),
                                   type.value_or(at::kFloat), format);
}

at::Tensor on_host(const at::Tensor& tensor) {
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(), tensor.scalar_type());
}

at::Tensor& copy(at::Tensor& to, const at::Tensor& from, bool) {
  check(gpu->synchronize(0, streams.at(current)));
  if (to.numel() > 0) on_host(to).copy_(on_host(from));
  return to;
}

void start(const std::string& module) {
  void* library = dlopen(module.c_str(), RTLD_NOW);
  TORCH_CHECK(library != nullptr, dlerror());
  gpu = static_cast<const weft::gpu::Module*>(dlsym(library, weft::gpu::kModuleSymbol));
  control = static_cast<const emulator::Control*>(dlsym(library, emulator::kControlSymbol));
  weft::gpu::DeviceInfo info;
  check(gpu->prepare(0, &info));
  for (weft::gpu::Stream& stream : streams) check(gpu->create_stream(0, &stream));
  const c10::impl::DeviceGuardImplRegistrar registered(c10::kCUDA, new Runtime);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, CUDA, library) {
  library.impl("empty.memory_format", empty);
  library.impl("copy_", copy);
  library.impl("view", at::native::view);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
}

TORCH_LIBRARY(emulated, library) {
  library.def("start", start);
  library.def("upload", [](const at::Tensor& tensor) {
    return empty(tensor.sizes(), tensor.scalar_type(), {}, {}, {}, {}).copy_(tensor);
  });
  library.def("use_stream", [](int64_t id) { current = id; });
  library.def("hold", [](int64_t id) { control->hold(0, streams.at(id)); });
  library.def("let_go", [](int64_t id) { control->let_go(0, streams.at(id)); });
  library.def("is_kept_for_pooled_stream", [](const at::Tensor& tensor) {
    return uses.contains({tensor.storage().data(), kPooled});
  });
}
