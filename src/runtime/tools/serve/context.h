// What a thread keeps to itself, and can use without the shared lock.
#pragma once

#include <vector>

#include "common/pmu/branch_stack.h"
#include "runtime/engine/data_address.h"
#include "runtime/engine/instrumentation/branch_log.h"
#include "runtime/guest/tool.h"
#include "runtime/tools/serve/run_state.h"

namespace skidless::serve {

// The thread's CPU time. Asking the kernel costs more than a whole read may, so for a short while
// after each answer it goes by the wall clock.
class CpuClock {
 public:
  uint64_t now();

 private:
  uint64_t wall_ = 0;
  uint64_t cpu_ = 0;
};

uint64_t read_clock(clockid_t clock);

// The thread as it was before an instruction that may write a PEBS record.
struct StateBefore {
  InsnCount retired = InsnCount::never();
  counts::SimulatedCounts misses{};
  x86::Registers registers;
  engine::DataAddresses addresses;
  std::vector<counts::TakenBranch> calls;
};

class Context final : public guest::ToolData, public engine::BranchObserver {
 public:
  explicit Context(Task& own) : task(&own) {}

  void taken(const counts::TakenBranch& branch) override;
  void log_branches(const std::vector<pmu::BranchFilter>& filters);
  std::vector<counts::TakenBranch> latest_branches(const pmu::BranchFilter& filter) const;
  void remember_state(const engine::Cpu& own);

  // The CPU whose per-CPU events count the thread. It stays the same for as long as the thread may
  // run there, so that samples fall in the same places however the kernel moves it.
  int counting_cpu();

  Task* task;       // null once it has ended
  sync::Self self;  // once it runs
  pmu::Plan plan;
  InsnCount next_look;
  CpuClock clock;
  StateBefore before;
  int cpu = -1;
  bool has_counters = true;  // as far as it has looked
  bool has_per_cpu_events = false;
  bool counts_waits = false;
  uint64_t waits = 0;
  bool suspects_a_death = false;
  std::vector<pmu::BranchStack> branch_stacks;
  // Kept, so that a read allocates nothing.
  std::vector<perf::Value> values;
  std::vector<uint64_t> words;
};

int real_cpu();

}  // namespace skidless::serve
