// Counts how often each thread enters each block. With a table of the blocks, that
// gives the exact number of times that each instruction has retired.
#pragma once

#include <cstdint>
#include <functional>
#include <unordered_map>
#include <vector>

#include "common/counts/event.h"
#include "runtime/engine/instrumentation/instrumentation.h"

namespace skidless::engine {

// What one run of an instruction adds to the events. It cannot say whether a branch is taken.
struct Cost {
  uint8_t tallies = 0;  // a bit for each, with a system call in the place of the fall-through
  uint8_t cycles = 0;

  static Cost of(const counts::Charge& charge, bool is_system_call = false);
  uint64_t operator[](counts::Event event) const;
  auto operator<=>(const Cost&) const = default;
};

struct Executed {
  GuestAddr pc;
  Cost cost;
  int64_t times = 0;
};

struct ExecutedByThread {
  int pid;
  int tid;
  std::array<char, 16> name;
  std::vector<Executed> instructions;
};

using SlotFilter = std::function<bool(const counts::Slot&)>;

// It must be in the cache before the first thread, and each slot needs room for its counters.
class BlockCounts final : public Instrumentation {
 public:
  BlockCounts() : Instrumentation({.counts_blocks = true}) {}

  // What some threads have run in `range` since they were last asked, with each instruction listed once. They
  // must not be running there, and the caller holds the cache's lock.
  std::vector<ExecutedByThread> take(GuestRange range, const SlotFilter& whose);

  void emit_block_charge(const Site& site, std::span<const Instruction> block, bool flags_are_dead) override;
  void fragment_started(FragmentId id, GuestAddr pc) override;
  bool is_full() const override;
  void flushing() override;
  void slot_changed(const Cpu& thread, const run_shm::MappedSlot* slot) override;
  void left_early(const Cpu& thread, FragmentId id, GuestAddr pc, int ahead) override;
  void retired_by_runtime(const Cpu& thread, GuestAddr pc, const counts::Charge& charge, bool is_syscall,
                          int times) override;

 private:
  struct CountedFragment {
    GuestAddr start;
    uint32_t first_instruction;
    uint32_t first_block;
    uint8_t instructions = 0;
    uint8_t blocks = 0;
  };
  struct CountedInstruction {
    uint16_t guest_offset;
    Cost cost;
  };
  struct Thread {
    counts::Slot* slot;
    // What the counters miss, by address, which has 48 bits, and cost.
    std::unordered_map<uint64_t, Executed> corrections;

    uint64_t& counter(size_t block) const;
    void correct(const Executed& executed);
  };

  std::vector<Executed> take_from_counters(const Thread& thread, GuestRange range) const;
  std::vector<Executed> take_corrected(Thread& thread, GuestRange range) const;

  std::vector<CountedFragment> fragments_;
  std::vector<CountedInstruction> instructions_;
  std::vector<uint8_t> lengths_;  // of the blocks, in the order of their counters
  std::unordered_map<const Cpu*, Thread> threads_;
};

}  // namespace skidless::engine
