// What the front end asks of the profiler.
#pragma once

#include <array>
#include <cstdint>

#include "common/counts/event.h"

namespace skidless::samples {

enum class CallGraph : uint8_t { None, FramePointers, Calls, Dwarf };

struct SampledEvent {
  counts::Event event = counts::Event::Instructions;
  uint64_t period = 0;  // 0 for the members of a group, which are only read
};

struct Settings {
  std::array<SampledEvent, counts::kEventCount> event_array{};
  size_t event_count = 0;
  // Counts every instruction's events, and takes no samples.
  bool exact = false;
  // The periods are the means that a long thread comes to. Each is drawn anew, from a fixed seed.
  bool varies_periods = false;
  // Each sample of the first event reads them all.
  bool reads_group = false;
  bool last_branches = false;
  CallGraph call_graph = CallGraph::None;
  uint32_t stack_copy_size = 0;

  std::span<const SampledEvent> events() const { return {event_array.data(), event_count}; }
};

}  // namespace skidless::samples
