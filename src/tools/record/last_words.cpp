#include "tools/record/last_words.h"

#include <linux/futex.h>

#include "x86/guest_memory.h"

namespace skidless::record {
namespace {

struct RobustListHead {
  GuestAddr first;
  uint64_t offset;  // from an entry to its futex
  GuestAddr pending;
};

// The lowest bit of a link marks priority inheritance.
GuestAddr entry_of(GuestAddr link) { return {link.raw & ~uint64_t{1}}; }

void abandon(GuestAddr futex, int tid, bool is_pending) {
  const auto word = x86::read_guest<uint32_t>(futex);
  if (!word) return;
  const uint32_t owner = *word & FUTEX_TID_MASK;
  const bool owns = owner == static_cast<uint32_t>(tid);
  if (owns)
    std::ignore = x86::write_guest(futex, static_cast<uint32_t>((*word & FUTEX_WAITERS) | FUTEX_OWNER_DIED));
  // It may have unlocked, and not yet woken the next.
  if (owns ? (*word & FUTEX_WAITERS) != 0 : is_pending && owner == 0)
    sys::call(SYS_futex, futex, FUTEX_WAKE, 1);
}

}  // namespace

void abandon_robust_mutexes(const Context& context) {
  const auto head =
      context.robust_list.raw != 0 ? x86::read_guest<RobustListHead>(context.robust_list) : std::nullopt;
  if (!head) return;
  const GuestAddr pending = entry_of(head->pending);
  GuestAddr entry = entry_of(head->first);
  for (int i = 0; i < ROBUST_LIST_LIMIT && entry != context.robust_list; i++) {
    const auto next = x86::read_guest<GuestAddr>(entry);
    if (entry != pending) abandon(entry + head->offset, context.key.tid, false);
    if (!next) break;
    entry = entry_of(*next);
  }
  if (pending.raw != 0) abandon(pending + head->offset, context.key.tid, true);
}

void clear_thread_id(const Context& context) {
  // Once the waiter wakes, it may free the memory that both point to.
  sys::call(SYS_set_robust_list, nullptr, sizeof(RobustListHead));
  sys::call(SYS_set_tid_address, nullptr);
  if (context.clear_tid.raw != 0 && x86::write_guest(context.clear_tid, uint32_t{0}))
    sys::call(SYS_futex, context.clear_tid, FUTEX_WAKE, 1);
}

}  // namespace skidless::record
