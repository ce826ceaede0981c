#pragma once

#include "runtime/guest/thread.h"

namespace skidless::guest {

// Runs the thread until `limit` at most, or until it needs the runtime, and does what it needs. The
// thread has ended once it has an exit status.
void advance(Thread& thread, InsnCount limit = InsnCount::never());

}  // namespace skidless::guest
