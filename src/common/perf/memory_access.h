// What a precise sample says of its instruction's access, by the models.
#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <optional>

#include "common/counts/event.h"

namespace skidless::perf {

inline constexpr uint64_t kNoDataSource = PERF_MEM_S(OP, NA) | PERF_MEM_S(LVL, NA) | PERF_MEM_S(SNOOP, NA) |
                                          PERF_MEM_S(LOCK, NA) | PERF_MEM_S(TLB, NA) | PERF_MEM_S(LVLNUM, NA);

struct MemoryAccess {
  bool is_store = false;
  uint8_t levels_missed = 0;  // 3 for memory
  bool missed_tlb = false;

  // From the counts around its instruction. Of a rep's many accesses, that gives the worst.
  static MemoryAccess between(const counts::SimulatedCounts& before, const counts::SimulatedCounts& after,
                              bool is_store);
  uint64_t data_source() const;
  // In cycles.
  uint32_t latency() const;
};

// The event of the loads whose latency is above `cycles`, if there are any.
std::optional<counts::Event> loads_slower_than(uint64_t cycles);

// For an instruction that both loads and stores.
bool is_sample_of_store(counts::Event event, const MemoryAccess& load, const MemoryAccess& store);

}  // namespace skidless::perf
