#include "chaos/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace weft::test::chaos {
namespace {

using namespace std::chrono_literals;

// A long one outlasts every patience that the library has by itself.
std::chrono::milliseconds choose_pause(Dice& dice) {
  return dice.one_in(8) ? 2 * kNetworkTimeout + 500ms : std::chrono::milliseconds(dice.scale(1, 700));
}

void add_fault(Dice& dice, Step& step, Harm harm, int victim, bool in_recovery = false) {
  const bool retires = rank_in(step.intended, victim) < 0;
  if (step.fault_of(victim) != nullptr || retires) return;
  if (harm != Harm::stop) {
    if (step.after.size() < 2) return;
    std::erase(step.after, victim);
  }
  const std::chrono::microseconds delay(step.act == Act::work ? dice.scale(10, 20'000)
                                                              : dice.scale(50, 100'000));
  step.faults.push_back({harm, victim, in_recovery, delay, choose_pause(dice)});
}

void add_faults(Dice& dice, Plan& plan, Step& step) {
  const auto anyone = [&] { return dice.one_in(4) ? step.cast().front() : dice.pick(step.cast()); };
  const int first = step.act == Act::grow && dice.one_in(3) ? step.intended.back() : anyone();
  Harm harm = dice.pick(std::array{Harm::stop, Harm::kill, Harm::kill, Harm::cut});
  if (harm == Harm::cut) harm = plan.far_process ? Harm::kill : dice.one_in(3) ? Harm::unplug : harm;
  add_fault(dice, step, harm, first);
  if (!step.faults.empty() && step.faults.front().is_cut()) plan.far_process = first;
  if (dice.one_in(2)) {
    const bool recovers = step.dooms_any(step.before) && step.act != Act::init && step.act != Act::teardown;
    const bool in_recovery = recovers && !dice.one_in(3);
    const int second = in_recovery ? dice.pick(step.before) : anyone();
    add_fault(dice, step, dice.one_in(2) ? Harm::kill : Harm::stop, second, in_recovery);
  }
}

Step make_step(Dice& dice, Plan& plan, Act act, const Team& team, bool has_faults) {
  if (act == Act::shrink && team.size() < 3) act = Act::grow;
  Step step{act, dice.next(), team, team};
  if (act == Act::grow) step.intended.push_back(plan.processes++);
  if (act == Act::shrink) std::erase(step.intended, dice.pick(team));
  step.after = step.intended;
  if (has_faults) add_faults(dice, plan, step);
  if (act == Act::grow && step.dooms_any(step.intended)) std::erase(step.after, step.intended.back());
  if (step.after.empty()) return {Act::work, step.seed, team, team, team};
  return step;
}

std::string letters_of(const Team& team) {
  std::string letters;
  for (const int process : team) letters += host_of(process).back();
  return letters;
}

}  // namespace

size_t Dice::scale(double least, double most) {
  return static_cast<size_t>(least * std::pow(most / least, below(1000) / 999.0));
}

int rank_in(const Team& team, int process) {
  const auto found = std::find(team.begin(), team.end(), process);
  return found != team.end() ? static_cast<int>(found - team.begin()) : -1;
}

const Fault* Step::fault_of(int process) const {
  const auto found =
      std::find_if(faults.begin(), faults.end(), [&](auto& it) { return it.victim == process; });
  return found != faults.end() ? &*found : nullptr;
}

bool Step::dooms(int process) const {
  const Fault* fault = fault_of(process);
  return fault != nullptr && fault->is_fatal();
}

bool Step::dooms_any(const Team& team) const {
  return std::any_of(team.begin(), team.end(), [&](int process) { return dooms(process); });
}

Plan::Plan(uint64_t given_seed) : seed(given_seed) {
  Dice dice(seed);
  route = dice.pick(kRoutes);
  if (dice.one_in(4)) device = Device::emulated;
  blocking = !dice.one_in(4);
  buffer_size = dice.pick(std::array{"16K", "64K", "512K"});
  Team team(3 + dice.below(dice.one_in(3) && device == Device::host ? 7 : 3));
  if (seed % 8 == 0 && device == Device::host) team.resize(10 + seed / 8 % 3);  // A second level of a tree.
  for (int& process : team) process = processes++;

  const int count = 4 + dice.below(3);
  const int surely_harmed = dice.below(count);
  for (int i = 0; i < count; ++i) {
    const Act middle = dice.pick(std::array{Act::work, Act::work, Act::split, Act::shrink, Act::grow});
    const Act act = i == 0 ? Act::init : i == count - 1 ? Act::teardown : middle;
    steps.push_back(
        make_step(dice, *this, act, team, i == surely_harmed || dice.one_in(act == middle ? 3 : 8)));
    team = steps.back().after;
  }
}

std::string host_of(int process) { return fmt::format("node-{:c}", 'a' + process); }

std::string describe(const Plan& plan) {
  constexpr std::array kRouteNames{"shared memory", "sockets", "mixed links"};
  std::string text = fmt::format("seed {}: {}, {}, {}, NCCL_BUFFSIZE={}\n", plan.seed,
                                 plan.device == Device::host ? "host" : "emulated GPUs",
                                 kRouteNames[static_cast<size_t>(plan.route)],
                                 plan.blocking ? "blocking" : "non-blocking", plan.buffer_size);
  for (const Step& step : plan.steps) {
    text += fmt::format("  {}, from {} to {}", kActNames[static_cast<size_t>(step.act)],
                        letters_of(step.cast()), letters_of(step.after));
    for (const Fault& fault : step.faults) {
      text +=
          fmt::format("; {} {} after {} us{}", kHarmNames[static_cast<size_t>(fault.harm)],
                      host_of(fault.victim), fault.delay.count(), fault.in_recovery ? " of recovery" : "");
      if (!fault.is_fatal()) text += fmt::format(" for {} ms", fault.pause.count());
    }
    text += '\n';
  }
  return text;
}

}  // namespace weft::test::chaos
