// Jobs to record, and ways to look at their recordings.
#pragma once

#include <filesystem>

#include "cli/shell.h"
#include "replay/divergence.h"
#include "support/ranks.h"

namespace weft::test {

namespace fs = std::filesystem;
namespace recorded = cli::recorded;

using testing::AllOf;
using testing::AnyOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

using Lines = std::vector<std::string>;

inline constexpr const char* kHostileName = "tp \"0\"\\é</script>/../\n\x1b[2J";

class RecordingTest : public ShellTest {
 protected:
  // It records to `files_`.
  Job job_of(int ranks) const;

  void copy_sample() const;

  const fs::path files_ = folder_ / "job";
};

void ok(ncclResult_t result, int line = __builtin_LINE());
ncclResult_t sum(ncclComm_t comm, size_t count, ncclDataType_t type = ncclInt32, ncclRedOp_t op = ncclSum);
ncclComm_t split(ncclComm_t parent, int color, int key, const char* name);

// For three ranks: every call that can be replayed. It made the sample of version 1.
void make_every_call(Rank& self);

recorded::Job read_folder(const fs::path& folder);
std::vector<fs::path> files_in(const fs::path& folder);
std::string content_of(const fs::path& file);
void rewrite(const fs::path& file, const std::string& content);

// The calls of one of the job's ranks, as "NAME: CALL", with "+" before one that is grouped with the last.
Lines calls_of(const recorded::Job& job, int rank);

}  // namespace weft::test
