#include "replay/jobs.h"

#include <weft.h>

#include <fstream>
#include <sstream>

#include "replay/words.h"

namespace weft::test {
namespace {

void make_collectives(const Rank& self, char* in, char* out) {
  ncclComm_t comm = self.comm;
  ok(ncclAllReduce(in, out, 1000, ncclBfloat16, ncclAvg, comm, nullptr));
  ok(ncclReduce(in, in, 33, ncclFloat64, ncclMax, 2, comm, nullptr));
  ok(ncclBcast(in, 77, ncclInt8, 1, comm, nullptr));
  ok(ncclAllGather(out + self.rank * 40, out, 10, ncclInt32, comm, nullptr));
  ok(ncclReduceScatter(in, in + self.rank * 10, 5, ncclFloat16, ncclProd, comm, nullptr));
  ok(ncclAlltoAll(in, out, 9, ncclUint64, comm, nullptr));
  ok(ncclGather(in, out, 6, ncclFloat32, 1, comm, nullptr));
  ok(ncclScatter(in, out, 7, ncclFloat32, 2, comm, nullptr));
  const size_t own = self.rank;
  const size_t sent[] = {own, own + 3, own + 6};
  const size_t received[] = {3 * own, 3 * own + 1, 3 * own + 2};
  const size_t places[] = {0, 20, 40};
  ok(ncclAlltoAllv(in, sent, places, out, received, places, ncclInt32, comm, nullptr));
  ok(weftBarrier(comm, nullptr));
  ok(sum(comm, 0));

  float factor = 2;
  ncclRedOp_t op = ncclSum;
  ok(ncclRedOpCreatePreMulSum(&op, &factor, ncclFloat32, ncclScalarHostImmediate, comm));
  ok(sum(comm, 12, ncclFloat32, op));
}

}  // namespace

Job RecordingTest::job_of(int ranks) const {
  return {.ranks = ranks,
          .device = Device::host,
          .settings = {{"NCCL_PROFILER_PLUGIN", "record"}, {"WEFT_OUTPUT_DIR", files_.c_str()}}};
}

void RecordingTest::copy_sample() const { fs::copy(SAMPLE, files_); }

void ok(ncclResult_t result, int line) {
  EXPECT_EQ(result, ncclSuccess) << "line " << line << ": " << ncclGetLastError(nullptr);
}

ncclResult_t sum(ncclComm_t comm, size_t count, ncclDataType_t type, ncclRedOp_t op) {
  std::vector<uint64_t> numbers(count);
  return ncclAllReduce(numbers.data(), numbers.data(), count, type, op, comm, nullptr);
}

ncclComm_t split(ncclComm_t parent, int color, int key, const char* name) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.commName = name;
  ncclComm_t child = nullptr;
  ok(ncclCommSplit(parent, color, key, &child, &config));
  return child;
}

void make_every_call(Rank& self) {
  std::vector<char> in(4096);
  std::vector<char> out(4096);
  make_collectives(self, in.data(), out.data());

  ncclComm_t pair = split(self.comm, self.rank == 1 ? NCCL_SPLIT_NOCOLOR : 0, -self.rank, "pair");
  ok(ncclGroupStart());
  ok(ncclSend(in.data(), 100 + self.rank, ncclInt8, (self.rank + 1) % 3, self.comm, nullptr));
  ok(ncclRecv(out.data(), 100 + (self.rank + 2) % 3, ncclInt8, (self.rank + 2) % 3, self.comm, nullptr));
  if (pair != nullptr) ok(ncclBcast(&out[1024], 5, ncclInt64, 0, pair, nullptr));
  ok(ncclGroupEnd());
  ok(ncclCommDestroy(pair));
  ok(ncclCommSuspend(self.comm, NCCL_SUSPEND_MEM));
  ok(ncclCommResume(self.comm));

  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  ncclComm_t small = nullptr;
  int excluded = 2;
  config.commName = "small";
  if (self.rank != excluded) {
    ok(ncclCommShrink(self.comm, &excluded, 1, &small, &config, NCCL_SHRINK_DEFAULT));
    ok(sum(small, 3));
  }
  ncclUniqueId id{};
  if (self.rank == 0) ok(ncclCommGetUniqueId(small, &id));
  ok(ncclBcast(&id, sizeof id, ncclUint8, 0, self.comm, nullptr));
  ncclComm_t grown = nullptr;
  config.commName = "grown";
  ok(ncclCommGrow(small, 3, &id, small != nullptr ? -1 : 2, &grown, &config));
  ok(sum(grown, 4));
  ok(ncclCommFinalize(grown));
  ok(ncclCommDestroy(grown));
  ok(ncclCommDestroy(small));
}

recorded::Job read_folder(const fs::path& folder) { return recorded::read_job({&folder, 1}); }

std::vector<fs::path> files_in(const fs::path& folder) {
  std::vector<fs::path> files(fs::directory_iterator(folder), fs::directory_iterator{});
  std::sort(files.begin(), files.end());
  return files;
}

std::string content_of(const fs::path& file) {
  std::ostringstream content;
  content << std::ifstream(file).rdbuf();
  return content.str();
}

void rewrite(const fs::path& file, const std::string& content) { std::ofstream(file) << content; }

Lines calls_of(const recorded::Job& job, int rank) {
  Lines lines;
  for (const auto& process : job.processes) {
    uint32_t group = 0;
    for (const recorded::Call& call : process->calls) {
      if (call.seat->communicator->job_ranks[call.seat->rank] != rank) continue;
      const bool is_grouped = std::exchange(group, call.group) == call.group && group != 0;
      std::string line = (is_grouped ? "+" : "") + call.seat->name + ": ";
      line += call.func == weftFuncSplit ? "Split" : recorded::describe(call);
      if (call.in_place && call.count > 0) line += " in place";
      for (int i = 0; call.counts != nullptr && i < 2 * call.seat->ranks; ++i)
        line += " " + std::to_string(call.counts[i]);
      lines.push_back(line);
    }
  }
  return lines;
}

}  // namespace weft::test
