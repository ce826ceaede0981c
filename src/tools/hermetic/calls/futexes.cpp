// Futexes, which never reach the kernel. The one who has waited longest is woken first.
#include "tools/hermetic/calls/futexes.h"

#include <linux/futex.h>

#include <climits>

#include "tools/hermetic/calls/groups.h"
#include "tools/hermetic/scheduler.h"
#include "x86/guest_memory.h"

namespace skidless::hermetic {
namespace {

std::optional<uint32_t> word_at(const FutexKey& key) { return x86::read_guest<uint32_t>(key.address); }

// Another process may have the same page at any address. A waiter must bear being woken for nothing.
bool may_be_same(const FutexKey& a, const FutexKey& b) {
  return a.is_shared && b.is_shared && a.address.raw % kPageSize == b.address.raw % kPageSize &&
         a.space != b.space;
}

Task* longest_waiter(World& world, const FutexKey& key, uint32_t bits) {
  Task* first = nullptr;
  for (Task& task : world.tasks()) {
    if (task.state != Task::State::Waiting || task.wait.futex != key || (task.wait.futex_bits & bits) == 0)
      continue;
    if (first == nullptr || task.ticket < first->ticket) first = &task;
  }
  return first;
}

long wake(const Caller& caller, const FutexKey& key, int most, uint32_t bits = FUTEX_BITSET_MATCH_ANY) {
  long woken = 0;
  for (; woken < most; woken++) {
    Task* waiter = longest_waiter(caller.world, key, bits);
    if (waiter == nullptr) break;
    waiter->state = Task::State::Ready;
  }
  for (Task& task : caller.world.tasks()) {
    if (task.state != Task::State::Waiting || !may_be_same(task.wait.futex, key)) continue;
    task.state = Task::State::Ready;
    woken++;
  }
  if (woken != 0) plan(caller);
  return std::min<long>(woken, most);
}

long wait(const Caller& caller, const FutexKey& key, uint32_t expected, Nanos until, uint32_t bits) {
  const auto word = word_at(key);
  if (!word) return -EFAULT;
  if (*word != expected) return -EAGAIN;
  // Only a shared word is written and woken by the kernel, as when a thread ends, or by the outside.
  const Blocked blocked{{.until = until, .retries = key.is_shared, .futex = key, .futex_bits = bits},
                        until == kNever ? OnSignal::MayRestart : OnSignal::Fails,
                        -ETIMEDOUT};
  return wait_and_retry(caller, blocked,
                        [&] { return key.is_shared && word_at(key) != expected ? Answer{0} : std::nullopt; });
}

long requeue(const Caller& caller, const FutexKey& from, const FutexKey& to, int to_wake, int to_move) {
  if (to_wake < 0 || to_move < 0) return -EINVAL;
  long count = wake(caller, from, to_wake);
  for (; to_move > 0 && from != to; to_move--, count++) {
    Task* waiter = longest_waiter(caller.world, from, FUTEX_BITSET_MATCH_ANY);
    if (waiter == nullptr) break;
    waiter->wait.futex = to;
    waiter->wait.retries = false;
  }
  return count;
}

// The kernel does the arithmetic and finds nobody to wake. The comparison is left out, so more may wake.
long wake_and_operate(const Caller& caller, const Call& call, const FutexKey& first, const FutexKey& second) {
  if (const long error = caller.forward(call); error < 0) return error;
  return wake(caller, first, std::max(static_cast<int>(call.args[2]), 1)) +
         wake(caller, second, std::max(static_cast<int>(call.args[3]), 1));
}

// With one thread running there are no priorities to inherit. The word always says that there are waiters,
// so that its owner's unlock comes here.
long lock(const Caller& caller, const FutexKey& key, Nanos until, bool only_tries) {
  const auto own = static_cast<uint32_t>(caller.task.id);
  const auto attempt = [&]() -> Answer {
    const auto word = word_at(key);
    if (!word) return -EFAULT;
    const uint32_t owner = *word & FUTEX_TID_MASK;
    if (owner == own) return -EDEADLK;
    if (store(key.address.raw, *word | FUTEX_WAITERS | (owner == 0 ? own : 0)) < 0) return -EFAULT;
    return owner == 0 ? Answer{0} : std::nullopt;
  };
  if (const Answer answer = attempt()) return *answer;
  if (only_tries) return -EAGAIN;
  const long result =
      wait_and_retry(caller, {{.until = until, .retries = true}, OnSignal::Fails, -ETIMEDOUT}, attempt);
  return result == -EINTR ? guest::kRestart : result;
}

long unlock(const Caller& caller, const FutexKey& key) {
  const auto word = word_at(key);
  if (!word) return -EFAULT;
  if ((*word & FUTEX_TID_MASK) != static_cast<uint32_t>(caller.task.id)) return -EPERM;
  caller.world.changes++;
  plan(caller);
  return store(key.address.raw, uint32_t{0});
}

Result<Nanos, long> end_of_wait(const Caller& caller, int operation, uint64_t address) {
  const int command = operation & FUTEX_CMD_MASK;
  const bool has_timeout = command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET ||
                           command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2;
  const auto time = read_timespec(has_timeout ? address : 0);
  if (!time) return time;
  if (command == FUTEX_WAIT) return later(caller.world.now, *time);
  const bool is_date = (operation & FUTEX_CLOCK_REALTIME) != 0 || command == FUTEX_LOCK_PI;
  return when_clock_shows(caller, {is_date ? Clock::Kind::Calendar : Clock::Kind::Monotonic}, *time);
}

}  // namespace

Answer futex_call(const Caller& caller, const Call& call) {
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
  const FutexKey key{caller.task.space, {args[0]}, (operation & FUTEX_PRIVATE_FLAG) == 0};
  const FutexKey second{key.space, {args[4]}, key.is_shared};
  if (args[0] % sizeof(uint32_t) != 0) return -EINVAL;
  const auto until = end_of_wait(caller, operation, args[3]);
  if (!until) return until.error();
  switch (operation & FUTEX_CMD_MASK) {
    case FUTEX_WAIT: return wait(caller, key, count, *until, FUTEX_BITSET_MATCH_ANY);
    case FUTEX_WAIT_BITSET: return last != 0 ? wait(caller, key, count, *until, last) : -EINVAL;
    case FUTEX_WAKE: return wake(caller, key, std::max(count, 1));
    case FUTEX_WAKE_BITSET: return last != 0 ? wake(caller, key, std::max(count, 1), last) : -EINVAL;
    case FUTEX_CMP_REQUEUE:
      if (const auto word = word_at(key); word != last) return word ? -EAGAIN : -EFAULT;
      [[fallthrough]];
    case FUTEX_REQUEUE: return requeue(caller, key, second, count, static_cast<int>(args[3]));
    case FUTEX_WAKE_OP: return wake_and_operate(caller, call, key, second);
    case FUTEX_LOCK_PI:
    case FUTEX_LOCK_PI2: return lock(caller, key, *until, false);
    case FUTEX_TRYLOCK_PI: return lock(caller, key, *until, true);
    case FUTEX_UNLOCK_PI: return unlock(caller, key);
    default: return -ENOSYS;
  }
}

void abandon_robust_futexes(const Task& task) {
  const auto head =
      task.robust_list.raw != 0 ? x86::read_guest<robust_list_head>(task.robust_list) : std::nullopt;
  if (!head) return;
  // The lowest bit of a link marks a mutex with priority inheritance.
  const auto entry_at = [](const void* link) { return GuestAddr{sys::word(link) & ~uint64_t{1}}; };
  const auto abandon = [&](GuestAddr entry) {
    const GuestAddr address = entry + head->futex_offset;
    const auto word = x86::read_guest<uint32_t>(address);
    if (word && (*word & FUTEX_TID_MASK) == static_cast<uint32_t>(task.id))
      store(address.raw, (*word & FUTEX_WAITERS) | FUTEX_OWNER_DIED);
  };
  GuestAddr entry = entry_at(head->list.next);
  for (int left = ROBUST_LIST_LIMIT; left > 0 && entry != task.robust_list && entry.raw != 0; left--) {
    abandon(entry);
    entry = entry_at(x86::read_guest<const void*>(entry).value_or(nullptr));
  }
  if (head->list_op_pending != nullptr) abandon(entry_at(head->list_op_pending));
}

}  // namespace skidless::hermetic
