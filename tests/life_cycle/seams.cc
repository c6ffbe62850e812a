#include "life_cycle/seams.h"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <weft/abi/net_v12.h>
#include <weft/abi/profiler_v5.h>
#include <weft/abi/tuner_v5.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <thread>

#include "gpu/emulator/emulator.h"
#include "life_cycle/sabotage.h"
#include "support/process.h"

namespace weft::test {
namespace {

enum class Effect { none, opens, closes, disconnects };

struct Seam {
  const char* name = nullptr;
  std::atomic<int> calls = 0;
  std::atomic<bool> fails = false;
  std::atomic<bool> traps = false;
  std::atomic<bool> holds = false;
};

// Nothing here allocates once the fakes are in place.
struct Seams {
  std::map<std::string, Seam> by_name;
  std::map<intptr_t, Seam*> closing_of_library;
  std::atomic<int64_t> open_objects = 0;
  std::mutex mutex;
  std::array<const Seam*, 4096> journal{};
  size_t noted = 0;
};
Seams& seams = *new Seams;  // Threads may outlive main.

Seam& make_seam(const std::string& name) {
  const auto made = seams.by_name.try_emplace(name).first;
  made->second.name = made->first.c_str();
  return made->second;
}

// Returns whether the call is to fail.
bool enter(Seam& seam) {
  {
    const std::lock_guard lock(seams.mutex);
    if (seams.noted < seams.journal.size() && (seams.noted == 0 || seams.journal[seams.noted - 1] != &seam))
      seams.journal[seams.noted++] = &seam;
  }
  ++seam.calls;
  if (seam.traps.exchange(false)) seam.holds.wait(true);
  return seam.fails || strikes(Victim::plugin_call, seam.name);
}

template <auto kSlot>
struct Spy;

template <typename Table, typename Result, typename... Args, Result (*Table::*kSlot)(Args...)>
struct Spy<kSlot> {
  static void install(Table& table, const char* name, Effect its_effect = Effect::none) {
    seam = &make_seam(name);
    effect = its_effect;
    inner = std::exchange(table.*kSlot, call);
  }

  static Result call(Args... args) {
    const bool fails = enter(*seam);
    // A net plugin whose start has failed is not tried again, which would end a sweep.
    std::optional<Truce> truce;
    if (seam->name == std::string_view("net.init")) truce.emplace();
    const bool goes_on = !fails || effect == Effect::closes || effect == Effect::disconnects;
    const Result result = goes_on && inner != nullptr ? inner(args...) : Result();
    if (effect == Effect::closes) --seams.open_objects;
    if constexpr (std::is_same_v<Result, gpu::Result>) {
      return fails ? gpu::Result::failed : result;
    } else {
      if (effect == Effect::opens && !fails && result == ncclSuccess) ++seams.open_objects;
      return fails ? ncclSystemError : result;
    }
  }

