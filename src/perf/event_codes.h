// Which of our events a perf_event_attr names.
#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <span>

#include "base/result.h"
#include "counts/event.h"

namespace skidless::perf {

// Raw codes differ by vendor: 0xc4 is all branches on Intel, and the taken ones on AMD.
enum class Vendor : uint8_t { Intel, Amd };

// An errno, as the kernel would give it.
struct Refusal {
  int error;
  // Set where the kernel would have served the request, so that the user must be told.
  std::string_view what;
  std::string_view reason;
};

bool is_hardware_type(uint32_t type);
Result<counts::Event, Refusal> event_for(const perf_event_attr& attr, Vendor vendor);

struct RawCode {
  uint64_t config;  // the event number, and the unit mask above it
  counts::Event event;
  std::string_view alias;  // in sysfs
};
std::span<const RawCode> raw_codes(Vendor vendor);

}  // namespace skidless::perf
