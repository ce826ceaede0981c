#include "common/perf/memory_access.h"

#include <algorithm>

namespace skidless::perf {
namespace {

using counts::Event;

// Where an access finds its line.
struct Level {
  // Those that come this far.
  Event loads;
  Event stores;
  uint32_t latency;
  uint64_t data_source;
};
constexpr Level kLevels[] = {
    {Event::Loads, Event::Stores, 5, PERF_MEM_S(LVL, L1) | PERF_MEM_S(LVLNUM, L1)},
    {Event::L1LoadMisses, Event::L1StoreMisses, 14, PERF_MEM_S(LVL, L2) | PERF_MEM_S(LVLNUM, L2)},
    {Event::L2LoadMisses, Event::L2StoreMisses, 48, PERF_MEM_S(LVL, L3) | PERF_MEM_S(LVLNUM, L3)},
    {Event::LlcLoadMisses, Event::LlcStoreMisses, 250, PERF_MEM_S(LVL, LOC_RAM) | PERF_MEM_S(LVLNUM, RAM)}};

}  // namespace

MemoryAccess MemoryAccess::between(const counts::SimulatedCounts& before,
                                   const counts::SimulatedCounts& after, bool is_store) {
  const auto has_grown = [&](Event loads, Event stores) {
    return after[is_store ? stores : loads] != before[is_store ? stores : loads];
  };
  MemoryAccess access{.is_store = is_store,
                      .missed_tlb = has_grown(Event::TlbLoadMisses, Event::TlbStoreMisses)};
  for (const Level& level : std::span(kLevels).subspan(1))
    access.levels_missed += has_grown(level.loads, level.stores) ? 1 : 0;
  return access;
}

uint64_t MemoryAccess::data_source() const {
  return (is_store ? PERF_MEM_S(OP, STORE) : PERF_MEM_S(OP, LOAD)) | kLevels[levels_missed].data_source |
         PERF_MEM_S(LVL, HIT) | PERF_MEM_S(SNOOP, NONE) | PERF_MEM_S(LOCK, NA) | PERF_MEM_S(TLB, L2) |
         (missed_tlb ? PERF_MEM_S(TLB, MISS) : PERF_MEM_S(TLB, L1) | PERF_MEM_S(TLB, HIT));
}

uint32_t MemoryAccess::latency() const { return kLevels[levels_missed].latency; }

std::optional<Event> loads_slower_than(uint64_t cycles) {
  const Level* level = std::ranges::upper_bound(kLevels, cycles, {}, &Level::latency);
  return level != std::end(kLevels) ? std::optional(level->loads) : std::nullopt;
}

bool is_sample_of_store(Event event, const MemoryAccess& load, const MemoryAccess& store) {
  if (event == Event::TlbStoreMisses || std::ranges::count(kLevels, event, &Level::stores) != 0) return true;
  if (event == Event::TlbLoadMisses || std::ranges::count(kLevels, event, &Level::loads) != 0) return false;
  return store.levels_missed > load.levels_missed;
}

}  // namespace skidless::perf
