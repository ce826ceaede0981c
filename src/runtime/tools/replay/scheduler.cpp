#include "runtime/tools/replay/scheduler.h"

#include <linux/futex.h>

#include <climits>
#include <span>

#include "base/fatal.h"
#include "base/mapping.h"
#include "base/sys.h"
#include "runtime/guest/liveness_lock.h"

namespace skidless::replay {
namespace {

// A process of a replay has one thread, and runs no call of the guest's. So its liveness lock can be on the
// scheduler's own file.
std::atomic<int> own_file = -1;
sync::Self own_self;

}  // namespace

static_assert(sizeof(ReplayScheduler) <= trace::ReplaySession::kMemory);

Result<ReplayScheduler*> ReplayScheduler::attach(int fd) {
  auto mapping = Mapping::shared(fd, 0, sizeof(ReplayScheduler));
  if (!mapping) return mapping.error();
  mapping->release();
  own_file = fd;
  return reinterpret_cast<ReplayScheduler*>(mapping->data());
}

const sync::Self& ReplayScheduler::self() {
  if (const auto pid = static_cast<int>(sys::call(SYS_getpid)); pid != own_self.tid) {
    own_self = {{++last_serial_, pid}, 0, &own_file};
    guest::LivenessLock{own_self.serial}.hold(own_file);
  }
  return own_self;
}

void ReplayScheduler::move_on_to(uint64_t ticket) {
  if (ticket > next_) next_ = ticket;
  if (waiter_count_ == 0) return;
  futex_for(ticket)++;
  sys::call(SYS_futex, &futex_for(ticket), FUTEX_WAKE, INT_MAX);
}

// A process that was killed may have drawn a ticket and never written it. When all wait, the lowest goes.
void ReplayScheduler::count_one_less() {
  if (--other_runners_ < 0 && waiter_count_ != 0)
    move_on_to(std::ranges::min(std::span(waiters_).first(waiter_count_)));
}

void ReplayScheduler::await(uint64_t ticket) {
  if (ticket <= next_) return;
  {
    const sync::RobustLockGuard held(lock_, self());
    if (waiter_count_ == waiters_.size())
      exit_without_allocating("cannot replay this many processes at once");
    waiters_[waiter_count_++] = ticket;
    count_one_less();
  }
  std::atomic<uint32_t>& futex = futex_for(ticket);
  for (uint32_t seen = futex; next_ < ticket; seen = futex)
    sys::call(SYS_futex, &futex, FUTEX_WAIT, seen, nullptr);
  const sync::RobustLockGuard held(lock_, self());
  const auto waiting = std::span(waiters_).first(waiter_count_--);
  *std::ranges::find(waiting, ticket) = waiting.back();
  other_runners_++;
}

void ReplayScheduler::add_process() {
  const sync::RobustLockGuard held(lock_, self());
  other_runners_++;
}

void ReplayScheduler::remove_process() {
  const sync::RobustLockGuard held(lock_, self());
  count_one_less();
}

}  // namespace skidless::replay
