// The version and the error texts.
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
