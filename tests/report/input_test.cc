// Folders as crashes, other jobs, later releases and other tools leave them.
#include <sys/stat.h>

#include <nlohmann/json.hpp>

#include "report/fixture.h"

namespace weft::test {
namespace {

class Input : public ReportTest {
 protected:
  Input() {
    Simulation(folder_, {.machines = {{"a"}, {"a"}, {"b"}, {"c"}}, .run = 2}).take_steps(kSteps, 2);
    text_ = read(file_);
  }

  void replace(const std::string& from, const std::string& to) {
    write(file_, std::string(text_).replace(text_.find(from), from.size(), to));
  }

  void expect_note(const std::string& file, const std::string& words) const {
    EXPECT_THAT(investigate().notes, Contains(AllOf(StartsWith(folder_ / file), HasSubstr(words))));
    EXPECT_EQ(verdict(), "Held up by rank 2");
  }

  static constexpr size_t kSteps = 12;
  const std::string file_ = Simulation::file_of(1, 2);
  std::string text_;
};

TEST_F(Input, CutShortAnywhereKeepsEveryWholeCall) {
  for (size_t length = 1; length < text_.size() - 1; length += 97) {
    const std::string rest = text_.substr(0, length);
    write(file_, rest);
    size_t calls = 3 * kSteps;
    for (size_t at = 0; (at = rest.find("transfer_ns", at + 1)) != rest.npos;)
      calls += rest.find("}}", at) != rest.npos;
    const Findings findings = investigate();
    ASSERT_THAT(findings.notes, Contains(AllOf(HasSubstr(file_), HasSubstr("cut short")))) << length;
    ASSERT_EQ(findings.job.calls.size(), calls) << length;
    ASSERT_EQ(summarize(findings)[0], "Held up by rank 2") << length;
  }
  EXPECT_TRUE(nlohmann::json::accept(merged_trace(investigate())));
}

TEST_F(Input, DamageCostsOnlyTheEventThatItHits) {
  for (const std::string& damage :
       {std::string(300, '\0'), std::string("\""), std::string("{"), std::string("}}")}) {
    replace("\"algorithm\"", damage);
    expect_note(file_, "damaged event");
    EXPECT_EQ(investigate().job.calls.size(), 4 * kSteps - 1);
  }
}

TEST_F(Input, RandomDamageLeavesWholeOutputs) {
  const std::vector<std::string> scraps{"\"", "\\", "{",      "}",           "[",  ",",   "\n",
                                        "-",  "0",  "999999", "99999999999", "e9", "\xff"};
  std::mt19937 random(1);
  for (int round = 0; round < 60; ++round) {
    std::string text = text_;
    for (int hit = 0; hit < 6; ++hit) {
      const size_t value = text.find(':', random() % (text.size() / (hit % 2 == 0 ? 2 : 20))) + 1;
      const size_t lost = random() % 2;
      text.replace(value, lost, scraps[random() % scraps.size()]);
    }
    write(file_, text);
    Findings findings = investigate();
    findings.folder.clear();  // Its random name could spell what is looked for below.
    findings.notes.clear();
    ASSERT_GE(findings.job.calls.size(), 3 * kSteps) << text;
    ASSERT_TRUE(nlohmann::json::accept(merged_trace(findings))) << text;
    ASSERT_THAT(page(findings), AllOf(Not(HasSubstr("nan")), Not(HasSubstr("inf")))) << text;
  }
}

TEST_F(Input, AnEventMayBeLongerThanWhatIsReadAtOnce) {
  for (const std::string padding : {"", " "}) {  // So that one of them cuts an escape in two.
    replace("\"Ring\"", padding + nlohmann::json(std::string(300'000, '"')).dump());
    EXPECT_THAT(investigate().notes, IsEmpty());
  }
}

TEST_F(Input, SavedByAnotherToolGivesTheSamePage) {
  const std::string expected = page(investigate());
  const auto parsed = nlohmann::json::parse(text_);
  for (const std::string& text : {parsed.dump(), parsed.dump(2), "\xEF\xBB\xBF" + text_}) {
    write(file_, text);
    EXPECT_EQ(page(investigate()), expected);
  }
}

TEST_F(Input, OfANewerVersionIsLeftOut) {
  replace("\"version\":1", "\"version\":2");
  expect_note(file_, "has version 2 of the format");
  EXPECT_THAT(investigate().notes, Contains(StartsWith("there is no trace of rank 1 of 'world'")));
}

TEST_F(Input, ThatIsNoTraceIsLeftOut) {
  write("empty.json", "");
  write("results.json", R"({"results": [{"bytes": 8}]})");
  ASSERT_EQ(mkfifo((folder_ / "pipe.json").c_str(), 0600), 0);
  expect_note("empty.json", "is empty");
  expect_note("results.json", "is not from Weft's trace profiler");
  EXPECT_THAT(investigate().notes, Contains(HasSubstr("pipe.json: it is not a plain file")));
}

TEST_F(Input, OfAnEarlierJobOrAStrayLaterFileOrACopyIsLeftOut) {
  for (const int run : {1, 3}) Simulation(folder_, {.run = run}).take_steps(20, 0);
  for (const int rank : {1, 2, 3}) remove(folder_ / Simulation::file_of(rank, 3));
  write("twin.json", text_);
  expect_note(Simulation::file_of(0, 1), "is from another job");
  expect_note(Simulation::file_of(0, 3), "is from another job");
  expect_note("twin.json", "holds the same rank as");
  EXPECT_EQ(investigate().job.calls.size(), 4 * kSteps);
}

TEST_F(Input, WithDroppedCallsSaysHowMany) {
  replace("]}\n", R"(,{"ph":"i","cat":"loss","name":"dropped","ts":7300000000,"args":{"calls":  1234}}]})");
  expect_note(file_, "lacks 1,234 calls that the profiler dropped");
  EXPECT_THAT(merged_trace(investigate()), HasSubstr("dropped"));
}

TEST_F(Input, WithAFailedCallLeavesItOut) {
  replace("\"async\"", R"("error":6,"async")");
  EXPECT_THAT(investigate().notes, ElementsAre("the figures leave out 1 failed call"));
  EXPECT_EQ(investigate().job.calls.size(), 4 * kSteps - 1);
}

}  // namespace
}  // namespace weft::test
