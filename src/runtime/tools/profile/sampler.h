// One thread's samples. The PMU's counters are precise ones that start one event ahead, so that each
// record is of the very instruction that has the period's last event.
#pragma once

#include <functional>

#include "base/non_copyable.h"
#include "common/pmu/branch_stack.h"
#include "common/pmu/pmu.h"
#include "common/samples/messages.h"
#include "common/samples/settings.h"
#include "runtime/engine/instrumentation/branch_log.h"
#include "runtime/guest/thread.h"
#include "runtime/tools/profile/call_stack.h"

namespace skidless::profile {

// How far a thread's periods have come. It goes with the thread across an exec.
struct Progress {
  struct OfEvent {
    uint64_t period = 0;   // 0 before the first
    uint64_t counted = 0;  // since the last sample
    uint64_t drawn = 0;    // the sum of all periods
  };

  uint64_t random = 0;
  std::array<OfEvent, counts::kEventCount> events{};

  uint64_t draw();
};

class Sampler final : pmu::Listener, engine::BranchObserver, public guest::CpuTimer::Listener, NonCopyable {
 public:
  using Send = std::function<void(samples::Message&)>;

  Sampler(const samples::Settings& settings, engine::Cpu& cpu, const Progress& progress, CallStack calls,
          Send send);
  ~Sampler() = default;

  InsnCount deadline();
  void stopped(const engine::Stop& stop);
  // Takes the samples that are due.
  void catch_up();

  // A period goes on after a pause.
  void set_paused(bool is_paused);

  // For a profile by time.
  void ticked_at(const x86::Registers& registers) override;
  void take_tick(guest::CpuTimer::Tick tick);

  Progress progress();
  uint64_t draw_seed() { return progress_.draw(); }
  CallStack& calls() { return calls_; }

 private:
  void write_pebs_record(pmu::Counter& counter) override;
  void interrupt(pmu::Counter& /*counter*/, uint64_t /*samples*/) override {}
  void taken(const counts::TakenBranch& branch) override { branches_.record(branch); }

  uint64_t draw_period(size_t event);
  counts::Counts watched_counts() const;
  pmu::Plan::Step next_step();
  void remember_state();
  void read_stack();
  void read_group(perf::Sample& sample);
  perf::Sample& sample() { return std::get<samples::Sampled>(message_.body).sample; }

  const samples::Settings& settings_;
  engine::Cpu& cpu_;
  Progress progress_;
  Send send_;
  pmu::Pmu pmu_{{}};
  std::array<pmu::Counter, counts::kEventCount> counters_;
  // The counters' totals at the last sample.
  std::array<uint64_t, counts::kEventCount> read_{};
  pmu::Plan plan_;
  CallStack calls_;
  pmu::BranchStack branches_;
  // Before the instruction that may be the next to be sampled.
  x86::Registers registers_;
  bool has_read_stack_ = false;
  uint64_t sampled_time_ = 0;
  std::vector<GuestAddr> chain_at_tick_;
  bool is_in_system_call_ = false;
  samples::Message message_{.body = samples::Sampled{}};
};

}  // namespace skidless::profile
