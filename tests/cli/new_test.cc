#include "cli/shell.h"

namespace weft::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

using New = ShellTest;

TEST_F(New, WritesAProjectWithNothingLeftToFillIn) {
  const Outcome outcome = shell(R"(
    weft new net my-net_1.0 >/dev/null && cd my-net_1.0 && LC_ALL=C ls && grep '@[A-Z]*@' *
    grep -o '"my-net_1.0");' plugin.cc)");
  EXPECT_THAT(outcome.lines(), ElementsAre("CMakeLists.txt", "README.md", "plugin.cc", "\"my-net_1.0\");"));
}

TEST_F(New, RefusesABadKindOrNameAndWritesNothing) {
  EXPECT_THAT(shell("weft new nett x").output, HasSubstr("'nett'; there are net, tuner, profiler, env"));
  for (const std::string name : {"''", ".", "..", "../x", "a/b", "'a b'", "a,b", "'a\"b'", "'a;b'", "'${x}'",
                                 "é", "-- -a", "$(printf %065d 0)"}) {
    const Outcome outcome = shell("weft new net " + name);
    EXPECT_EQ(outcome.status, 2) << name;
    EXPECT_THAT(outcome.lines(), ElementsAre(HasSubstr("cannot name a plugin"))) << name;
  }
  EXPECT_TRUE(std::filesystem::is_empty(folder_));
}

TEST_F(New, LeavesWhatExistsAlone) {
  const Outcome outcome = shell(R"(
    mkdir folder; echo mine >folder/plugin.cc; echo mine >file; ln -s nowhere link
    for name in folder file link; do weft new net $name; done
    cat folder/* file; ls)");
  EXPECT_THAT(outcome.lines(),
              ElementsAre("weft: 'folder' exists already", "weft: 'file' exists already",
                          "weft: 'link' exists already", "mine", "mine", "file", "folder", "link"));
}

TEST_F(New, LeavesNoHalfWrittenProject) {
  const Outcome outcome = shell("trap '' XFSZ; ulimit -f 2; weft new net x");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.output, HasSubstr("cannot write 'x/plugin.cc': File too large"));
  EXPECT_TRUE(std::filesystem::is_empty(folder_));
}

}  // namespace
}  // namespace weft::test
