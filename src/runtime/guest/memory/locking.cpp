#include "runtime/guest/memory/locking.h"

#include <sys/mman.h>

#include "runtime/guest/machine.h"

namespace skidless::guest {
namespace {

// The stack's area includes the room that it has not grown into.
GuestRange mapped_part(GuestRange range) {
  const auto is_mapped_from = [&](GuestAddr start) {
    return sys::call(SYS_msync, start, range.end - start, MS_ASYNC) == 0;
  };
  if (is_mapped_from(range.start)) return range;
  GuestAddr low = range.start;
  GuestAddr high = range.end;
  while (high - low > kPageSize) {
    const GuestAddr middle = (low + (high - low) / 2).page_down();
    (is_mapped_from(middle) ? high : low) = middle;
  }
  return {high, range.end};
}

}  // namespace

long lock_pages(Thread& thread, GuestRange range, int flags) {
  const long result = thread.syscall(SYS_mlock2, range.start, range.size(), MLOCK_ONFAULT);
  // Pages that cannot be read in are no error for mlockall.
  if (result == 0 && (flags & MCL_ONFAULT) == 0) thread.syscall(SYS_mlock, range.start, range.size());
  return result;
}

long lock_all_pages(Thread& thread, Areas& areas, int flags) {
  for (const Areas::Entry& entry : areas.within(layout::kEverywhere)) {
    if (const long error = lock_pages(thread, mapped_part(entry.range), flags); error < 0) {
      thread.syscall(SYS_munlockall);
      return error;
    }
  }
  return 0;
}

}  // namespace skidless::guest
