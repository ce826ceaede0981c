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

// A process of a replay has one thread, and runs no call of the guest's. So its lifeline can be on the
// conductor's own file.
std::atomic<int> own_file = -1;
sched::Self own_self;

}  // namespace

static_assert(sizeof(Conductor) <= trace::ReplaySession::kMemory);

Result<Conductor*> Conductor::attach(int fd) {
  auto mapping = Mapping::shared(fd, 0, sizeof(Conductor));
  if (!mapping) return mapping.error();
  mapping->release();
  own_file = fd;
  return reinterpret_cast<Conductor*>(mapping->data());
}

const sched::Self& Conductor::self() {
  if (const auto pid = static_cast<int>(sys::call(SYS_getpid)); pid != own_self.tid) {
    own_self = {{++last_serial_, pid}, 0, &own_file};
    guest::Lifeline{own_self.serial}.hold(own_file);
  }
  return own_self;
}

void Conductor::move_on_to(uint64_t ticket) {
  if (ticket > next_) next_ = ticket;
  if (waiter_count_ == 0) return;
  bell_for(ticket)++;
  sys::call(SYS_futex, &bell_for(ticket), FUTEX_WAKE, INT_MAX);
}

// A process that was killed may have drawn a ticket and never written it. When all wait, the lowest goes.
void Conductor::count_one_less() {
  if (--other_runners_ < 0 && waiter_count_ != 0)
    move_on_to(std::ranges::min(std::span(waiters_).first(waiter_count_)));
}

void Conductor::await(uint64_t ticket) {
  if (ticket <= next_) return;
  {
    const sched::BriefTurn held(lock_, self());
    if (waiter_count_ == waiters_.size())
      exit_without_allocating("cannot replay this many processes at once");
    waiters_[waiter_count_++] = ticket;
    count_one_less();
  }
  std::atomic<uint32_t>& bell = bell_for(ticket);
  for (uint32_t rings = bell; next_ < ticket; rings = bell)
    sys::call(SYS_futex, &bell, FUTEX_WAIT, rings, nullptr);
  const sched::BriefTurn held(lock_, self());
  const auto waiting = std::span(waiters_).first(waiter_count_--);
  *std::ranges::find(waiting, ticket) = waiting.back();
  other_runners_++;
}

void Conductor::add_process() {
  const sched::BriefTurn held(lock_, self());
  other_runners_++;
}

void Conductor::remove_process() {
  const sched::BriefTurn held(lock_, self());
  count_one_less();
}

}  // namespace skidless::replay
