// Which of our events a perf_event_attr names.
#pragma once

#include <linux/perf_event.h>

#include <cerrno>
#include <cstdint>

#include "base/result.h"
#include "common/perf/raw_codes.h"

namespace skidless::perf {

// An errno, as the kernel would give it.
struct Refusal {
  int error;
  // Set where the kernel would have served the request, so that the user must be told.
  std::string_view what;
  std::string_view reason;
};

// For an event that the model has no exact code for. Raw code 0 is no event on any model, and with it these
// bits of config2 are one more than a counts::Event.
inline constexpr int kOwnEventShift = 8;
inline constexpr uint64_t kOwnEventMask = uint64_t{0xff} << kOwnEventShift;

// AMD's instruction-based sampling, on which perf mem insists there. The kernel numbers its own PMUs from 6
// up.
inline constexpr uint32_t kIbsOpType = 0x7000'0001;

inline constexpr Refusal kUnknownConfig1{EOPNOTSUPP, "an event with a value in config1",
                                         "only cpu/mem-loads/ has a use for one, as its ldlat"};

bool is_hardware_type(uint32_t type);
Result<Counted, Refusal> event_for(const perf_event_attr& attr, const CpuModel& cpu);

}  // namespace skidless::perf
