// Whatever was recorded, the replay's ranks must not wait for each other for ever.
#include <algorithm>
#include <random>
#include <set>

#include "replay/jobs.h"
#include "replay/script.h"

namespace weft::test {
namespace {

// Ranks that each finish a step before they begin the next.
void expect_to_run_through(const recorded::Script& script) {
  std::vector<size_t> steps_done(script.programs.size());
  std::vector<std::set<uint32_t>> parts_begun(script.acts.size());
  const auto is_over = [&](recorded::Role role) {
    return parts_begun[role.act].size() == script.acts[role.act].parts.size();
  };
  for (size_t idle_rounds = 0; idle_rounds < 3; ++idle_rounds) {
    for (size_t rank = 0; rank < steps_done.size(); ++rank) {
      if (steps_done[rank] == script.programs[rank].size()) continue;
      const recorded::Step& step = script.programs[rank][steps_done[rank]];
      for (const recorded::Role role : step) parts_begun[role.act].insert(role.part);
      if (!std::all_of(step.begin(), step.end(), is_over)) continue;
      ++steps_done[rank];
      idle_rounds = 0;
    }
  }
  for (size_t rank = 0; rank < steps_done.size(); ++rank)
    EXPECT_EQ(steps_done[rank], script.programs[rank].size());
}

void expect_rows_in_order(const recorded::Script& script) {
  std::map<std::pair<const recorded::Row*, uint32_t>, size_t> made;
  for (const std::vector<recorded::Step>& program : script.programs) {
    for (const recorded::Step& step : program) {
      for (const recorded::Role role : step) {
        const recorded::Act& act = script.acts[role.act];
        if (!act.moves_data()) continue;
        EXPECT_EQ(act.position, (made[{act.row, role.part}]++));
      }
    }
  }
}

// Gives each rank's steps another order, in which the calls of each row keep theirs.
void shuffle(recorded::Script& script, std::mt19937& random) {
  for (std::vector<recorded::Step>& program : script.programs) {
    const auto may_pass = [&](recorded::Role a, recorded::Role b) {
      return script.acts[a.act].moves_data() && script.acts[b.act].moves_data() &&
             script.acts[a.act].row != script.acts[b.act].row;
    };
    std::vector<recorded::Role> roles;
    for (const recorded::Step& step : program) roles.insert(roles.end(), step.begin(), step.end());
    for (int i = 0; i < 100; ++i) {
      const size_t at = random() % (roles.size() - 1);
      if (may_pass(roles[at], roles[at + 1])) std::swap(roles[at], roles[at + 1]);
    }
    program.clear();
    for (const recorded::Role role : roles) {
      const bool may_join = !program.empty() && script.acts[program.back()[0].act].moves_data() &&
                            script.acts[role.act].moves_data();
      if (!may_join || random() % 3 != 0) program.emplace_back();
      program.back().push_back(role);
    }
  }
}

using Script = RecordingTest;

TEST_F(Script, RunsThroughInAnyOrderAndGrouping) {
  const recorded::Job job = read_folder(SAMPLE);
  size_t brought_forward = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    recorded::Script script = recorded::write_script(job);
    shuffle(script, random);
    recorded::untangle(script, job);
    expect_to_run_through(script);
    expect_rows_in_order(script);
    brought_forward += script.brought_forward;
  }
  EXPECT_GT(brought_forward, 0);
}

TEST_F(Script, RunsThroughWhicheverBytesAreDamaged) {
  copy_sample();
  const std::vector<fs::path> files = files_in(files_);
  for (unsigned seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const fs::path& file = files[seed % files.size()];
    const std::string whole = content_of(file);
    std::string damaged = whole;
    for (int i = 0; i < 4; ++i)
      damaged[random() % damaged.size()] = random() % 2 == 0 ? random() % 26 : random();
    rewrite(file, damaged);
    const recorded::Job job = read_folder(files_);
    for (const recorded::Divergence& one : recorded::find_divergences(job)) EXPECT_NE(one.headline, "");
    recorded::Script script = recorded::write_script(job);
    recorded::untangle(script, job);
    expect_to_run_through(script);
    rewrite(file, whole);
  }
}

}  // namespace
}  // namespace weft::test
