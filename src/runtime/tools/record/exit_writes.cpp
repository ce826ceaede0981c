#include "runtime/tools/record/exit_writes.h"

#include <linux/futex.h>

#include "runtime/guest/signals/faults_allowed.h"

namespace skidless::record {
namespace {

struct RobustListHead {
  GuestAddr first;
  uint64_t offset;  // from an entry to its futex
  GuestAddr pending;
};

// The lowest bit of a link marks priority inheritance.
GuestAddr entry_of(GuestAddr link) { return {link.raw & ~uint64_t{1}}; }

// Calls `visit` with each futex, its value, and whether it was being locked or unlocked.
void walk_robust_list(GuestAddr list, const auto& visit) {
  const auto head = list.raw != 0 ? engine::read_guest<RobustListHead>(list) : std::nullopt;
  if (!head) return;
  const auto visit_entry = [&](GuestAddr entry, bool is_pending) {
    const GuestAddr futex = entry + head->offset;
    const auto word = futex.raw % sizeof(uint32_t) == 0 ? engine::read_guest<uint32_t>(futex) : std::nullopt;
    if (word) visit(futex, *word, is_pending);
    return word.has_value();
  };
  const GuestAddr pending = entry_of(head->pending);
  GuestAddr entry = entry_of(head->first);
  for (int i = 0; i < ROBUST_LIST_LIMIT && entry != list; i++) {
    const auto next = engine::read_guest<GuestAddr>(entry);
    if ((entry != pending && !visit_entry(entry, false)) || !next) return;
    entry = entry_of(*next);
  }
  if (pending.raw != 0) visit_entry(pending, true);
}

void wake_one(GuestAddr futex) { sys::call(SYS_futex, futex, FUTEX_WAKE, 1); }

void give_to_kernel(const ExitAddresses& addresses) {
  sys::call(SYS_set_robust_list, addresses.robust_list, sizeof(RobustListHead));
  sys::call(SYS_set_tid_address, addresses.clear_tid);
}

void for_living_threads(guest::Machine& machine, const auto& visit) {
  const Lock lock(machine.mutex);
  for (const auto& [thread, owner] : machine.threads()) {
    const Context* context = find_context(*thread);
    // One that has not had its first turn is still being set up.
    if (context != nullptr && context->is_alive) visit(*context);
  }
}

}  // namespace

bool ExitWrites::change(GuestAddr address, uint32_t before, uint32_t after) {
  if (!engine::write_guest(address, after)) return false;
  changes_.push_back({address, before, after});
  return true;
}

void ExitWrites::perform(const ExitAddresses& addresses, int tid) {
  walk_robust_list(addresses.robust_list, [&](GuestAddr futex, uint32_t word, bool is_pending) {
    const uint32_t owner = word & FUTEX_TID_MASK;
    const bool owns = owner == static_cast<uint32_t>(tid);
    if (owns) change(futex, word, (word & FUTEX_WAITERS) | FUTEX_OWNER_DIED);
    // It may have unlocked, and not yet woken the next.
    if (owns ? (word & FUTEX_WAITERS) != 0 : is_pending && owner == 0) wake_one(futex);
  });
  if (!has_company_ || addresses.clear_tid.raw == 0) return;
  const auto id = engine::read_guest<uint32_t>(addresses.clear_tid);
  if (id && change(addresses.clear_tid, *id, 0)) wake_one(addresses.clear_tid);
}

void ExitWrites::for_caller(int tid) {
  // Once a waiter wakes, it may free the memory that both point to.
  give_to_kernel({});
  perform(*caller_.exit_addresses, tid);
}

void ExitWrites::for_siblings() {
  for_living_threads(caller_.thread->machine, [&](const Context& other) {
    if (&other != &caller_ && other.thread->process == caller_.thread->process)
      perform(*other.exit_addresses, other.key.tid);
  });
}

bool ExitWrites::undo() {
  give_to_kernel(*caller_.exit_addresses);
  bool unnoticed = true;
  for (const auto& [address, before, after] : changes_)
    unnoticed &= engine::read_guest<uint32_t>(address) == after && engine::write_guest(address, before);
  return unnoticed;
}

std::vector<GuestAddr> words_written_at_death(const ExitAddresses& addresses) {
  std::vector<GuestAddr> words;
  walk_robust_list(addresses.robust_list,
                   [&](GuestAddr futex, uint32_t /*word*/, bool /*is_pending*/) { words.push_back(futex); });
  if (addresses.clear_tid.raw != 0) words.push_back(addresses.clear_tid);
  return words;
}

void record_exit_writes(Journal& journal, const ExitAddresses& addresses) {
  if (addresses.robust_list.raw == 0 && addresses.clear_tid.raw == 0) return;
  const guest::FaultsAllowed allowed(true);
  const auto record = [&](GuestAddr word) { journal.add_memory(GuestRange::sized(word, sizeof(uint32_t))); };
  walk_robust_list(addresses.robust_list, [&](GuestAddr futex, uint32_t word, bool /*is_pending*/) {
    if ((word & FUTEX_OWNER_DIED) != 0) record(futex);
  });
  if (addresses.clear_tid.raw != 0 && engine::read_guest<uint32_t>(addresses.clear_tid) == 0U)
    record(addresses.clear_tid);
}

void record_exit_writes_of_other_processes(Journal& journal) {
  const guest::Thread& runner = *journal.runner().thread;
  std::vector<ExitAddresses> others;
  for_living_threads(runner.machine, [&](const Context& other) {
    if (other.thread->process != runner.process) others.push_back(*other.exit_addresses);
  });
  for (const ExitAddresses& addresses : others) record_exit_writes(journal, addresses);
}

}  // namespace skidless::record
