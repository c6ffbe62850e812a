// The `file` and `directory` env plugins.
#include "config/settings.h"
#include "support/process.h"

namespace weft::test {
namespace {

using namespace std::string_literals;

using ConfFile = WeftConfig;

TEST_F(ConfFile, IsReadAsPeopleSaveIt) {
  const struct {
    const char *form, *text, *row;
  } kCases[] = {
      {"plain", "NCCL_HOSTID=a\n", "a file f:1"},
      {"byte order mark", "\xEF\xBB\xBFNCCL_HOSTID=a\n", "a file f:1"},
      {"CRLF", "# one\r\nNCCL_HOSTID=a\r\n", "a file f:2"},
      {"CR", "# one\rNCCL_HOSTID=a\r", "a file f:2"},
      {"blank lines", "\n \t\n\r\nNCCL_HOSTID=a\n\n", "a file f:4"},
      {"blanks", " \tNCCL_HOSTID \t= a b \n", "a b file f:1"},
      {"export", "  export \tNCCL_HOSTID=a\n", "a file f:1"},
      {"double quotes", "NCCL_HOSTID = \"a #'b\"\r\n", "a #'b file f:1"},
      {"single quotes", "NCCL_HOSTID='a \"b\"' # 'c'\n", "a \"b\" file f:1"},
      {"indented comment", "  # NCCL_HOSTID=b\nNCCL_HOSTID=a\n", "a file f:2"},
      {"trailing comment", "NCCL_HOSTID=a\t# it's = b\n", "a file f:1"},
      {"# within a value", "NCCL_HOSTID=#a#b\n", "#a#b file f:1"},
      {"= within a value", "NCCL_HOSTID==a=b\n", "=a=b file f:1"},
      {"non-ASCII value", "NCCL_HOSTID=/größe/節点\n", "/größe/節点 file f:1"},
      {"no final newline", "NCCL_HOSTID=a", "a file f:1"},
      {"said twice", "NCCL_HOSTID=a\nNCCL_HOSTID='a'\n", "a file f:1"},
      {"no value", "NCCL_HOSTID= # a\n", "default"},
      {"empty", "", "default"},
  };
  for (const auto& [form, text, row] : kCases) {
    save("f", text);
    EXPECT_EQ(config("NCCL_CONF_FILE=f", "NCCL_HOSTID"), "NCCL_HOSTID "s + row + "\n") << form;
  }
}

TEST_F(ConfFile, MayHaveANonAsciiPathAndWordsInAnyCase) {
  save("Zoë's 設定/n.conf", "NCCL_DEBUG=wArn\nNCCL_DEBUG_SUBSYS=net,Init\nNCCL_SHM_DISABLE=True\n");
  EXPECT_EQ(config("NCCL_CONF_FILE=\"Zoë's 設定/n.conf\"", "NCCL_DEBUG|NCCL_DEBUG_SUBSYS|NCCL_SHM_DISABLE"),
            "NCCL_DEBUG WARN file Zoë's 設定/n.conf:1\n"
            "NCCL_DEBUG_SUBSYS INIT,NET file Zoë's 設定/n.conf:2\n"
            "NCCL_SHM_DISABLE 1 file Zoë's 設定/n.conf:3\n");
}

TEST_F(ConfFile, ReportsEachBadLineAndReadsTheRest) {
  save("f",
       "NCCL_SHM_DISABLE\nWEFT_JOB_SECRET='hush\nNCCL_NET=\"a\" b\nset NCCL_NET=a\n=1\n"
       "WEFT_TIMEOUT=5\nWEFT_TIMEOUT=6\nWEFT_TIMEUOT=7\nnccl_net=a\nWEFT_SPIN_US=soon\n");
  EXPECT_EQ(config("NCCL_CONF_FILE=f", "WEFT_JOB_SECRET|WEFT_TIMEOUT|NCCL_NET|NCCL_SHM_DISABLE|WEFT_SPIN_US"),
            "f:1 is ignored: expected NAME=VALUE\n"
            "f:2 is ignored: the quote is not closed\n"
            "f:3 is ignored: there is text after the closing quote\n"
            "f:4 is ignored: expected a name of letters, digits and _ before =\n"
            "f:5 is ignored: expected a name of letters, digits and _ before =\n"
            "f:7 is ignored: an earlier line sets WEFT_TIMEOUT\n"
            "WEFT_TIMEUOT is no setting of Weft's; the nearest is WEFT_TIMEOUT (set by file f:8)\n"
            "nccl_net is no setting of Weft's; the nearest is NCCL_NET (set by file f:9)\n"
            "WEFT_SPIN_US=soon is ignored: expected a whole number from 0 to 1000000000 (set by file f:10)\n"
            "WEFT_JOB_SECRET default\nWEFT_TIMEOUT 5 file f:6\nNCCL_NET default\nNCCL_SHM_DISABLE 0 default\n"
            "WEFT_SPIN_US 50 default\n");
}

TEST_F(ConfFile, ThatCannotBeReadIsReportedWithTheCause) {
  save("wide", "\xFF\xFEN\0C\0=\0001\0"s);
  for (const auto& [file, cause] : {std::pair{"absent", "No such file or directory"},
                                    {".", "Is a directory"},
                                    {"wide", "it has NUL bytes, as UTF-16 does; save it as UTF-8"},
                                    {"/dev/zero", "it is larger than 1 MiB"}}) {
    EXPECT_EQ(config("NCCL_CONF_FILE="s + file, "NCCL_NET"),
              "settings file "s + file + " is ignored: " + cause + "\nNCCL_NET default\n");
  }
}

TEST_F(ConfFile, YieldsToTheEnvironmentAndThenToEarlierFiles) {
  const std::string names[] = {"NCCL_HOSTID", "NCCL_NET_PLUGIN", "NCCL_NET", "NCCL_TUNER_PLUGIN",
                               "NCCL_PROFILER_PLUGIN"};
  std::string text = names[0] + "=x\n";
  int layer = 0;
  for (const char* file : {"home/.nccl.conf", "home/.rccl.conf", "etc/nccl.conf", "etc/rccl.conf"}) {
    save(file, text += names[++layer] + "=x\n");
  }
  save("named", "NCCL_NET=y\n");
  const std::string places = "HOME=home WEFT_SYSTEM_CONF_DIR=etc NCCL_HOSTID=x NCCL_CONF_FILE=";
  const std::string rows = "NCCL_HOSTID|NCCL_NET|NCCL_(NET|TUNER|PROFILER)_PLUGIN";
  EXPECT_EQ(config(places, rows),
            "NCCL_HOSTID x environment\nNCCL_NET_PLUGIN x file home/.nccl.conf:2\n"
            "NCCL_NET x file home/.rccl.conf:3\nNCCL_TUNER_PLUGIN x file etc/nccl.conf:4\n"
            "NCCL_PROFILER_PLUGIN x file etc/rccl.conf:5\n");
  EXPECT_EQ(config(places + "named", "NCCL_NET|NCCL_NET_PLUGIN"),
            "NCCL_NET_PLUGIN x file etc/nccl.conf:2\nNCCL_NET y file named:1\n");
}

TEST_F(ConfFile, ReachesPluginsThatCallGetenv) {
  save("f", "FI_PROVIDER = tcp\nOFI_NCCL_PROTOCOL=RDMA\nNCCL_IB_HCA\n");
  run_alone([&] {
    set("NCCL_CONF_FILE", folder_ / "f");
    set("OFI_NCCL_PROTOCOL", "SENDRECV");
    unsetenv("FI_PROVIDER");
    EXPECT_THAT(printed_by([] { make_a_communicator(); }).err, HasSubstr("f:3 is ignored"));
    EXPECT_STREQ(std::getenv("FI_PROVIDER"), "tcp");
    EXPECT_STREQ(std::getenv("OFI_NCCL_PROTOCOL"), "SENDRECV");
    EXPECT_EQ(std::getenv("NCCL_IB_HCA"), nullptr);
  });
}

TEST_F(ConfFile, CanNameTheEnvPluginOrBeNamedAsIt) {
  save("f", "NCCL_ENV_PLUGIN=v2\nWEFT_TIMEOUT=1\nNCCL_HOSTID=a\nbad\n");
  const std::string once = "f:4 is ignored: expected NAME=VALUE\nNCCL_HOSTID a file f:3\n";
  const std::string settings = "NCCL_CONF_FILE=f FAKE_WEFT_TIMEOUT=2 ";
  EXPECT_EQ(config(settings, "NCCL_HOSTID|WEFT_TIMEOUT"), once + "WEFT_TIMEOUT 2 plugin two\n");
  for (const char* plugin : {"file", "None"}) {
    EXPECT_EQ(config(settings + "NCCL_ENV_PLUGIN=" + plugin, "NCCL_HOSTID|WEFT_TIMEOUT"),
              once + "WEFT_TIMEOUT 1 file f:2\n");
  }
}

TEST_F(ConfFile, GivesBenchTheRendezvousThatItsLauncherLacks) {
  save("f", "NCCL_COMM_ID=" + free_loopback_address() + "\nWEFT_JOB_SECRET=hush\n");
  const Outcome outcome = shell(R"(
    export NCCL_CONF_FILE=f WORLD_SIZE=2
    RANK=1 weft bench all_reduce -e 8 -n 1 &
    RANK=0 weft bench all_reduce -e 8 -n 1 && wait $!)");
  EXPECT_EQ(outcome.status, 0) << outcome.output;
}

class ConfDirectory : public WeftConfig {
 protected:
  // As the kubelet does it: a new folder, and then one link is swapped.
  void publish(const std::string& revision, const std::string& name, const std::string& value) const {
    namespace fs = std::filesystem;
    save("map/.." + revision + "/" + name, value);
    fs::create_directory_symlink(".." + revision, map_ / "..data_tmp");
    fs::rename(map_ / "..data_tmp", map_ / "..data");
    if (!fs::is_symlink(map_ / name)) fs::create_symlink("..data/" + name, map_ / name);
  }

