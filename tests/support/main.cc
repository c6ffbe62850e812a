#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <vector>

namespace {

void forget_the_callers_settings() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string setting = *entry;
    if (setting.starts_with("NCCL_") || setting.starts_with("RCCL_") || setting.starts_with("WEFT_")) {
      names.push_back(setting.substr(0, setting.find('=')));
    }
  }
  for (const std::string& name : names) unsetenv(name.c_str());
}

// A suite that is about one kind of device only says so at the start of its name.
void leave_out_other_devices() {
  const char* device = std::getenv("TEST_DEVICE");
  const bool on_host = device == nullptr || device == std::string("host");
  const std::string filter = GTEST_FLAG_GET(filter);
  GTEST_FLAG_SET(filter,
                 filter + (filter.find('-') == filter.npos ? "-" : ":") + (on_host ? "OnGpu*" : "OnHost*"));
}

}  // namespace

int main(int argc, char** argv) {
  forget_the_callers_settings();
  setenv("NCCL_CONF_FILE", "/dev/null", 1);  // Nor do the user's and the machine's files count.
  setenv("WEFT_SYSTEM_CONF_DIR", "/nonexistent", 1);
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("RC_PARAMS", "seed=1", 0);
  testing::InitGoogleMock(&argc, argv);
  leave_out_other_devices();
  return RUN_ALL_TESTS();
}
