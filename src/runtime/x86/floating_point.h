// What an instruction adds to the floating-point events.
#pragma once

#include <optional>
#include <span>

#include "common/counts/event.h"

namespace skidless::x86 {

struct FloatingPointCounts {
  counts::Event width;  // such as Fp256Double
  uint8_t instructions;
  std::optional<counts::Event> kind;  // such as FpAddOps
  uint8_t operations;
};

// None unless it is arithmetic of SSE or AVX, in single or double precision.
std::optional<FloatingPointCounts> floating_point_counts(std::span<const uint8_t> bytes);

}  // namespace skidless::x86
