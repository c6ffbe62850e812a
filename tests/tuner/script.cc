#include "tuner/script.h"

#include <dlfcn.h>

#include "support/results.h"

namespace weft::test {
namespace {

Traffic traffic_seen;

}  // namespace

Script script;

void prefer(const FakeQuestion& question, int algorithm, int protocol) {
  if (question.costs == nullptr) {
    *question.algorithm = algorithm;
    *question.protocol = protocol;
  } else if (question.costs[algorithm][protocol] != NCCL_ALGO_PROTO_IGNORE) {
    question.costs[algorithm][protocol] = 0;
  }
}

Job tuned(Job job, const char* name) {
  job.settings.insert(job.settings.end(), {{"WEFT_PLUGIN_PATH", FAKES}, {"NCCL_TUNER_PLUGIN", name}});
  return job;
}

void* fake_symbol(const std::string& name, const std::string& symbol) {
  return dlsym(dlopen((FAKES "/libnccl-tuner-" + name + ".so").c_str(), RTLD_NOW), symbol.c_str());
}

Job watched(Job job) {
  job.route = Route::sockets;
  job.settings.push_back({"NCCL_NET_PLUGIN", FAKES "/libnccl-tuner-in-net.so"});
  return job;
}

Traffic traffic_of(const Member& member, const Call& call) {
  traffic_seen = {};
  check(member, call);
  return traffic_seen;
}

weftSchedule_t schedule_of(const Member& member, const char* collective, size_t count, ncclDataType_t type) {
  weftSchedule_t schedule = WEFT_SCHEDULE_INITIALIZER;
  schedule.algorithm = schedule.protocol = schedule.explanation = "nothing";
  EXPECT_OK(weftCommGetSchedule(member.comm, collective, count, type, &schedule));
  return schedule;
}

std::string cell_of(const weftSchedule_t& schedule) {
  return std::string(schedule.algorithm) + "/" + schedule.protocol;
}

std::string warnings_during(const std::function<void()>& body) {
  testing::internal::CaptureStderr();
  body();
  return testing::internal::GetCapturedStderr();
}

}  // namespace weft::test

using weft::test::script;

ncclResult_t fake_init(FakeInit init) {
  ++script.inits;
  if (script.init) script.init(init);
  return script.init_result;
}

ncclResult_t fake_adjust(FakeQuestion question) {
  ++script.questions;
  if (script.adjust) script.adjust(question);
  return script.adjust_result;
}

ncclResult_t fake_resize(FakeChoice choice) {
  if (script.resize) script.resize(choice);
  return script.resize_result;
}

ncclResult_t fake_finalize(void* context) {
  ++script.finalizes;
  if (script.finalize) script.finalize(context);
  return ncclSuccess;
}

void fake_net_sends(void* connection, size_t bytes) {
  weft::test::Traffic& seen = weft::test::traffic_seen;
  seen.bytes_by_connection[connection] += bytes;
  seen.largest_payload = std::max(seen.largest_payload, bytes / 1024 * 1024);
}
