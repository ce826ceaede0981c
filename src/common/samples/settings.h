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

// When a thread's events are collected. It is Callgrind's model, and by default always.
struct Scope {
  // In functions, whose entries the front end knows, and in regions, the state of collection is turned over.
  bool has_functions = false;
  std::array<char, 1024> regions{};  // each name has a NUL behind it
  // As in Callgrind, a function that is called from another such function turns it back.
  bool functions_toggle = false;
  bool heeds_client_requests = false;
  bool claims_to_be_valgrind = false;
  bool starts_collecting = true;
  // Without this state, which is the whole process's, nothing is collected.
  bool starts_instrumented = true;

  bool has_regions() const { return regions[0] != 0; }
  bool can_pause() const { return has_functions || has_regions() || heeds_client_requests; }
};

struct Settings {
  std::array<SampledEvent, counts::kEventCount> event_array{};
  size_t event_count = 0;
  // Counts every instruction's events, and takes no samples.
  bool exact = false;
  // With that: also the calls, and each chain of functions.
  bool counts_calls = false;
  bool keeps_contexts = false;
  // If it is not 0, the one event is only counted, and samples come after so many nanoseconds of CPU time.
  uint64_t time_period = 0;
  // The periods are the means that a long thread comes to. Each is drawn anew, from a fixed seed.
  bool varies_periods = false;
  // Each sample of the first event reads them all.
  bool reads_group = false;
  bool last_branches = false;
  CallGraph call_graph = CallGraph::None;
  uint32_t stack_copy_size = 0;
  Scope scope;

  std::span<const SampledEvent> events() const { return {event_array.data(), event_count}; }
};

}  // namespace skidless::samples
