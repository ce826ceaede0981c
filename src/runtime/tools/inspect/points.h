#pragma once

#include <map>

#include "base/non_copyable.h"
#include "common/replay_rpc/messages.h"
#include "runtime/engine/cache/code_cache.h"
#include "runtime/engine/instrumentation/debug_checks.h"
#include "runtime/x86/memory_operands.h"

namespace skidless::inspect {

// The breakpoints and watchpoints. Debug checks stop a thread where one may be hit, and this says whether it
// is.
class Points : NonCopyable {
 public:
  explicit Points(engine::CodeCache& cache) : cache_(cache) { cache_.add(checks_); }

  void set(const std::vector<replay_rpc::Breakpoint>& breakpoints,
           const std::vector<replay_rpc::Watchpoint>& watchpoints);

  // Stops there too, until the next `set`, but has no hit.
  void add_check(GuestAddr address);

  // A condition that we cannot work out holds: the debugger tests it again.
  bool breaks_at(const x86::Registers& registers) const;

  // Before one instruction runs, and before an event has an effect.
  void before_instruction(const x86::Registers& registers);
  void before_effect(const trace::Record& effect);
  // After that instruction has retired.
  void after_instruction(const x86::Registers& registers);
  // Whether any of that has set a watchpoint off. The hit has no time and no thread yet.
  replay_rpc::Hit take_hit();

 private:
  struct Snapshot {
    GuestRange range;
    replay_rpc::Watch kind;
    std::string bytes;
  };

  void before_write(GuestRange range, bool is_certain = true);
  void note(GuestAddr address, replay_rpc::Watch kind);

  engine::CodeCache& cache_;
  engine::DebugChecks checks_;
  std::map<GuestAddr, std::vector<std::string>> conditions_;  // of every breakpoint
  std::vector<replay_rpc::Watchpoint> watchpoints_;

  x86::Registers before_;
  std::vector<x86::MemoryOperand> operands_;
  std::vector<Snapshot> snapshots_;
  replay_rpc::Hit hit_;
};

// As much of the range as can be read.
std::string readable_bytes(GuestRange range);
std::vector<x86::MemoryOperand> operands_at(GuestAddr pc);

}  // namespace skidless::inspect
