// What a perf_event_attr may say, and what it asks of the PMU.
#pragma once

#include <linux/perf_event.h>

#include <optional>

#include "common/perf/event_codes.h"
#include "common/pmu/branch_stack.h"
#include "common/pmu/counter.h"
#include "common/pmu/options.h"

namespace skidless::perf {

// The kernel's defaults for the sysctls of these names.
inline constexpr uint64_t kMaxSampleRate = 100'000;
inline constexpr uint16_t kMaxStack = 127;

// In config2. The event goes on counting while others are frozen.
inline constexpr uint64_t kNoFreeze = 1;

// The checks that hold for every type of event that we serve.
std::optional<Refusal> check_attributes(const perf_event_attr& attr);

bool is_dummy(const perf_event_attr& attr);
bool is_clock(const perf_event_attr& attr);
bool is_context_switches(const perf_event_attr& attr);

// For a hardware event, a dummy, a clock or context switches.
Result<pmu::CounterSpec, Refusal> counter_for(const perf_event_attr& attr, int cpu, const CpuModel& cpu_model,
                                              pmu::Bug bug);

// The period that an event starts with, and keeps unless it has a frequency.
uint64_t first_period(const pmu::CounterSpec& spec, const perf_event_attr& attr);
// The next one, after `period` events took `nanoseconds`.
uint64_t next_period(uint64_t period, uint64_t nanoseconds, uint64_t frequency);

// Whether its samples say where an access found its line, which takes the models.
bool wants_memory_details(const perf_event_attr& attr);

std::optional<pmu::BranchFilter> branch_filter_of(const perf_event_attr& attr);

}  // namespace skidless::perf
