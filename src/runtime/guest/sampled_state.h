// What the kernel would put in a sample of a thread.
#pragma once

#include <asm/perf_regs.h>

#include <vector>

#include "runtime/x86/registers.h"

namespace skidless::guest {

// Starts with the pc.
std::vector<GuestAddr> follow_frame_pointers(const x86::Registers& registers, size_t max);
std::array<uint64_t, PERF_REG_X86_64_MAX> in_perf_order(const x86::Registers& r);

}  // namespace skidless::guest
