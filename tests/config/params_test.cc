// Caching, the ncclParam functions and `weft config`.
#include <nlohmann/json.hpp>

#include "config/settings.h"

namespace weft::test {
namespace {

TEST(Cache, KeepsTheFirstValueEvenIfThatIsTheDefault) {
  run_alone([] {
    set("WEFT_TIMEOUT", "1");
    EXPECT_EQ(parameter("WEFT_TIMEOUT") + parameter("WEFT_SPIN_US") + parameter("NCCL_HOSTID"), "150");
    for (const char* name : {"WEFT_TIMEOUT", "WEFT_SPIN_US", "NCCL_HOSTID", "WEFT_INIT_TIMEOUT"})
      set(name, "7");
    EXPECT_EQ(parameter("WEFT_TIMEOUT") + parameter("WEFT_SPIN_US") + parameter("NCCL_HOSTID"), "150");
    EXPECT_EQ(parameter("WEFT_INIT_TIMEOUT"), "7");

    make_a_communicator();  // Texts are read again for each.
    EXPECT_EQ(parameter("WEFT_TIMEOUT") + parameter("NCCL_HOSTID"), "17");
  });
}

TEST(Cache, LeavesOutWhatNoCacheFirstListed) {
  for (const auto& list_and_values :
       {std::pair{"NCCL_HOSTID, WEFT_TIMEOUT", "221"}, {"ALL", "222"}, {"WEFT_TIME", "111"}, {"", "111"}}) {
    run_alone([&] {
      const auto values_after_setting = [](const char* value) {
        std::string values;
        for (const char* name : {"NCCL_HOSTID", "WEFT_TIMEOUT", "WEFT_SPIN_US"}) {
          set(name, value);
          values += parameter(name);
        }
        return values;
      };
      set("NCCL_NO_CACHE", list_and_values.first);
      EXPECT_EQ(values_after_setting("1"), "111");
      set("NCCL_NO_CACHE", "WEFT_SPIN_US");
      make_a_communicator();
      EXPECT_EQ(parameter("NCCL_NO_CACHE"), list_and_values.first);
      EXPECT_EQ(values_after_setting("2"), list_and_values.second);
    });
  }
}

ncclParamHandle_t bound(const char* key) {
  ncclParamHandle_t handle = nullptr;
  EXPECT_OK(ncclParamBind(&handle, key));
  return handle;
}

// Nothing if the call refuses.
template <typename T>
std::optional<T> typed(ncclResult_t (*get)(ncclParamHandle_t, T*), const char* key) {
  T value{};
  const ncclResult_t result = get(bound(key), &value);
  EXPECT_THAT(result, testing::AnyOf(ncclSuccess, ncclInvalidArgument));
  return result == ncclSuccess ? std::optional(value) : std::nullopt;
}

TEST(ParamApi, GivesNumbersInEveryTypeThatHoldsThem) {
  run_alone([] {
    set("WEFT_TIMEOUT", "200");
    set("NCCL_DEBUG", "version");
    set("NCCL_DEBUG_SUBSYS", "^init,Coll");
    EXPECT_EQ(typed(ncclParamGetI8, "WEFT_SPIN_US"), 50);
    EXPECT_EQ(typed(ncclParamGetI8, "WEFT_TIMEOUT"), std::nullopt);
    EXPECT_EQ(typed(ncclParamGetU8, "WEFT_TIMEOUT"), 200);
    EXPECT_EQ(typed(ncclParamGetU8, "NCCL_COMM_BLOCKING"), 1);
    EXPECT_EQ(typed(ncclParamGetI16, "WEFT_INIT_TIMEOUT"), 600);
    EXPECT_EQ(typed(ncclParamGetU16, "WEFT_INIT_TIMEOUT"), 600);
    EXPECT_EQ(typed(ncclParamGetU16, "NCCL_BUFFSIZE"), std::nullopt);
    EXPECT_EQ(typed(ncclParamGetU32, "NCCL_BUFFSIZE"), 524288U);
    EXPECT_EQ(typed(ncclParamGetI32, "NCCL_DEBUG"), 1);
    EXPECT_EQ(typed(ncclParamGetI64, "NCCL_P2P_MAX_PEERS"), NCCL_CONFIG_UNDEF_INT);
    EXPECT_EQ(typed(ncclParamGetU64, "NCCL_P2P_MAX_PEERS"), std::nullopt);
    EXPECT_EQ(typed(ncclParamGetU64, "NCCL_DEBUG_SUBSYS"), ~uint64_t{3});
    EXPECT_EQ(typed(ncclParamGetI64, "NCCL_HOSTID"), std::nullopt);
    EXPECT_EQ(typed(ncclParamGetStr, "WEFT_TIMEOUT"), std::nullopt);
    EXPECT_STREQ(typed(ncclParamGetStr, "NCCL_DEBUG").value_or(nullptr), "VERSION");
    EXPECT_STREQ(typed(ncclParamGetStr, "NCCL_SOCKET_IFNAME").value_or(nullptr), "lo");
    EXPECT_STREQ(typed(ncclParamGetStr, "NCCL_HOSTID").value_or(nullptr), "");
  });
}

TEST(ParamApi, GivesRawBytesWithinTheCallersLength) {
  run_alone([] {
    using namespace std::string_literals;
    for (const auto& [key, bytes] : {std::pair{"NCCL_SOCKET_IFNAME", "lo\0"s},
                                     {"NCCL_COMM_BLOCKING", "\1"s},
                                     {"NCCL_DEBUG", "\0\0\0\0"s},
                                     {"NCCL_BUFFSIZE", "\0\0\10\0\0\0\0\0"s}}) {
      const int size = static_cast<int>(bytes.size());
      std::string buffer(size + 1, '?');
      int length = -1;
      EXPECT_ERROR(ncclParamGet(bound(key), buffer.data(), size - 1, &length), ncclInvalidArgument, "maxLen");
      EXPECT_EQ(length, 0);
      EXPECT_OK(ncclParamGet(bound(key), buffer.data(), size, &length));
      EXPECT_EQ(length, size);
      EXPECT_EQ(buffer, bytes + '?');
    }
  });
}

TEST(ParamApi, RefusesBadArguments) {
  run_alone([] {
    ncclParamHandle_t handle = nullptr;
    const char* text = "stale";
    int number = 1;
    EXPECT_ERROR(ncclParamBind(&handle, "NCCL_UNHEARD_OF"), ncclInvalidArgument, "NCCL_UNHEARD_OF");
    EXPECT_ERROR(ncclParamBind(&handle, nullptr), ncclInvalidArgument, "key");
    EXPECT_ERROR(ncclParamBind(nullptr, "NCCL_NET"), ncclInvalidArgument, "out");
    EXPECT_ERROR(ncclParamGetI32(nullptr, &number), ncclInvalidArgument, "NULL");
    EXPECT_ERROR(ncclParamGetI32(reinterpret_cast<ncclParamHandle_t>(&handle), &number), ncclInvalidArgument,
                 "ncclParamBind");
    EXPECT_ERROR(ncclParamGetI32(bound("WEFT_TIMEOUT"), nullptr), ncclInvalidArgument, "out");
    EXPECT_ERROR(ncclParamGetStr(bound("NCCL_NET"), nullptr), ncclInvalidArgument, "out");
    EXPECT_ERROR(ncclParamGet(bound("NCCL_NET"), &number, 4, nullptr), ncclInvalidArgument, "len");
    EXPECT_ERROR(ncclParamGetAllParameterKeys(nullptr, &number), ncclInvalidArgument, "table");
    EXPECT_ERROR(ncclParamGetParameter("NCCL_UNHEARD_OF", &text, &number), ncclInvalidArgument, "key");
    EXPECT_EQ(text, nullptr);
    EXPECT_EQ(number, 0);
  });
}

TEST(ParamApi, ListsAndDumpsEveryDeclaration) {
  run_alone([] {
    const char** keys = nullptr;
    int count = 0;
    ASSERT_OK(ncclParamGetAllParameterKeys(&keys, &count));
    const std::string dump = printed_by(ncclParamDumpAll).out;
    EXPECT_THAT(dump, ContainsRegex("\nNCCL_SOCKET_IFNAME +lo +environment\n"));

    const std::string source = contents(PARAMS_H);
    std::vector<std::string> declared;
    for (size_t at = 0; (at = source.find('"', at)) != std::string::npos; ++at) {
      const std::string quoted = source.substr(at + 1, source.find('"', at + 1) - at - 1);
      if (!quoted.starts_with("NCCL_") && !quoted.starts_with("WEFT_")) continue;
      declared.push_back(quoted);
      EXPECT_THAT(dump, HasSubstr("\n" + quoted + " "));
    }
    EXPECT_EQ(std::vector<std::string>(keys, keys + count), declared);
  });
}

TEST(Secret, IsNeitherLoggedNorHandedOut) {
  run_alone([] {
    set("WEFT_JOB_SECRET", "hush");
    set("WEFT_JOB_SECRTE", "hush");
    set("NCCL_DEBUG", "TRACE");
    const Printed printed = printed_by(ncclParamDumpAll);
    EXPECT_THAT(printed.out, HasSubstr("WEFT_JOB_SECRET set by environment to (hidden)"));
    EXPECT_THAT(printed.out + printed.err, Not(HasSubstr("hush")));
    EXPECT_EQ(parameter("WEFT_JOB_SECRET"), "(hidden)");
  });
}

TEST_F(WeftConfig, ShowsTheDefaultInPlaceOfABadValue) {
  EXPECT_EQ(config("WEFT_TIMEOUT=99999999999999999999 NCCL_BUFFSIZE=1m WEFT_JOB_SECRET=hush",
                   "WEFT_JOB_SECRET|WEFT_TIMEOUT|NCCL_BUFFSIZE"),
            "WEFT_TIMEOUT=99999999999999999999 is ignored: expected a whole number from 0 to 1000000 (set by "
            "environment)\nWEFT_JOB_SECRET (hidden) environment\nWEFT_TIMEOUT 0 default\n"
            "NCCL_BUFFSIZE 1048576 environment\n");
}

TEST_F(WeftConfig, NamesTheSettingNearestToAnUnknownOne) {
  EXPECT_EQ(config("WEFT_ALGO=Ring WEFT_SPIN=1 NCCL_IB_HCA=mlx5", ""),
            "WEFT_ALGO is no setting of Weft's; the nearest is NCCL_ALGO (set by environment)\n"
            "WEFT_SPIN is no setting of Weft's; the nearest is WEFT_SPIN_US (set by environment)\n");
}

TEST_F(WeftConfig, KeepsItsJsonValidWhateverIsSetOrLogged) {
  const Outcome outcome = shell(R"(NCCL_DEBUG=INFO NCCL_HOSTID=$'"a\\\xff' weft config --json 2>log)");
  const auto json = nlohmann::json::parse(outcome.output);
  EXPECT_EQ(json["NCCL_HOSTID"]["value"], "\"a\\\uFFFD");
  EXPECT_EQ(json["NCCL_HOSTID"]["origin"], "environment");
  EXPECT_EQ(json["NCCL_BUFFSIZE"]["default"], "512K");
}

}  // namespace
}  // namespace weft::test
