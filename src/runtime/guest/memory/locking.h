// mlockall, for the guest's memory alone. The kernel's would lock the runtime's too, and charge it to the
// guest's limit.
#pragma once

#include "runtime/guest/memory/areas.h"

namespace skidless::guest {

struct Thread;

// `flags` are mlockall's. Each returns 0, or the error if the limit does not allow it.
long lock_pages(Thread& thread, GuestRange range, int flags);
long lock_all_pages(Thread& thread, Areas& areas, int flags);

}  // namespace skidless::guest
