// Loading env plugins, and the SDK's wrapper for them.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/abi/env.h>

#include "config/settings.h"

namespace weft::test {
namespace {

using EnvPlugins = WeftConfig;

TEST_F(EnvPlugins, OfEachVersionStartOnceServeEveryCommunicatorAndEndAtExit) {
  for (const char* version : {"v1", "v2"}) {
    const auto journal = [&](int rank) { return folder_ / (version + std::to_string(rank)); };
    const Job job{.ranks = 3,
                  .settings = {{"WEFT_PLUGIN_PATH", FAKES},
                               {"NCCL_ENV_PLUGIN", version},
                               {"FAKE_NCCL_SHM_DISABLE", "1"},
                               // The rendezvous and the socket plugin would both fail on the environment's.
                               {"NCCL_SOCKET_IFNAME", "=absent"},
                               {"FAKE_NCCL_SOCKET_IFNAME", "lo"}},
                  .prepare = [&](int rank) { set("JOURNAL", journal(rank)); }};
    launch(job, [&](Rank& me) {
      for (int round = 0; round < 2; ++round) {
        me.comm = me.connect().comm;
        check(me);
        me.destroy();
      }
      EXPECT_EQ(parameter("NCCL_SHM_DISABLE"), "1");
      EXPECT_EQ(contents(journal(me.rank)), "init 2.30.7\n");
    });
    for (int rank = 0; rank < job.ranks; ++rank)
      EXPECT_EQ(contents(journal(rank)), "init 2.30.7\nfinalize\n");
  }
}

TEST_F(EnvPlugins, TakeThePlaceOfTheEnvironment) {
  const std::string settings = "NCCL_ENV_PLUGIN=v1 NCCL_HOSTID=a WEFT_TIMEOUT=1 FAKE_WEFT_TIMEOUT=2 ";
  const std::string rows = "NCCL_ENV_PLUGIN|NCCL_HOSTID|WEFT_TIMEOUT";
  EXPECT_EQ(config(settings, rows),
            "NCCL_ENV_PLUGIN v1 environment\nNCCL_HOSTID a environment\nWEFT_TIMEOUT 2 plugin one\n");
  EXPECT_EQ(config(settings + "HIDES=1", rows),
            "NCCL_ENV_PLUGIN v1 environment\nNCCL_HOSTID default\nWEFT_TIMEOUT 2 plugin one\n");
  EXPECT_EQ(config(settings + "FAKE_NCCL_SOCKET_FAMILY=AF_INET", "NCCL_SOCKET_FAMILY"),
            "NCCL_SOCKET_FAMILY AF_INET plugin one\n");
}

TEST_F(EnvPlugins, NeedOnlyGetEnvAndAreReadWithinTheirExtensionsSize) {
  EXPECT_THAT(config("NCCL_ENV_PLUGIN=bare FAKE_WEFT_TIMEOUT=2", "WEFT_TIMEOUT"),
              MatchesRegex("WEFT_TIMEOUT 2 plugin /.*/libnccl-env-bare.so: WEFT_TIMEOUT\n"));
}

TEST_F(EnvPlugins, UnderTheDefaultNameAreUsedUnasked) {
  const std::string settings = "WEFT_PLUGIN_PATH=$PWD FAKE_WEFT_TIMEOUT=2 ";
  const std::string link = "ln -sf " FAKES "/libnccl-env-";
  EXPECT_EQ(config(link + "v2.so libnccl-env.so; " + settings, "WEFT_TIMEOUT"),
            "WEFT_TIMEOUT 2 plugin two\n");
  EXPECT_THAT(config(settings + "REFUSES=1", ""),
              MatchesRegex(".*weft: .*the store is down .it exports v2; Weft accepts v1 to v2.\nexit 1"));
  EXPECT_THAT(config(link + "v3.so libnccl-env.so; " + settings, "WEFT_TIMEOUT"),
              MatchesRegex("going on without env plugin .*\nWEFT_TIMEOUT 0 default\n"));
}

TEST_F(EnvPlugins, ThatCannotBeUsedFailEveryCallThatNeedsSettings) {
  save("libnccl-env-text.so", "This is no library.");
  const struct {
    std::string plugin;
    ncclResult_t code;
    const char* cause;
  } kCases[] = {
      {"absent", ncclInvalidUsage, FAKES "/libnccl-env-absent.so"},
      {folder_ / "libnccl-env-text.so", ncclInvalidUsage, "file too short"},
      {BUNDLED "/libnccl-net-socket.so", ncclInvalidUsage, "does not export ncclEnvPlugin_vN"},
      {"v3", ncclInvalidUsage, "exports only ncclEnvPlugin_v3; Weft accepts v1 to v2"},
      {"hollow", ncclInvalidUsage, "no getEnv"},
      {"bare,v2", ncclInvalidUsage, "only one env plugin"},
      {"v1", ncclSystemError, "init failed"},
      {"v2", ncclSystemError, "the store is down"},
  };
  for (const auto& bad : kCases) {
    run_alone([&] {
      set("WEFT_PLUGIN_PATH", FAKES);
      set("NCCL_ENV_PLUGIN", bad.plugin);
      set("REFUSES", "1");
      ncclUniqueId id{};
      ncclComm_t comm = nullptr;
      const char* value = nullptr;
      int length = 0;
      EXPECT_ERROR(ncclGetUniqueId(&id), bad.code, bad.cause);
      EXPECT_ERROR(ncclCommInitRank(&comm, 1, id, 0), bad.code, bad.cause);
      EXPECT_ERROR(ncclCommInitAll(&comm, 1, nullptr), bad.code, bad.cause);
      EXPECT_ERROR(ncclParamGetParameter("NCCL_NET", &value, &length), bad.code, bad.cause);
    });
  }
}

TEST_F(EnvPlugins, ThatFailOnOneRankFailInitOnAllAndAreNotFinalized) {
  const Job job{
      .ranks = 3, .settings = {{"NCCL_ENV_PLUGIN", FAKES "/libnccl-env-v2.so"}}, .prepare = [&](int rank) {
        if (rank != 1) return;
        set("REFUSES", "1");
        set("JOURNAL", folder_ / "journal");
      }};
  launch(job, [](Rank& me) {
    EXPECT_ERROR(ncclCommInitRank(&me.comm, me.size, me.share_id(), me.rank), ncclSystemError,
                 "libnccl-env-v2.so", "the store is down");
  });
  EXPECT_EQ(contents(folder_ / "journal"), "init 2.30.7\n");
}

TEST_F(EnvPlugins, ServeAForkedChildWhichReadsItsValuesAnew) {
  run_alone([&] {
    set("NCCL_ENV_PLUGIN", FAKES "/libnccl-env-v2.so");
    set("JOURNAL", folder_ / "journal");
    set("FAKE_WEFT_TIMEOUT", "1");
    EXPECT_EQ(parameter("WEFT_TIMEOUT"), "1");
    set("FAKE_WEFT_TIMEOUT", "2");
    std::fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) std::exit(parameter("WEFT_TIMEOUT") == "2" ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    EXPECT_EQ(parameter("WEFT_TIMEOUT"), "1");
  });
  EXPECT_EQ(contents(folder_ / "journal"), "init 2.30.7\nfinalize\n");
}

TEST_F(EnvPlugins, FromTheSdkOfferVersion1AndKeepTheirAnswersUntilTheLastFinalize) {
  run_alone([&] {
    void* library = dlopen(BUNDLED "/libnccl-env-directory.so", RTLD_NOW);
    ASSERT_NE(library, nullptr);
    const auto& v1 = *static_cast<const ncclEnv_v1_t*>(dlsym(library, "ncclEnvPlugin_v1"));
    EXPECT_EQ(v1.init(2, 28, 9, ""), ncclInvalidUsage);  // Its constructor throws.
    set("WEFT_CONF_DIR", folder_);
    for (int host = 0; host < 2; ++host) ASSERT_EQ(v1.init(2, 28, 9, ""), ncclSuccess);
    EXPECT_EQ(v1.finalize(), ncclSuccess);
    save("A", "first");
    const char* first = v1.getEnv("A");
    save("A", "second");
    EXPECT_STREQ(v1.getEnv("A"), "second");
    EXPECT_STREQ(first, "first");
    for (const char* unset : {"UNHEARD_OF", "", "./A", static_cast<const char*>(nullptr)}) {
      EXPECT_EQ(v1.getEnv(unset), nullptr);
    }
    EXPECT_EQ(v1.finalize(), ncclSuccess);
    EXPECT_EQ(v1.getEnv("A"), nullptr);
  });
}

}  // namespace
}  // namespace weft::test
