#include "common/pmu/simulation.h"

#include <random>
#include <stdexcept>

namespace skidless::pmu::test {
namespace {

using counts::Event;

constexpr uint64_t kLoopLength = 211;

}  // namespace

Stream::Stream(uint64_t seed) : sums_(1) {
  std::mt19937_64 random(seed);
  while (sums_.size() <= kLoopLength) {
    counts::Counts sum = sums_.back();
    for (const counts::EventInfo& info : counts::all_events()) {
      const uint64_t max = counts::max_per_instruction(info.event);
      // The loop ends with a burst at the highest rate, which is where a Plan would overstep.
      const bool at_most = info.event == Event::Instructions || sums_.size() > kLoopLength - 8;
      if (at_most) {
        sum[info.event] += max;
      } else if (random() % 3 == 0) {
        sum[info.event] += 1 + random() % max;
      }
    }
    sums_.push_back(sum);
  }
}

counts::Counts Stream::after(uint64_t instructions) const {
  counts::Counts result = sums_[instructions % kLoopLength];
  for (const counts::EventInfo& info : counts::all_events())
    result[info.event] += instructions / kLoopLength * sums_.back()[info.event];
  return result;
}

uint64_t Stream::reaching(Event event, uint64_t count) const {
  const uint64_t passes = (count - 1) / sums_.back()[event];
  const uint64_t rest = count - passes * sums_.back()[event];
  uint64_t index = 0;
  while (sums_[index][event] < rest) index++;
  return passes * kLoopLength + index;
}

Counter& Simulation::add(const CounterSpec& spec, Counter* leader) {
  Counter& counter = counters_.emplace_back(Counter{.spec = spec});
  pmu.add(counter, leader);
  return counter;
}

Counter& Simulation::start(const CounterSpec& spec, Counter* leader) {
  Counter& counter = add(spec, leader);
  pmu.enable(counter);
  return counter;
}

void Simulation::update(bool hurry) {
  updates++;
  pmu.count({stream.after(retired), retired * kNanosecondsPerInstruction, cpu_});
  pmu.react(*this, hurry);
  pmu.schedule();
}

void Simulation::run(uint64_t instructions) {
  const uint64_t end = retired + instructions;
  update(false);
  while (retired < end) {
    const Plan plan = pmu.plan();
    Plan::Step step = plan.next_step(stream.after(retired));
    if (step.instructions == 0) throw std::logic_error("a new plan allows no progress");
    while (step.instructions != 0 && retired < end) {
      announced_ = step.may_write_pebs_record && step.instructions == 1;
      retired += std::min(step.instructions, end - retired);
      step = plan.next_step(stream.after(retired));
    }
    update(false);
  }
}

void Simulation::migrate(int cpu) {
  cpu_ = cpu;
  update(false);
}

std::vector<uint64_t> Simulation::samples_of(const Counter& counter) const {
  std::vector<uint64_t> places;
  for (const Interrupt& each : interrupts) {
    if (each.counter == &counter) places.insert(places.end(), each.samples, each.at);
  }
  return places;
}

void Simulation::write_pebs_record(Counter&) {
  pebs_records.push_back(retired);
  if (!announced_) unannounced_pebs_records++;
}

void Simulation::interrupt(Counter& counter, uint64_t samples) {
  interrupts.push_back({retired, samples, &counter});
  if (on_interrupt) on_interrupt(counter);
}

}  // namespace skidless::pmu::test
