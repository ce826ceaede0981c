// Counts how often each thread enters each block. With the notes of what each holds, that
// gives the exact number of times that each instruction has retired.
#pragma once

#include <cstdint>
#include <functional>
#include <unordered_map>
#include <vector>

#include "common/counts/event.h"
#include "runtime/engine/cache/code_cache.h"

namespace skidless::engine {

// What one run of an instruction adds to the events. It cannot say whether a branch is taken, or what misses.
struct Cost {
  uint8_t tallies = 0;  // a bit for each, with a system call in the place of the fall-through
  uint8_t cycles = 0;
  uint8_t work = 0;

  static Cost of(const counts::Charge& charge, bool is_system_call = false);
  uint64_t operator[](counts::Event event) const;
  auto operator<=>(const Cost&) const = default;
};

struct Executed {
  GuestAddr pc;
  Cost cost;
  int64_t times = 0;
  // All its work. What is left of a cycle goes to the thread's next instruction.
  uint64_t estimated_cycles = 0;
};

struct ExecutedByThread {
  int pid;
  int tid;
  std::array<char, 16> name;
  std::vector<Executed> instructions;
  std::vector<models::Miss> misses;  // by address, with each event of an instruction once
};

using SlotFilter = std::function<bool(const counts::Slot&)>;

// It must be in the cache before the first thread, and each slot needs room for its counters.
class BlockCounts final : public Instrumentation {
 public:
  // It keeps the misses that these events need. With `can_pause`, it counts nothing while a slot is paused.
  explicit BlockCounts(counts::EventSet events = {}, bool can_pause = false);

  // What some threads have run in `range` since they were last asked, with each instruction listed once. They
  // must not be running there, and the caller holds the cache's lock.
  std::vector<ExecutedByThread> take(const CodeCache& cache, GuestRange range, const SlotFilter& whose);

  bool adds_in_memory(const Charged& /*charged*/) const override { return true; }
  void emit_charge(const Site& site, const Charged& charged, bool flags_are_dead) override;
  void dropping(std::span<const CountedCode> code) override;
  void slot_changed(const Cpu& thread, const run_shm::MappedSlot* slot) override;
  void left_early(const Cpu& thread, const CountedCode& code, GuestAddr pc, int ahead) override;
  void retired_by_runtime(const Cpu& thread, GuestAddr pc, const counts::Charge& charge, bool is_syscall,
                          int times) override;
  void missed(const Cpu& thread, std::span<const models::Miss> misses) override;

 private:
  struct Hash {
    size_t operator()(const std::pair<GuestAddr, Cost>& key) const { return key.first.raw; }
  };
  struct Thread {
    counts::Slot* slot;
    // What the counters miss.
    std::unordered_map<std::pair<GuestAddr, Cost>, Executed, Hash> corrections;
    // By address, which has 48 bits, and event.
    std::unordered_map<uint64_t, models::Miss> misses;
    uint64_t work_left = 0;

    uint64_t& counter(uint32_t index) const;
    void correct(const Executed& executed);
    std::vector<Executed> take_from_counters(std::span<const CountedCode> code) const;
    std::vector<Executed> take_corrected(std::span<const CountedCode> code, GuestRange range);
    std::vector<models::Miss> take_misses(GuestRange range);
  };

  bool can_pause_;
  counts::EventSet kept_misses_;
  std::unordered_map<const Cpu*, Thread> threads_;
};

}  // namespace skidless::engine
