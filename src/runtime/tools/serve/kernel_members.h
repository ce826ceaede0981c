// Groups that mix the kernel's events with ours. The kernel takes no leader that is not its own, so
// its members run apart: we switch them with the leader, and splice their values into the group's.
#pragma once

#include "runtime/tools/serve/locked_caller.h"

namespace skidless::serve {

// Through a descriptor of the calling process. Zero if it has none.
perf::Value kernels_value(const LockedCaller& locked, const Event& event);
long kernels_ioctl(const LockedCaller& locked, const Event& event, uint64_t request);

// If `leader` is ours, lets each of the kernel's members run only while both are enabled.
void gate_kernel_members(const LockedCaller& locked, const Event& leader);

}  // namespace skidless::serve
