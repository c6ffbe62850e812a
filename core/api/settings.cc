// Reading Weft's settings.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <utility>

#include "api/boundary.h"
#include "base/log.h"
#include "base/param_list.h"
#include "base/params.h"
#include "base/per_thread.h"
#include "plugin/env.h"

using namespace weft;
using namespace weft::api;

namespace {

// What each function last returned to this thread.
struct ParamAnswers {
  std::string by_handle, by_key;
  std::vector<const char*> keys;
};

const Param& named_param(const char* key) {
  const Param* param = find_param(non_null(key, "key"));
  if (param == nullptr) fail(ncclInvalidArgument, "key {} names no setting", key);
  return *param;
}

const Param& bound_param(ncclParamHandle_t handle) {
  const auto* param = reinterpret_cast<const Param*>(non_null(handle, "h"));
  const auto all = all_params();
  if (std::find(all.begin(), all.end(), param) == all.end())
    fail(ncclInvalidArgument, "h {} is not from ncclParamBind", static_cast<void*>(handle));
  return *param;
}

Param::Reading read_param(const Param& param) {
  plugin::open_env();
  return param.read();
}

bool is_text(const Param& param) {
  return param.type() == Param::Type::text || param.type() == Param::Type::secret;
}

int64_t number_of(const Param& param) {
  if (is_text(param)) fail(ncclInvalidArgument, "{} is a text, not a number", param.name());
  return read_param(param).number.value_or(NCCL_CONFIG_UNDEF_INT);
}

template <typename T>
ncclResult_t get_number(ncclParamHandle_t handle, T* out) {
  return c_boundary([&] {
    const Param& param = bound_param(handle);
    const int64_t number = number_of(param);
    const bool is_whole_mask = param.type() == Param::Type::mask && sizeof(T) == sizeof number;
    if (!std::in_range<T>(number) && !is_whole_mask)
      fail(ncclInvalidArgument, "{} is {}, which the type cannot hold", param.name(), number);
    *non_null(out, "out") = static_cast<T>(number);
  });
}

template <typename T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// In the types that NCCL has for them.
std::string raw_value(const Param& param) {
  if (is_text(param)) return read_param(param).text + '\0';
  const int64_t number = number_of(param);
  if (param.type() == Param::Type::flag) return bytes_of(number != 0);
  return param.type() == Param::Type::choice ? bytes_of(static_cast<int>(number)) : bytes_of(number);
}

}  // namespace

ncclResult_t ncclParamBind(ncclParamHandle_t* out, const char* key) {
  return c_boundary([&] {
    non_null(out, "out");
    *out = reinterpret_cast<ncclParamHandle_t>(const_cast<Param*>(&named_param(key)));
  });
}

ncclResult_t ncclParamGetI8(ncclParamHandle_t h, int8_t* out) { return get_number(h, out); }
ncclResult_t ncclParamGetI16(ncclParamHandle_t h, int16_t* out) { return get_number(h, out); }
ncclResult_t ncclParamGetI32(ncclParamHandle_t h, int32_t* out) { return get_number(h, out); }
ncclResult_t ncclParamGetI64(ncclParamHandle_t h, int64_t* out) { return get_number(h, out); }
ncclResult_t ncclParamGetU8(ncclParamHandle_t h, uint8_t* out) { return get_number(h, out); }
ncclResult_t ncclParamGetU16(ncclParamHandle_t h, uint16_t* out) { return get_number(h, out); }
ncclResult_t ncclParamGetU32(ncclParamHandle_t h, uint32_t* out) { return get_number(h, out); }
ncclResult_t ncclParamGetU64(ncclParamHandle_t h, uint64_t* out) { return get_number(h, out); }

ncclResult_t ncclParamGetStr(ncclParamHandle_t h, const char** out) {
  return c_boundary([&] {
    const Param& param = bound_param(h);
    non_null(out, "out");
    if (param.type() == Param::Type::integer || param.type() == Param::Type::flag)
      fail(ncclInvalidArgument, "{} is a number, not a text", param.name());
    *out = (per_thread<ParamAnswers>().by_handle = read_param(param).text).c_str();
  });
}

ncclResult_t ncclParamGet(ncclParamHandle_t h, void* out, int maxLen, int* len) {
  return c_boundary([&] {
    *non_null(len, "len") = 0;
    const Param& param = bound_param(h);
    const std::string bytes = raw_value(param);
    if (std::cmp_less(maxLen, bytes.size()))
      fail(ncclInvalidArgument, "maxLen is {}, but {} takes {} bytes", maxLen, param.name(), bytes.size());
    std::memcpy(non_null(out, "out"), bytes.data(), bytes.size());
    *len = static_cast<int>(bytes.size());
  });
}

ncclResult_t ncclParamGetParameter(const char* key, const char** value, int* valueLen) {
  return c_boundary([&] {
    *non_null(value, "value") = nullptr;
    *non_null(valueLen, "valueLen") = 0;
    const std::string& text = per_thread<ParamAnswers>().by_key = read_param(named_param(key)).text;
    *value = text.c_str();
    *valueLen = static_cast<int>(text.size());
  });
}

ncclResult_t ncclParamGetAllParameterKeys(const char*** table, int* tableLen) {
  return c_boundary([&] {
    std::vector<const char*>& keys = per_thread<ParamAnswers>().keys;
    keys.clear();
    for (const Param* param : all_params()) keys.push_back(param->name());
    *non_null(tableLen, "tableLen") = static_cast<int>(keys.size());
    *non_null(table, "table") = keys.data();
  });
}

void ncclParamDumpAll() {
  c_boundary([] {
    plugin::open_env();
    std::puts(param_table().c_str());
    std::fflush(stdout);
  });
}

void ncclResetDebugInit() {
  c_boundary([] {
    params::kDebug.forget();
    params::kDebugSubsystems.forget();
    params::kDebugFile.forget();
    log::configure();
  });
}
