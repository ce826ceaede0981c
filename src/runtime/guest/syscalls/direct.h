#pragma once

#include "runtime/engine/direct_syscall.h"

namespace skidless::guest {

struct Thread;

// The calls that translated code may make by itself: common ones that dispatch.cpp would only pass on.
engine::DirectPolicy direct_policy(const Thread& thread);

}  // namespace skidless::guest
