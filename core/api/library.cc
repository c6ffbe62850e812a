// The version, the error texts, and a dump of a rank.
#include <array>

#include "api/boundary.h"

using namespace weft;
using namespace weft::api;

ncclResult_t ncclGetVersion(int* version) {
  return c_boundary([&] { *non_null(version, "version") = NCCL_VERSION_CODE; });
}

const char* ncclGetErrorString(ncclResult_t result) {
  static constexpr std::array<const char*, ncclNumResults> kTexts{
      "no error",
      "a GPU runtime call failed (ncclGetLastError has the details)",
      "a system call failed (ncclGetLastError has the details)",
      "internal error (ncclGetLastError has the details)",
      "invalid argument (ncclGetLastError has the details)",
      "invalid usage (ncclGetLastError has the details)",
      "another rank failed, or the network did (ncclGetLastError has the details)",
      "in progress",
      "timed out (ncclGetLastError has the details)",
  };
  const auto index = static_cast<size_t>(result);
  return index < kTexts.size() ? kTexts[index] : "unknown result code";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return last_error(); }

ncclResult_t ncclCommDump(ncclComm_t comm, std::unordered_map<std::string, std::string>& map) {
  return c_boundary([&] {
    const Comms::Ref ref = initialized(comm);
    map["commHash"] = fmt::format(R"("{:x}")", ref->id());
    map["rank"] = std::to_string(ref->rank());
    map["nRanks"] = std::to_string(ref->size());
    map["cudaDev"] = std::to_string(ref->device() != nullptr ? ref->device()->number() : -1);
    map["asyncError"] = std::to_string(ref->state());
    map["collectivesIssued"] = std::to_string(ref->collectives().issued);
    map["collectivesCompleted"] = std::to_string(ref->collectives().completed);
  });
}
