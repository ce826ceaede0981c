// Timed waits, for the calls that the recorder performs in the kernel's place.
#pragma once

#include <ctime>
#include <optional>

#include "runtime/tools/record/recording.h"

namespace skidless::record {

bool is_valid(timespec time);

struct Deadline {
  clockid_t clock = CLOCK_MONOTONIC;
  std::optional<timespec> time;  // none for never

  bool has_passed() const;
  // No further away than `span`.
  Deadline at_most(timespec span) const;
};

// Gives up the turn meanwhile, and returns what a futex wait of the guest's would.
long wait_on_futex(Recording& recording, Context& context, uint64_t address, uint32_t value,
                   const Deadline& deadline);

}  // namespace skidless::record
