// The SDK's wrapper, called as hosts of different ages call it.
#include <gmock/gmock.h>

#include <weft/sdk/profiler.hpp>

namespace {

std::vector<std::string> heard;

struct Listener {
  static constexpr int kEvents = ncclProfileColl;

  explicit Listener(const weft::sdk::ProfilerJob& job) { heard.push_back("job " + job.name); }
  Listener(const Listener&) = delete;
  ~Listener() { heard.emplace_back("end"); }

  weft::sdk::EventId start(const weft::sdk::Event& event, weft::sdk::EventId parent) {
    if (event.type == ncclProfileP2p) throw std::runtime_error("no transfers");
    if (event.type == ncclProfileColl) {
      heard.push_back(std::string(event.coll.func) + " " + event.coll.datatype + " " + event.coll.proto +
                      " " + std::to_string(event.coll.nChannels) + " under " + std::to_string(parent));
    }
    return ++last_id;
  }
  void stop(weft::sdk::EventId id) const {
    heard.push_back("stop " + std::to_string(id) + " of " + std::to_string(last_id));
  }

  weft::sdk::EventId last_id = 0;
};

}  // namespace

WEFT_EXPORT_PROFILER(Listener, "listener");

namespace {

TEST(ProfilerWrapper, LiftsTheOldestEventsAndKeepsCommunicatorsApart) {
  heard.clear();
  int mask = 0;
  void* first = nullptr;
  void* second = nullptr;
  ASSERT_EQ(ncclProfiler_v1.init(&first, &mask), ncclSuccess);
  ASSERT_EQ(ncclProfiler_v4.init(&second, &mask, "named", 1, 1, 2, 0, nullptr), ncclSuccess);
  EXPECT_EQ(mask, ncclProfileColl);

  ncclProfilerEventDescr_v1_t event{.type = ncclProfileGroup};
  void* group = nullptr;
  void* call = nullptr;
  EXPECT_EQ(ncclProfiler_v1.startEvent(first, &group, &event), ncclSuccess);
  event = {.type = ncclProfileColl, .parentObj = group};
  event.coll.func = 4;
  event.coll.datatype = ncclBfloat16;
  event.coll.proto = 200;
  event.coll.nMaxChannels = 3;
  for (void* context : {first, second}) {
    EXPECT_EQ(ncclProfiler_v1.startEvent(context, &call, &event), ncclSuccess);
    EXPECT_EQ(ncclProfiler_v1.stopEvent(call), ncclSuccess);
    EXPECT_EQ(ncclProfiler_v1.finalize(context), ncclSuccess);
  }
  EXPECT_EQ(ncclProfiler_v1.stopEvent(group), ncclSuccess);
  EXPECT_THAT(heard, testing::ElementsAre("job ", "job named", "AllReduce ncclBfloat16 Unknown 3 under 1",
                                          "stop 2 of 2", "end", "AllReduce ncclBfloat16 Unknown 3 under 0",
                                          "stop 1 of 1", "end"));
}

TEST(ProfilerWrapper, LetsNoExceptionOutAndNoForeignEventIn) {
  int mask = 0;
  void* context = nullptr;
  ASSERT_EQ(ncclProfiler_v5.init(&context, 1, &mask, nullptr, 1, 2, 0, nullptr), ncclSuccess);
  ncclProfilerEventDescr_v5_t event{.type = ncclProfileP2p};
  void* handle = &event;
  EXPECT_EQ(ncclProfiler_v5.startEvent(context, &handle, &event), ncclSystemError);
  EXPECT_EQ(handle, nullptr);
  event.type = ncclProfileProxyOp;
  for (const pid_t origin : {getpid(), getppid()}) {
    event.proxyOp.pid = origin;
    EXPECT_EQ(ncclProfiler_v5.startEvent(context, &handle, &event), ncclSuccess);
    EXPECT_EQ(handle != nullptr, origin == getpid());
  }
  EXPECT_EQ(ncclProfiler_v5.finalize(context), ncclSuccess);
}

}  // namespace