  const std::filesystem::path map_ = folder_ / "map";
  const std::string settings_ = "NCCL_ENV_PLUGIN=directory WEFT_CONF_DIR=" + map_.string() + " ";
};

TEST_F(ConfDirectory, ValuesAreReadAsPeopleSaveThem) {
  for (const char* text : {"a #b", "a #b\n", "\uFEFFa #b\r\n", "\n  a #b \t\n\n", "\"a #b\"\n", "'a #b'"}) {
    save("map/NCCL_HOSTID", text);
    EXPECT_EQ(config(settings_ + "NCCL_HOSTID=c WEFT_TIMEOUT=3", "NCCL_HOSTID|WEFT_TIMEOUT"),
              "NCCL_HOSTID a #b plugin directory: " + (map_ / "NCCL_HOSTID").string() +
                  "\nWEFT_TIMEOUT 3 environment\n")
        << text;
  }
}

TEST_F(ConfDirectory, ReportsBadFilesAndMisspeltNames) {
  save("map/NCCL_HOSTID", "a\nb\n");
  save("map/NCCL_NET", "a\0"s);
  save("map/WEFT_TIME_OUT", "1");
  EXPECT_THAT(config(settings_ + "NCCL_NET=c", "NCCL_HOSTID|NCCL_NET"),
              AllOf(HasSubstr("map/NCCL_HOSTID is ignored: it has more than one line"),
                    HasSubstr("map/NCCL_NET is ignored: it has NUL bytes"),
                    HasSubstr("WEFT_TIME_OUT is no setting of Weft's; the nearest is WEFT_TIMEOUT"),
                    testing::EndsWith("NCCL_HOSTID default\nNCCL_NET c environment\n")));
}

TEST_F(ConfDirectory, MustExist) {
  EXPECT_THAT(config(settings_, ""), MatchesRegex(".*weft: .*WEFT_CONF_DIR .*/map: No such file.*exit 1"));
  EXPECT_THAT(config("NCCL_ENV_PLUGIN=directory", ""),
              MatchesRegex(".*weft: .*WEFT_CONF_DIR must name.*exit 1"));
}

TEST_F(ConfDirectory, FollowsTheUpdatesOfAConfigMap) {
  publish("2026_01", "WEFT_TIMEOUT", "10\n");
  run_alone([&] {
    set("NCCL_ENV_PLUGIN", "directory");
    set("WEFT_CONF_DIR", map_);
    set("NCCL_NO_CACHE", "WEFT_TIMEOUT");
    EXPECT_EQ(parameter("WEFT_TIMEOUT"), "10");
    publish("2026_02", "WEFT_TIMEOUT", "20\n");
    EXPECT_EQ(parameter("WEFT_TIMEOUT"), "20");
    publish("2026_03", "NCCL_HOSTID", "a");  // The old name's link dangles for a moment.
    EXPECT_EQ(parameter("WEFT_TIMEOUT"), "0");
  });
}

}  // namespace
}  // namespace weft::test
