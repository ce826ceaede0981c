// How much the PMU behaves like hardware. The defaults are ideal.
#pragma once

#include <cstdint>

namespace skidless::pmu {

enum class Freeze : uint8_t {
  Off,
  OnOverflow,  // counters stop from the request for an interrupt until it arrives
  OnPmi,       // they stop while it is handled, which no user instruction can see
};

// Regressions that Linux once had.
enum class Bug : uint8_t { None, PinnedGroup, PebsStorm, FreezeUndercount };

struct Options {
  static constexpr uint32_t kUnlimited = UINT32_MAX;

  uint32_t counters = kUnlimited;
  uint32_t skid = 0;            // instructions
  uint32_t pebs_threshold = 1;  // records
  Freeze freeze = Freeze::Off;
  Bug bug = Bug::None;
};

}  // namespace skidless::pmu
