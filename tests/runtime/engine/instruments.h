// Turns on the engine's kinds of instrumentation, and holds what each reports to the native run.
#pragma once

#include <map>
#include <set>
#include <string>

#include "access_log.h"
#include "reference_models.h"
#include "runtime/engine/cpu.h"
#include "runtime/engine/instrumentation/block_counts.h"
#include "runtime/engine/instrumentation/branch_log.h"
#include "runtime/engine/instrumentation/call_log.h"
#include "runtime/engine/instrumentation/debug_checks.h"
#include "tracee.h"

namespace skidless::engine::test {

enum class Instrument : uint8_t {
  BranchLog,
  CallLog,
  AccessLog,
  ModelLog,
  BlockCounts,
  DebugChecks,
  RequestedStops
};
using InstrumentSet = counts::EnumSet<Instrument>;
inline constexpr InstrumentSet kAllInstruments{0b111'1111};
inline constexpr InstrumentSet kInstrumentsThatNeverStop{0b1'0111};
inline constexpr InstrumentSet kSavedInstruments{0b111};
inline constexpr InstrumentSet kInstrumentsOfHotTraces{0b110};

// An instruction that the native run has retired.
struct NativeStep {
  // `tracee` stands before it.
  explicit NativeStep(const Tracee& tracee);

  Registers before;
  Classified kind;
  std::vector<uint64_t> access_log;
  GuestAddr next;
  counts::SimulatedCounts simulated{};  // so far, with kTinyGeometry
  bool changes_memory = false;
};

// For one thread.
class Instruments final : BranchObserver, CallObserver {
 public:
  explicit Instruments(InstrumentSet set) : set_(set) {}

  // Before the thread is made. The debug checks are for a breakpoint at every few bytes of `code`, and for
  // any write to `data`.
  void add_to(CodeCache& cache, GuestRange code, GuestRange data);
  // Also forgets what they have reported.
  void attach(Cpu& cpu);

  // As Cpu::run_until, but it steps over the stops that they ask for.
  Stop run_until(Cpu& cpu, InsnCount deadline);
  // `steps` are all that the thread has retired. Empty if each has reported the truth.
  std::string difference(std::span<const NativeStep> steps);

 private:
  class RequestedStops final : public Instrumentation {
   public:
    RequestedStops() : Instrumentation({}) {}
    bool stops_before(const Instruction& instruction) override { return instruction.pc.raw % 13 == 0; }
  };

  void taken(const counts::TakenBranch& branch) override { branches_.emplace_back(branch.from, branch.to); }
  void unwound_to(GuestAddr sp) override {
    return_slots_.erase(return_slots_.begin(), return_slots_.lower_bound(sp));
  }
  void called(GuestAddr return_slot) override { return_slots_.insert(return_slot); }
  void stack_loaded(GuestAddr /*from*/, GuestAddr /*to*/, uint32_t /*ebp*/) override {}

  bool has_right_branches(std::span<const NativeStep> steps) const;
  bool has_right_calls(std::span<const NativeStep> steps) const;
  bool has_right_accesses(std::span<const NativeStep> steps) const;
  bool has_right_counts(std::span<const NativeStep> steps);
  std::string difference_in_models(std::span<const NativeStep> steps) const;
  bool has_stopped_for_each_check(std::span<const NativeStep> steps) const;

  InstrumentSet set_;
  CodeCache* cache_ = nullptr;
  Cpu* cpu_ = nullptr;
  AccessLog accesses_;
  BlockCounts blocks_{{UINT32_MAX}};
  DebugChecks checks_;
  RequestedStops stops_;
  std::vector<std::pair<GuestAddr, GuestAddr>> branches_;
  std::set<GuestAddr> return_slots_;
  // The %rsp of each, by the count at which it faulted.
  std::map<uint64_t, GuestAddr> faulting_returns_;
  std::map<GuestAddr, int64_t> executed_;
  std::map<std::pair<GuestAddr, counts::Event>, uint64_t> missed_;
  std::set<uint64_t> stepped_at_;
};

}  // namespace skidless::engine::test
