// A thread as the runtime would drive it: it runs as far as each Plan allows, and no further.
#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "common/pmu/pmu.h"

namespace skidless::pmu::test {

// An endless loop of random instructions.
class Stream {
 public:
  explicit Stream(uint64_t seed);

  counts::Counts after(uint64_t instructions) const;
  // The events of the instructions after the `from`th, up to the `to`th.
  uint64_t between(counts::Event event, uint64_t from, uint64_t to) const {
    return after(to)[event] - after(from)[event];
  }
  // The number of the instruction with which the event comes to `count`.
  uint64_t reaching(counts::Event event, uint64_t count) const;

 private:
  std::vector<counts::Counts> sums_;  // after each instruction of the first pass
};

struct Interrupt {
  uint64_t at = 0;  // instructions retired
  uint64_t samples = 0;
  const Counter* counter = nullptr;
};

class Simulation final : Listener {  // NOLINT(cppcoreguidelines-virtual-class-destructor)
 public:
  explicit Simulation(const Options& options = {}, uint64_t seed = 1) : stream(seed), pmu(options) {}

  Counter& add(const CounterSpec& spec, Counter* leader = nullptr);
  Counter& start(const CounterSpec& spec, Counter* leader = nullptr);
  void run(uint64_t instructions);
  void enter_kernel() { update(true); }
  void migrate(int cpu);

  // Where the counter's interrupts arrived, once for each sample.
  std::vector<uint64_t> samples_of(const Counter& counter) const;

  static constexpr uint64_t kNanosecondsPerInstruction = 3;

  const Stream stream;
  Pmu pmu;
  uint64_t retired = 0;
  uint64_t updates = 0;
  std::vector<Interrupt> interrupts;
  std::vector<uint64_t> pebs_records;
  uint64_t unannounced_pebs_records = 0;  // whose instruction the Plan did not ask to see first
  std::function<void(Counter&)> on_interrupt;

 private:
  void write_pebs_record(Counter& counter) override;
  void interrupt(Counter& counter, uint64_t samples) override;
  void update(bool hurry);

  std::deque<Counter> counters_;
  int cpu_ = 0;
  bool announced_ = false;
};

}  // namespace skidless::pmu::test
