// The one way for a tool to add code to translations. A tool derives from Instrumentation, overrides the
// hooks that it needs, and gives itself to CodeCache::add. Its code can append words to a trace buffer, which
// the thread's TraceReader gets whenever the thread leaves the cache. branch_log.cpp is a short example.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "common/run_shm/run_shm.h"
#include "runtime/engine/translator/emitter.h"
#include "runtime/models/log.h"
#include "runtime/x86/memory_operands.h"

namespace skidless::engine {

class Cpu;

// The point of a translation at which a hook writes. Its code must keep the guest's flags, registers and
// stack. It may use %r11 after `out.hold(Holder::Temporary)`, and another register between `spill` and
// `restore`.
struct Site {
  Emitter& out;
  EntryKind kind;
  // Points to the next free word of this instrumentation's trace buffer.
  ThreadWord trace_cursor;

  // Each appends a word to the buffer. The second needs `can_address` and Traits::reads_registers.
  void log(uint64_t constant) const;
  void log_address(const MemoryOperand& operand) const;

  // Whether one lea computes where the operand starts.
  static bool can_address(const MemoryOperand& operand);
  // Spills %rcx, and puts that address there. With `low_half`, the high half is zero.
  void address_to_rcx(MemoryOperand operand, bool low_half) const;
};

// What one addition to the counts covers.
struct Charged {
  counts::Charge charge;
  // Empty if it only makes up for an earlier one. In a hot trace, it covers more than this.
  std::span<const Instruction> block;
};

// A translation that has taken counters and left notes: see Emitter::new_counter.
struct CountedCode {
  GuestAddr start;
  uint32_t first_counter;
  uint32_t end_counter;
  std::span<const std::byte> notes;
};

// One thread's end of an instrumentation: see Cpu::set_reader.
class TraceReader {
 public:
  // The thread is about to run translated code, with these counts.
  virtual void entering(const counts::Slot& /*slot*/) {}
  // `trace` is what the thread has logged since it entered the cache, and `registers` are those with which it
  // left. If it `faulted`, the instruction at their pc may have logged, but has not retired.
  virtual void read(std::span<uint64_t> trace, const Registers& registers, bool faulted) = 0;

 protected:
  ~TraceReader() = default;
};

// Every hook runs under the cache's lock.
class Instrumentation {
 public:
  struct Traits {
    // Part of the key of saved translations. Leave it empty if the code depends on more than the guest's
    // bytes: then none are saved or loaded, and there are no hot traces.
    std::string_view name;
    // Otherwise a jump may be followed in mid-block, or skipped in a PLT, without `emit_branch`.
    bool sees_every_branch = false;
    // Its code reads the guest's registers, or spills %rcx.
    bool reads_registers = false;
    // Its code may leave by a DebugCheck exit. It then comes before that of the others.
    bool checks = false;
    // It counts with `emit_charge`, and hears of the corrections that such counts need. Only one may.
    bool counts_blocks = false;
    bool rules_out_hot_traces = false;
    // The model log and its gates, which may leave before an instruction too.
    bool feeds_models = false;
    // The buffer holds what so many instructions log, and one more. Then the thread leaves the cache.
    uint32_t trace_instructions = 0;
    uint32_t trace_words_per_instruction = 0;
  };

  explicit constexpr Instrumentation(const Traits& own) : traits(own) {}

  // Asks for a stop before the instruction: see Stop::is_requested. Running one instruction passes it.
  virtual bool stops_before(const Instruction& /*instruction*/) { return false; }
  // Has the instruction translated only as a step of one, which nobody outside the Cpu notices.
  virtual bool runs_alone(const Instruction& /*instruction*/) const { return false; }
  // Sets how much of a budget the instruction spends, which also bounds fragments and steps.
  virtual void weigh(Instruction& /*instruction*/) const {}
  // What a charge adds to the counter's register, if it would otherwise add `increment`.
  virtual int32_t counter_increment(int32_t increment, const Charged& /*charged*/) const { return increment; }
  // Then the charge goes where the flags are dead, if there is such a place.
  virtual bool adds_in_memory(const Charged& /*charged*/) const { return false; }

  virtual void fragment_started(GuestAddr /*pc*/) {}
  // The thread may still leave the cache between this and the block's first instruction.
  virtual void emit_block_start(const Site& /*site*/, std::span<const Instruction> /*block*/) {}
  // Where the block is charged to the counts, which may be in its middle.
  virtual void emit_charge(const Site& /*site*/, const Charged& /*charged*/, bool /*flags_are_dead*/) {}
  // memory_operands() gives its accesses. The runtime may never perform an instruction of Flow::Trap.
  virtual void emit_before(const Site& /*site*/, const Instruction& /*instruction*/) {}
  // For an instruction that is no branch, trap or nop.
  virtual void emit_after(const Site& /*site*/, const Instruction& /*instruction*/) {}
  // Just before a branch, whether or not it is taken.
  virtual void emit_branch(const Site& /*site*/, const Instruction& /*branch*/) {}
  // Where a conditional branch falls through. In a hot trace, that may be the way on which the guest takes
  // it.
  virtual void emit_not_taken(const Site& /*site*/) {}

  // The rest are for Traits::counts_blocks.

  // No thread runs. Other code may get these counters, which must then be zero.
  virtual void dropping(std::span<const CountedCode> /*code*/) {}
  // The thread is new, or has a new slot. Null if it is gone.
  virtual void slot_changed(const Cpu& /*thread*/, const run_shm::MappedSlot* /*slot*/) {}
  // The thread has left a block at `pc`, with so many instructions charged that have not retired.
  virtual void left_early(const Cpu& /*thread*/, const CountedCode& /*code*/, GuestAddr /*pc*/,
                          int /*ahead*/) {}
  // The runtime has retired the instruction at `pc` itself, or with `times` of -1 has taken it back.
  virtual void retired_by_runtime(const Cpu& /*thread*/, GuestAddr /*pc*/, const counts::Charge& /*charge*/,
                                  bool /*is_syscall*/, int /*times*/) {}
  // The models have counted these.
  virtual void missed(const Cpu& /*thread*/, std::span<const models::Miss> /*misses*/) {}

  const Traits traits;

 protected:
  ~Instrumentation() = default;
};

// Those of one code cache.
class InstrumentationList {
 public:
  bool contains(const Instrumentation& instrumentation) const;
  // Does nothing if it is there.
  void add(Instrumentation& instrumentation);
  std::span<Instrumentation* const> all() const { return all_; }
  bool any(bool Instrumentation::Traits::*trait) const;
  // None if translations cannot be saved.
  std::optional<uint64_t> key() const;

  // Calls `hook(instrumentation, site)` for each.
  template <typename Hook>
  void emit(Emitter& out, EntryKind kind, Hook hook) const {
    for (size_t i = 0; i < all_.size(); i++) hook(*all_[i], Site{out, kind, word::trace_cursor(i)});
  }

 private:
  std::vector<Instrumentation*> all_;
};

}  // namespace skidless::engine
