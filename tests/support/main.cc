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
  GTEST_FLAG_SET(filter, filter + (filter.find('-') == filter.npos ? "-" : ":") +
                             (on_host ? "OnGpu*" : "OnHost*") +
                             (std::getenv("TEST_RDMA_DEVICE") != nullptr ? "" : ":OnRdma*") +
                             (std::getenv("TEST_IN_GUEST") != nullptr ? "" : ":InGuest*"));
}

// Traffic stays on loopback, unless a plugin is named for a run on an RDMA device.
void choose_network() {
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  const char* plugin = std::getenv("TEST_NET_PLUGIN");
  const char* device = std::getenv("TEST_RDMA_DEVICE");
  if (plugin != nullptr) setenv("NCCL_NET_PLUGIN", plugin, 1);
  if (plugin != nullptr && device != nullptr) {
    setenv("NCCL_IB_HCA", std::string("=").append(device).append(":1").c_str(), 1);
    setenv("UCX_NET_DEVICES", (std::string(device) + ":1").c_str(), 1);
  } else {
    setenv("NCCL_IB_DISABLE", "1", 1);
    setenv("UCX_NET_DEVICES", "lo", 1);
  }
}

}  // namespace

int main(int argc, char** argv) {
  forget_the_callers_settings();
  setenv("NCCL_CONF_FILE", "/dev/null", 1);  // Nor do the user's and the machine's files count.
  setenv("WEFT_SYSTEM_CONF_DIR", "/nonexistent", 1);
  choose_network();
  setenv("RC_PARAMS", "seed=1", 0);
  testing::InitGoogleMock(&argc, argv);
  leave_out_other_devices();
  return RUN_ALL_TESTS();
}
