#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace skidless::counts {

// Raised whenever a change to what counts would give the same run another number.
inline constexpr int kCountingRules = 1;

enum class Event : uint8_t {
  Instructions,
  Branches,
  ConditionalBranches,
  TakenBranches,
  Calls,
  Returns,
  IndirectBranches,
  Loads,
  Stores,
  Syscalls,
  Cycles,
  // These are simulated, and need the models of runtime/models. Those count the first ones directly.
  L1FetchMisses,
  L1LoadMisses,
  L1StoreMisses,
  L2FetchMisses,
  L2LoadMisses,
  L2StoreMisses,
  LlcFetchMisses,
  LlcLoadMisses,
  LlcStoreMisses,
  TlbFetchMisses,
  TlbLoadMisses,
  TlbStoreMisses,
  ConditionalMisses,
  IndirectMisses,
  ReturnMisses,
  EstimatedCycles,
  // Each of these is the sum of three in a row.
  CacheReferences,
  CacheMisses,
  BranchMisses,
  // These are exact again. Operations by their kind, as AMD counts them.
  FpAddOps,
  FpMultiplyOps,
  FpDivideOps,
  FpFusedOps,
  // Instructions by their width, as Intel does.
  FpScalarDouble,
  FpScalarSingle,
  Fp128Double,
  Fp128Single,
  Fp256Double,
  Fp256Single,
  Fp512Double,
  Fp512Single,
};
inline constexpr size_t kEventCount = static_cast<size_t>(Event::Fp512Single) + 1;
// Those that come of a Charge, and of system calls.
inline constexpr size_t kBasicEventCount = static_cast<size_t>(Event::Cycles) + 1;
inline constexpr size_t kFloatingPointEventCount = kEventCount - static_cast<size_t>(Event::FpAddOps);

constexpr bool is_simulated(Event event) { return event > Event::Cycles && event < Event::FpAddOps; }
constexpr bool is_floating_point(Event event) { return event >= Event::FpAddOps; }

struct EventInfo {
  Event event;
  std::string_view name;
  std::array<std::string_view, 3> aliases;  // perf's spellings; unused ones are empty
  std::string_view description;
  bool modelled = false;
};

std::span<const EventInfo> all_events();
const EventInfo& info(Event event);

// An instruction's own part of the estimated cycles is its work, which comes in quarters of a cycle.
inline constexpr int kWorkPerCycle = 4;
inline constexpr int kMaxCyclesOfWork = 63;

// The most that one instruction adds, other than one that the runtime performs, or one with irregular
// accesses, such as a rep.
constexpr uint64_t max_per_instruction(Event event) {
  switch (event) {
    case Event::Cycles:
    case Event::FpFusedOps: return 32;
    case Event::FpAddOps:
    case Event::FpMultiplyOps:
    case Event::FpDivideOps: return 16;
    case Event::EstimatedCycles: return 380;
    case Event::CacheReferences:
    case Event::CacheMisses: return 3;
    default: return is_floating_point(event) ? 2 : 1;
  }
}

// A set of the values of a small enum.
template <typename Enum, typename Word = uint32_t>
struct EnumSet {
  Word bits = 0;

  constexpr bool has(Enum value) const { return (bits >> static_cast<unsigned>(value) & 1) != 0; }
  constexpr void add(Enum value) { bits |= Word{1} << static_cast<unsigned>(value); }
  constexpr bool empty() const { return bits == 0; }
  constexpr int size() const { return std::popcount(bits); }
  template <typename Visit>
  constexpr void for_each(Visit visit) const {
    for (auto left = bits; left != 0; left &= left - 1) visit(static_cast<Enum>(std::countr_zero(left)));
  }
  bool operator==(const EnumSet&) const = default;
};
using EventSet = EnumSet<Event, uint64_t>;

constexpr EventSet events_from(Event first, size_t count) {
  return {((uint64_t{1} << count) - 1) << static_cast<unsigned>(first)};
}
constexpr bool needs_models(EventSet events) {
  constexpr size_t kSimulated = kEventCount - kBasicEventCount - kFloatingPointEventCount;
  return (events.bits & events_from(Event::L1FetchMisses, kSimulated).bits) != 0;
}
constexpr bool needs_floating_point(EventSet events) {
  return events.bits >> static_cast<unsigned>(Event::FpAddOps) != 0;
}

// The directly simulated events that add up to one. Any other is its own.
constexpr EventSet parts_of(Event event) {
  switch (event) {
    case Event::CacheReferences: return events_from(Event::L2FetchMisses, 3);
    case Event::CacheMisses: return events_from(Event::LlcFetchMisses, 3);
    case Event::BranchMisses: return events_from(Event::ConditionalMisses, 3);
    default: return events_from(event, 1);
  }
}

// What the models count directly. Their estimated cycles are the penalties, without the instructions' work.
struct SimulatedCounts {
  std::array<uint64_t, static_cast<size_t>(Event::EstimatedCycles) + 1 - kBasicEventCount> values;

  uint64_t& operator[](Event event) { return values[static_cast<size_t>(event) - kBasicEventCount]; }
  uint64_t operator[](Event event) const { return values[static_cast<size_t>(event) - kBasicEventCount]; }
};

// A number for each event.
class Counts {
 public:
  uint64_t& operator[](Event event) { return values_[static_cast<size_t>(event)]; }
  uint64_t operator[](Event event) const { return values_[static_cast<size_t>(event)]; }
  Counts& operator+=(const Counts& other) {
    for (size_t i = 0; i < kEventCount; i++) values_[i] += other.values_[i];
    return *this;
  }
  // Replaces the simulated events.
  void set(const SimulatedCounts& simulated);
  bool operator==(const Counts&) const = default;

 private:
  std::array<uint64_t, kEventCount> values_{};
};

}  // namespace skidless::counts
