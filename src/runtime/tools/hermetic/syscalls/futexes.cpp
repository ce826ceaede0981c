// Futexes, which never reach the kernel. The one who has waited longest is woken first.
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/sysmacros.h>

#include <climits>

#include "base/lifted_limit.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/files.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/memory/maps_text.h"
#include "runtime/tools/hermetic/scheduler.h"
#include "runtime/tools/hermetic/syscalls/groups.h"

namespace skidless::hermetic {
namespace {

struct Futex {
  GuestAddr address;
  FutexKey key;

  std::optional<uint32_t> word() const { return engine::read_guest<uint32_t>(address); }
};

Futex futex_at(const Caller& caller, GuestAddr address, bool is_shared) {
  const auto area = is_shared ? caller.thread.machine.space.areas().find(address) : std::nullopt;
  const Futex own{address, {.space = caller.task.space, .offset = address.raw, .is_shared = is_shared}};
  if (!area || area->value.origin != guest::Origin::Aliased) return own;
  std::string& maps = caller.maps_text;
  if (maps.empty()) {
    const LiftedLimit room(RLIMIT_NOFILE);
    const guest::ThreadFd file(
        caller.thread, caller.thread.syscall(SYS_open, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC));
    maps = guest::read_to_end(caller.thread, file.get());
  }
  // Without /proc, words at the same place in a page pass for one. A waiter must bear being woken for
  // nothing.
  if (maps.empty()) return {address, {.offset = address.raw % kPageSize, .is_shared = true}};
  const auto file = guest::file_mapped_at(maps, address);
  if (!file || !file->is_shared) return own;
  return {address, {0, makedev(file->major, file->minor), file->inode, file->offset, true}};
}

Task* longest_waiter(RunState& run, const FutexKey& key, uint32_t bits) {
  Task* first = nullptr;
  for (Task& task : run.tasks()) {
    if (task.state != Task::State::Waiting || task.wait.futex != key || (task.wait.futex_bits & bits) == 0)
      continue;
    if (first == nullptr || task.ticket < first->ticket) first = &task;
  }
  return first;
}

long wake(const Caller& caller, const Futex& futex, int max, uint32_t bits = FUTEX_BITSET_MATCH_ANY) {
  if (futex.key.is_shared && !futex.word()) return -EFAULT;
  long woken = 0;
  for (; woken < max; woken++) {
    Task* waiter = longest_waiter(caller.run, futex.key, bits);
    if (waiter == nullptr) break;
    waiter->state = Task::State::Ready;
  }
  if (woken != 0) plan(caller);
  // Whoever waits in the kernel is outside the run.
  if (woken < max && futex.key.space == 0)
    woken += std::max(0L, sys::call(SYS_futex, futex.address, FUTEX_WAKE_BITSET, max - woken, 0, 0, bits));
  return woken;
}

long wait(const Caller& caller, const Futex& futex, uint32_t expected, Nanos until, uint32_t bits) {
  const auto word = futex.word();
  if (!word) return -EFAULT;
  if (*word != expected) return -EAGAIN;
  const FutexKey& key = futex.key;
  // Only a shared word is written and woken by the kernel, as when a thread ends, or by the outside.
  const Blocked blocked{{.until = until, .futex = key, .futex_bits = bits},
                        until == kNever ? OnSignal::MayRestart : OnSignal::Fails,
                        -ETIMEDOUT};
  return wait_and_retry(caller, blocked, [&] {
    return key.is_shared && caller.task.wait.futex == key && futex.word() != expected ? Answer{0}
                                                                                      : std::nullopt;
  });
}

long requeue(const Caller& caller, const Futex& from, const Futex& to, int to_wake, int to_move) {
  if (to_wake < 0 || to_move < 0) return -EINVAL;
  if (to.address.raw % sizeof(uint32_t) != 0) return -EINVAL;
  if (to.key.is_shared && !to.word()) return -EFAULT;
  long count = wake(caller, from, to_wake);
  for (; count >= 0 && to_move > 0 && from.key != to.key; to_move--, count++) {
    Task* waiter = longest_waiter(caller.run, from.key, FUTEX_BITSET_MATCH_ANY);
    if (waiter == nullptr) break;
    waiter->wait.futex = to.key;
  }
  return count;
}

bool passes_comparison(int32_t old, uint32_t operation) {
  const int32_t other = static_cast<int32_t>(operation << 20) >> 20;
  switch (operation >> 24 & 0xf) {
    case FUTEX_OP_CMP_EQ: return old == other;
    case FUTEX_OP_CMP_NE: return old != other;
    case FUTEX_OP_CMP_LT: return old < other;
    case FUTEX_OP_CMP_LE: return old <= other;
    case FUTEX_OP_CMP_GT: return old > other;
    default: return old >= other;
  }
}

// The kernel does the arithmetic, and finds nobody of the run to wake.
long wake_and_operate(const Caller& caller, const Syscall& call, const Futex& first, const Futex& second) {
  const auto old = static_cast<int32_t>(second.word().value_or(0));
  const long outside = caller.forward(call);
  if (outside < 0) return outside;
  const long woken = outside + wake(caller, first, std::max(static_cast<int>(call.args[2]), 1));
  return woken + (passes_comparison(old, call.args[5])
                      ? wake(caller, second, std::max(static_cast<int>(call.args[3]), 1))
                      : 0);
}

// With one thread running there are no priorities to inherit. The word always says that there are waiters,
// so that its owner's unlock comes here.
long lock(const Caller& caller, const Futex& futex, Nanos until, bool only_tries) {
  const auto own = static_cast<uint32_t>(caller.task.id);
  const auto attempt = [&]() -> Answer {
    auto word = futex.word();
    if (!word) return -EFAULT;
    const auto owner = static_cast<int>(*word & FUTEX_TID_MASK);
    if (owner == caller.task.id) return -EDEADLK;
    const bool is_gone =
        owner != 0 && (IdTable::is_virtual(owner) ? caller.run.task(owner) == nullptr
                                                  : sys::call(SYS_tkill, owner, 0) == -ESRCH);
    // Only one who was already waiting inherits the lock.
    if (is_gone && caller.task.state != Task::State::Waiting) return -ESRCH;
    if (is_gone) word = FUTEX_OWNER_DIED;
    const bool is_free = owner == 0 || is_gone;
    if (store(futex.address.raw, *word | FUTEX_WAITERS | (is_free ? own : 0)) < 0) return -EFAULT;
    return is_free ? Answer{0} : std::nullopt;
  };
  if (const Answer answer = attempt()) return *answer;
  if (only_tries) return -EAGAIN;
  const long result =
      wait_and_retry(caller, {{.until = until, .retries = true}, OnSignal::Fails, -ETIMEDOUT}, attempt);
  return result == -EINTR ? guest::kRestart : result;
}

long unlock(const Caller& caller, const Futex& futex) {
  const auto word = futex.word();
  if (!word) return -EFAULT;
  if ((*word & FUTEX_TID_MASK) != static_cast<uint32_t>(caller.task.id)) return -EPERM;
  caller.run.changes++;
  plan(caller);
  return store(futex.address.raw, uint32_t{0});
}

Result<Nanos, long> end_of_wait(const Caller& caller, int operation, uint64_t address) {
  const int command = operation & FUTEX_CMD_MASK;
  const bool has_timeout = command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET ||
                           command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2;
  const auto time = read_timespec(has_timeout ? address : 0);
  if (!time) return time;
  if (command == FUTEX_WAIT) return later(caller.run.now, *time);
  const bool is_date = (operation & FUTEX_CLOCK_REALTIME) != 0 || command == FUTEX_LOCK_PI;
  return when_clock_shows(caller, {is_date ? Clock::Kind::Calendar : Clock::Kind::Monotonic}, *time);
}

}  // namespace

Answer sys_futex(const Caller& caller, const Syscall& call) {
  const sys::Args& args = call.args;
  if (call.number == SYS_set_robust_list) {
    const long result = caller.forward(call);
    if (result == 0) caller.task.robust_list = {args[0]};
    return result;
  }
  if (call.number != SYS_futex) return std::nullopt;
  const auto operation = static_cast<int>(args[1]);
  const auto count = static_cast<int>(args[2]);
  const auto last = static_cast<uint32_t>(args[5]);
  const bool is_shared = (operation & FUTEX_PRIVATE_FLAG) == 0;
  const Futex futex = futex_at(caller, {args[0]}, is_shared);
  const auto second = [&] { return futex_at(caller, {args[4]}, is_shared); };
  const int command = operation & FUTEX_CMD_MASK;
  const bool takes_clock =
      command == FUTEX_WAIT_BITSET || command == FUTEX_WAIT_REQUEUE_PI || command == FUTEX_LOCK_PI2;
  if ((operation & FUTEX_CLOCK_REALTIME) != 0 && !takes_clock) return -ENOSYS;
  if (args[0] % sizeof(uint32_t) != 0) return -EINVAL;
  const auto until = end_of_wait(caller, operation, args[3]);
  if (!until) return until.error();
  switch (command) {
    case FUTEX_WAIT: return wait(caller, futex, count, *until, FUTEX_BITSET_MATCH_ANY);
    case FUTEX_WAIT_BITSET: return last != 0 ? wait(caller, futex, count, *until, last) : -EINVAL;
    case FUTEX_WAKE: return wake(caller, futex, std::max(count, 1));
    case FUTEX_WAKE_BITSET: return last != 0 ? wake(caller, futex, std::max(count, 1), last) : -EINVAL;
    case FUTEX_CMP_REQUEUE:
      if (const auto word = futex.word(); word != last) return word ? -EAGAIN : -EFAULT;
      [[fallthrough]];
    case FUTEX_REQUEUE: return requeue(caller, futex, second(), count, static_cast<int>(args[3]));
    case FUTEX_WAKE_OP: return wake_and_operate(caller, call, futex, second());
    case FUTEX_LOCK_PI:
    case FUTEX_LOCK_PI2: return lock(caller, futex, *until, false);
    case FUTEX_TRYLOCK_PI: return lock(caller, futex, *until, true);
    case FUTEX_UNLOCK_PI: return unlock(caller, futex);
    case FUTEX_WAIT_REQUEUE_PI:
    case FUTEX_CMP_REQUEUE_PI:
      return caller.refuse("requeueing to a priority-inheriting futex",
                           "the hermetic schedule does not serve it", ENOSYS);
    // The kernel's own answer.
    default: return -ENOSYS;
  }
}

}  // namespace skidless::hermetic
