// Linux 4.11 and 4.12 leave a re-enabled sibling of a pinned leader off the PMU, until something else
// reschedules the group.
#include <fmt/core.h>

#include <algorithm>

#include "frontend/doctor/probes.h"
#include "frontend/doctor/workload.h"

namespace skidless::doctor {
namespace {

constexpr size_t kTrials = 9;
// Short, since a context switch puts the sibling back.
constexpr uint64_t kGroupIterations = 20'000;

Measured<GroupAdvance> read_both(const PerfEvent& leader, const PerfEvent& sibling) {
  const auto first = leader.read();
  if (!first) return first.error();
  const auto second = sibling.read();
  if (!second) return second.error();
  return GroupAdvance{*first, *second};
}

Measured<GroupAdvance> advance(const PerfEvent& leader, const PerfEvent& sibling) {
  auto before = read_both(leader, sibling);
  if (!before) return before;
  spin(kGroupIterations);
  auto after = read_both(leader, sibling);
  if (!after) return after;
  return GroupAdvance{after->leader - before->leader, after->sibling - before->sibling};
}

Measured<std::monostate> add_trial(PinnedGroupTrials& trials) {
  perf_event_attr attr = attributes_for(kInstructions);
  const auto leader = PerfEvent::open(attr);
  if (!leader) return leader.error();
  attr.pinned = 0;
  attr.disabled = 0;
  const auto sibling = PerfEvent::open(attr, &*leader);
  if (!sibling)
    return Obstacle{fmt::format("The PMU takes no group of two counters. {}", sibling.error().what)};

  leader->enable();
  const auto untouched = advance(*leader, *sibling);
  if (!untouched) return untouched.error();
  sibling->disable();
  sibling->enable();
  const auto reenabled = advance(*leader, *sibling);
  if (!reenabled) return reenabled.error();
  trials.untouched.push_back(*untouched);
  trials.reenabled.push_back(*reenabled);
  return {};
}

// The margin is far above hardware's noise, which is an instruction or so for each interrupt.
bool lags(const GroupAdvance& advance) { return advance.sibling < advance.leader - advance.leader / 10; }

bool in_step(const GroupAdvance& advance) {
  return advance.leader != 0 && !lags(advance) && !lags({advance.sibling, advance.leader});
}

}  // namespace

Measured<PinnedGroupTrials> measure_pinned_group() {
  PinnedGroupTrials trials;
  while (trials.reenabled.size() < kTrials) {
    if (const auto added = add_trial(trials); !added) return added.error();
  }
  return trials;
}

Finding judge(const PinnedGroupTrials& trials) {
  if (!std::ranges::all_of(trials.untouched, in_step)) {
    return unavailable({"Two counters of one event disagree even when neither is touched."});
  }
  GroupAdvance total;
  for (const GroupAdvance& advance : trials.reenabled) {
    total.leader += advance.leader;
    total.sibling += advance.sibling;
  }
  const auto lagging = static_cast<uint64_t>(std::ranges::count_if(trials.reenabled, lags));
  Finding finding{.evidence = fmt::format(
                      "A re-enabled sibling fell behind its pinned leader in {} of {} trials. It counted {} "
                      "instructions, and the leader {}.",
                      lagging, trials.reenabled.size(), total.sibling, total.leader),
                  .figures = {{"trials", trials.reenabled.size()},
                              {"lagging", lagging},
                              {"leader", total.leader},
                              {"sibling", total.sibling}}};
  if (lagging > trials.reenabled.size() / 2) {
    finding.verdict = Verdict::Affected;
    finding.remedy =
        "Use Linux 4.13 or later, or apply commit 3bda69c1c399. Until then, do not pin groups whose members "
        "are enabled one by one.";
  } else if (std::ranges::all_of(trials.reenabled, in_step)) {
    finding.verdict = Verdict::Ok;
  } else {
    finding.remedy = "The trials disagree. Try again on an idle machine.";
  }
  return finding;
}

}  // namespace skidless::doctor
