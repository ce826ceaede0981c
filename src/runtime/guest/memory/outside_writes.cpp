#include "runtime/guest/memory/outside_writes.h"

#include <sys/uio.h>

#include "runtime/guest/machine.h"
#include "runtime/guest/ptrace/stopped_thread.h"

namespace skidless::guest {
namespace {

// A thread that runs looks within a million instructions, and one that waits looks before it goes on.
constexpr int kNapsForAnyThread = 20;
constexpr int kNapsForARunningOne = 2000;
constexpr timespec kAnnouncingNap{.tv_nsec = 500'000};

}  // namespace

void announce_writes_to(int pid, bool may_be_running) {
  uint32_t word = 1;
  const iovec here{&word, sizeof word};
  const iovec there{&engine::skidless_interrupts_all, sizeof word};
  if (sys::call(SYS_process_vm_writev, pid, &here, 1, &there, 1, 0) < 0 || !may_be_running) return;
  for (int nap = 0; nap < kNapsForARunningOne; nap++) {
    const int state = status_field(pid, "\nState:");
    if (state == 't' || (state != 'R' && nap >= kNapsForAnyThread)) return;
    sys::call(SYS_nanosleep, &kAnnouncingNap, nullptr);
    if (sys::call(SYS_process_vm_readv, pid, &here, 1, &there, 1, 0) < 0 || word == 0) return;
  }
}

void heed_announced_writes(Thread& thread) {
  if (engine::skidless_interrupts_all == 0) return;
  thread.machine.space.distrust_all_code();
  engine::skidless_interrupts_all = 0;
}

}  // namespace skidless::guest
