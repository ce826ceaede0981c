// Translated code can count how often each thread enters each block. With a table of the blocks, that
// gives the exact number of times that each instruction has retired.
#pragma once

#include <cstdint>
#include <functional>
#include <unordered_map>
#include <vector>

#include "base/units.h"
#include "common/counts/event.h"
#include "common/counts/tally.h"
#include "common/run_shm/run_shm.h"

namespace skidless::x86 {

// What one run of an instruction adds to the events. It cannot say whether a branch is taken.
struct Cost {
  uint8_t tallies = 0;  // a bit for each, with a system call in the place of the fall-through
  uint8_t cycles = 0;

  static Cost of(const counts::Charge& charge, bool is_system_call = false);
  uint64_t operator[](counts::Event event) const;
  auto operator<=>(const Cost&) const = default;
};

struct CountedInstruction {
  uint16_t guest_offset;
  Cost cost;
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

// One thread's counts.
class BlockCounts {
 public:
  static constexpr size_t kMostBlocks = counts::kBlockCountersSize / sizeof(uint64_t);

  // From GS.
  static int32_t offset_of_counter(size_t block);

  // The counters run downward from the slot's scratch words, and are all zero.
  void start(counts::Slot& slot);
  // Null before the start.
  const counts::Slot* slot() const { return slot_; }
  // For what the counters miss.
  void correct(const Executed& executed);

 private:
  friend class BlockTable;

  uint64_t& counter(size_t block) const;

  std::atomic<counts::Slot*> slot_ = nullptr;
  // By address, which has 48 bits, and cost.
  std::unordered_map<uint64_t, Executed> corrections_;
};

// The blocks of one code cache, in the order of their counters.
class BlockTable {
 public:
  size_t size() const { return lengths_.size(); }
  void add_region(GuestAddr start, std::span<const CountedInstruction> instructions,
                  std::span<const uint8_t> block_lengths);
  void clear();

  // A thread has left a block of the region at `pc`, with its counter so many instructions ahead.
  void correct_for_leaving(size_t region, GuestAddr pc, int ahead, BlockCounts& counts) const;
  // Turns the counters into corrections, which outlast the table.
  void save(BlockCounts& counts) const;
  // What has run in `range` since the last time. Each instruction is listed once.
  std::vector<Executed> take(BlockCounts& counts, GuestRange range) const;

 private:
  struct Region {
    GuestAddr start;
    uint32_t first_instruction;
    uint32_t first_block;
    uint8_t instructions;
    uint8_t blocks;
  };

  std::vector<Executed> take_from_counters(BlockCounts& counts, GuestRange range) const;

  std::vector<Region> regions_;
  std::vector<CountedInstruction> instructions_;
  std::vector<uint8_t> lengths_;
};

}  // namespace skidless::x86