  static inline Seam* seam;
  static inline Effect effect;
  static inline Result (*inner)(Args...);
};

template <typename Table>
Table& fill_library(const std::string& kind, const char* file, const char* symbol, const Table& content) {
  void* library = dlopen((std::string(FAKES "/") + file).c_str(), RTLD_NOW);
  seams.closing_of_library[reinterpret_cast<intptr_t>(library)] = &make_seam(kind + ".dlclose");
  return *static_cast<Table*>(dlsym(library, symbol)) = content;
}

void install_net() {
  using Net = ncclNet_v12_t;
  const char* symbol = "ncclNetPlugin_v12";
  Net& net = fill_library("net", "libnccl-net-fake.so", symbol,
                          *static_cast<Net*>(dlsym(dlopen(SOCKET_PLUGIN, RTLD_NOW), symbol)));
  net.name = "FakeNet";
  static const auto describe = net.getProperties;
  net.getProperties = [](int device, ncclNetProperties_v12_t* properties) {
    const ncclResult_t result = describe(device, properties);
    properties->maxP2pBytes = std::min<size_t>(properties->maxP2pBytes, dialogue.largest_net_message);
    return result;
  };
  Spy<&Net::init>::install(net, "net.init", Effect::opens);
  Spy<&Net::devices>::install(net, "net.devices");
  Spy<&Net::getProperties>::install(net, "net.getProperties");
  Spy<&Net::listen>::install(net, "net.listen", Effect::opens);
  Spy<&Net::connect>::install(net, "net.connect");
  Spy<&Net::accept>::install(net, "net.accept");
  Spy<&Net::regMr>::install(net, "net.regMr", Effect::opens);
  Spy<&Net::isend>::install(net, "net.isend");
  Spy<&Net::irecv>::install(net, "net.irecv");
  Spy<&Net::deregMr>::install(net, "net.deregMr", Effect::closes);
  Spy<&Net::closeSend>::install(net, "net.closeSend", Effect::disconnects);
  Spy<&Net::closeRecv>::install(net, "net.closeRecv", Effect::disconnects);
  Spy<&Net::closeListen>::install(net, "net.closeListen", Effect::closes);
  Spy<&Net::finalize>::install(net, "net.finalize", Effect::closes);
  setenv("NCCL_NET_PLUGIN", "fake", 0);
}

void install_tuner() {
  using Tuner = ncclTuner_v5_t;
  Tuner& tuner = fill_library("tuner", "libnccl-tuner-fake.so", "ncclTunerPlugin_v5", Tuner{"FakeTuner"});
  tuner.getCollInfo = [](void*, ncclFunc_t, size_t, int, float**, int, int, int registered, int*) {
    dialogue.buffers_are_registered = registered;
    return ncclSuccess;
  };
  Spy<&Tuner::init>::install(tuner, "tuner.init", Effect::opens);
  Spy<&Tuner::getCollInfo>::install(tuner, "tuner.getCollInfo");
  Spy<&Tuner::finalize>::install(tuner, "tuner.finalize", Effect::closes);
  setenv("NCCL_TUNER_PLUGIN", "fake", 0);
}

void install_profiler() {
  using Profiler = ncclProfiler_v5_t;
  const auto init = [](void** context, uint64_t, int* mask, const char*, int, int, int, ncclDebugLogger_t) {
    *context = &seams;
    std::atomic_ref(*mask).store(ncclProfileColl);
    return ncclSuccess;
  };
  const auto start = [](void*, void** event, ncclProfilerEventDescr_v5_t* descriptor) {
    if (descriptor->type == ncclProfileColl) dialogue.warps = descriptor->coll.nWarps;
    *event = &seams;
    return ncclSuccess;
  };
  Profiler& profiler = fill_library("profiler", "libnccl-profiler-fake.so", "ncclProfiler_v5",
                                    Profiler{"FakeProfiler", init, start});
  Spy<&Profiler::init>::install(profiler, "profiler.init", Effect::opens);
  Spy<&Profiler::startEvent>::install(profiler, "profiler.startEvent");
  Spy<&Profiler::stopEvent>::install(profiler, "profiler.stopEvent");
  Spy<&Profiler::finalize>::install(profiler, "profiler.finalize", Effect::closes);
  setenv("NCCL_PROFILER_PLUGIN", "fake", 0);
}

void install_device() {
  using gpu::Module;
  Module& module = fill_library("device", "libweft-gpu-hip.so", gpu::kModuleSymbol, emulator::module());
  Spy<&Module::prepare>::install(module, "device.prepare");
  Spy<&Module::set_device>::install(module, "device.set_device");
  Spy<&Module::allocate>::install(module, "device.allocate");
  Spy<&Module::launch>::install(module, "device.launch");
  Spy<&Module::release>::install(module, "device.release", Effect::disconnects);
}

}  // namespace

Job with_fakes(Job job) {
  job.prepare = [then = job.prepare](int rank) {
    install_net();
    install_tuner();
    install_profiler();
    if (on_gpu()) install_device();
    setenv("WEFT_PLUGIN_PATH", FAKES, 1);
    if (then) then(rank);
  };
  return job;
}

std::vector<std::string> take_calls(const std::vector<std::string>& prefixes) {
  const std::lock_guard lock(seams.mutex);
  std::vector<std::string> calls;
  for (const Seam* seam : std::span(seams.journal.data(), std::exchange(seams.noted, 0))) {
    const std::string call = seam->name;
    const bool is_wanted = std::any_of(prefixes.begin(), prefixes.end(),
                                       [&](const std::string& prefix) { return call.starts_with(prefix); });
    if (is_wanted && (calls.empty() || calls.back() != call)) calls.push_back(call);
  }
  return calls;
}

int times_called(const std::string& call) { return seams.by_name.at(call).calls; }

Failing::Failing(std::string call) : call_(std::move(call)) { seams.by_name.at(call_).fails = true; }

Failing::~Failing() { seams.by_name.at(call_).fails = false; }

Stuck::Stuck(std::string call) : call_(std::move(call)) {
  seams.by_name.at(call_).holds = true;
  seams.by_name.at(call_).traps = true;
}

Stuck::~Stuck() {
  Seam& seam = seams.by_name.at(call_);
  seam.traps = false;
  seam.holds = false;
  seam.holds.notify_all();
}

void Stuck::await_caller() const {
  EXPECT_TRUE(eventually([&] { return !seams.by_name.at(call_).traps; })) << "nobody calls " << call_;
}

int64_t open_plugin_objects() { return seams.open_objects; }

void note_library_closed(intptr_t library) {
  const auto known = seams.closing_of_library.find(library);
  if (known == seams.closing_of_library.end()) return;
  const std::lock_guard lock(seams.mutex);
  if (seams.noted < seams.journal.size()) seams.journal[seams.noted++] = known->second;
}

}  // namespace weft::test
