// The kernel would write a priority-inheritance futex while other threads run. So the recorder keeps the word
// by the kernel's rules, during turns, and waits on it as on a plain futex. No priority is inherited.
//
// Unlocking leaves just FUTEX_WAITERS in the word if it has woken a thread. That reserves it for one that has
// waited, as the kernel's hand-over does.
#include <linux/futex.h>

#include <climits>

#include "runtime/tools/record/deadline.h"
#include "runtime/tools/record/syscalls.h"

namespace skidless::record {
namespace {

using guest::Syscall;

// An owner can end without waking anyone.
constexpr timespec kBetweenLooksAtOwner{.tv_nsec = 100'000'000};

// All calls here are of the shared kind, as those for a dead owner's robust list are.
class PiFutex {
 public:
  PiFutex(Recording& recording, Context& context, uint64_t address)
      : recording_(recording), context_(context), address_{address} {}

  // Returns -EAGAIN if another thread has it.
  long try_to_lock(bool has_waited);
  long lock(const Deadline& deadline);
  long unlock();
  // Until it is woken, or no longer holds `value`.
  long wait(uint32_t value, const Deadline& deadline) {
    return wait_on_futex(recording_, context_, address_.raw, value, deadline);
  }
  long wake(int count) const { return sys::call(SYS_futex, address_, FUTEX_WAKE, count); }
  // Returns 0 or an errno.
  long read();
  uint32_t word() const { return word_; }

 private:
  long write(uint32_t word) {
    return std::exchange(word_, word) == word || engine::write_guest(address_, word) ? 0 : -EFAULT;
  }
  uint32_t owner() const { return word_ & FUTEX_TID_MASK; }
  uint32_t own_id() const { return context_.thread->tid; }

  Recording& recording_;
  Context& context_;
  GuestAddr address_;
  uint32_t word_ = 0;
};

long PiFutex::read() {
  if (address_.raw % sizeof word_ != 0) return -EINVAL;
  return engine::read_guest(address_, &word_, sizeof word_) ? 0 : -EFAULT;
}

long PiFutex::try_to_lock(bool has_waited) {
  if (const long error = read(); error < 0) return error;
  if (owner() == own_id()) return -EDEADLK;
  // Others may still be waiting.
  const uint32_t mine = own_id() | (word_ & ~FUTEX_TID_MASK) | (has_waited ? FUTEX_WAITERS : 0);
  if (owner() == 0) return word_ == FUTEX_WAITERS && !has_waited ? -EAGAIN : write(mine);
  if (sys::call(SYS_sched_getscheduler, owner()) == -ESRCH)
    return has_waited ? write(mine | FUTEX_OWNER_DIED) : -ESRCH;
  return write(word_ | FUTEX_WAITERS) < 0 ? -EFAULT : -EAGAIN;
}

long PiFutex::lock(const Deadline& deadline) {
  for (bool has_waited = false;; has_waited = true) {
    if (const long result = try_to_lock(has_waited); result != -EAGAIN) return result;
    if (deadline.has_passed()) return -ETIMEDOUT;
    const long result = wait(word_, deadline.at_most(kBetweenLooksAtOwner));
    // Whatever SA_RESTART says.
    if (result == -EINTR) return guest::kRestart;
    if (result != 0 && result != -EAGAIN && result != -ETIMEDOUT) return result;
  }
}

long PiFutex::unlock() {
  if (const long error = read(); error < 0) return error;
  if (owner() != own_id()) return -EPERM;
  if (write(0) < 0) return -EFAULT;
  return wake(1) > 0 ? write(FUTEX_WAITERS) : 0;
}

// Nobody is requeued: those who would be wake up, and then wait for the lock.
long wake_for_requeue(PiFutex& condition, const Syscall& call) {
  const auto more = static_cast<int>(call.args[3]);
  if (static_cast<int>(call.args[2]) != 1 || more < 0 || call.args[0] == call.args[4]) return -EINVAL;
  if (const long error = condition.read(); error < 0) return error;
  if (condition.word() != static_cast<uint32_t>(call.args[5])) return -EAGAIN;
  return condition.wake(std::min(more, INT_MAX - 1) + 1);
}

long wait_for_requeue(PiFutex& condition, PiFutex mutex, const Syscall& call, const Deadline& deadline) {
  if (call.args[0] == call.args[4]) return -EINVAL;
  const long woken = condition.wait(call.args[2], deadline);
  if (woken != 0) return woken == -EINTR ? guest::kRestart : woken;
  const long result = mutex.lock(deadline);
  return result == guest::kRestart || result == guest::kNotStarted ? -EAGAIN : result;
}

}  // namespace

long perform_pi_futex(Recording& recording, Context& context, const Syscall& call) {
  const auto command = static_cast<int>(call.args[1]) & FUTEX_CMD_MASK;
  const bool asks_for_real_time = (call.args[1] & FUTEX_CLOCK_REALTIME) != 0;
  if (asks_for_real_time && command != FUTEX_LOCK_PI2 && command != FUTEX_WAIT_REQUEUE_PI) return -ENOSYS;
  PiFutex futex(recording, context, call.args[0]);
  if (command == FUTEX_UNLOCK_PI) return futex.unlock();
  if (command == FUTEX_TRYLOCK_PI) return futex.try_to_lock(false);
  if (command == FUTEX_CMP_REQUEUE_PI) return wake_for_requeue(futex, call);

  Deadline deadline{asks_for_real_time || command == FUTEX_LOCK_PI ? CLOCK_REALTIME : CLOCK_MONOTONIC};
  if (call.args[3] != 0) {
    deadline.time = engine::read_guest<timespec>({call.args[3]});
    if (!deadline.time) return -EFAULT;
    if (!is_valid(*deadline.time)) return -EINVAL;
  }
  if (command != FUTEX_WAIT_REQUEUE_PI) return futex.lock(deadline);
  return wait_for_requeue(futex, PiFutex(recording, context, call.args[4]), call, deadline);
}

}  // namespace skidless::record
