#include "runtime/tools/hermetic/robust_futexes.h"

#include <linux/futex.h>
#include <sys/uio.h>

#include "runtime/engine/guest_memory.h"

namespace skidless::hermetic {
namespace {

// That of the thread with this real id, or with 0 the caller's own.
struct Memory {
  int tid = 0;

  template <typename T>
  std::optional<T> read(GuestAddr from) const {
    if (tid == 0) return engine::read_guest<T>(from);
    T value;
    return transfer(SYS_process_vm_readv, from, &value, sizeof value) ? std::optional(value) : std::nullopt;
  }
  bool write(GuestAddr to, uint32_t word) const {
    return tid == 0 ? engine::write_guest(to, word) : transfer(SYS_process_vm_writev, to, &word, sizeof word);
  }
  bool transfer(long call, GuestAddr there, void* here, size_t size) const {
    const iovec local{here, size};
    const iovec remote{reinterpret_cast<void*>(there.raw), size};
    return sys::call(call, tid, &local, 1, &remote, 1, 0) == static_cast<long>(size);
  }
};

// The lowest bit of a link marks a mutex with priority inheritance.
GuestAddr entry_at(const void* link) { return {sys::word(link) & ~uint64_t{1}}; }

void abandon(Task& task, Memory memory, std::vector<AbandonedFutex>& abandoned) {
  const auto head =
      task.robust_list.raw != 0 ? memory.read<robust_list_head>(task.robust_list) : std::nullopt;
  if (!head) return;
  const auto mark = [&](GuestAddr entry) {
    const GuestAddr address = entry + head->futex_offset;
    const uint32_t word = memory.read<uint32_t>(address).value_or(0);
    if ((word & FUTEX_TID_MASK) == static_cast<uint32_t>(task.id) &&
        memory.write(address, (word & FUTEX_WAITERS) | FUTEX_OWNER_DIED))
      abandoned.push_back({address, word});
  };
  GuestAddr entry = entry_at(head->list.next);
  for (int left = ROBUST_LIST_LIMIT; left > 0 && entry != task.robust_list && entry.raw != 0; left--) {
    mark(entry);
    entry = entry_at(memory.read<const void*>(entry).value_or(nullptr));
  }
  if (head->list_op_pending != nullptr) mark(entry_at(head->list_op_pending));
  task.holds_robust_futex = false;
}

}  // namespace

void look_at_robust_list(Task& self) {
  const auto head =
      self.robust_list.raw != 0 ? engine::read_guest<robust_list_head>(self.robust_list) : std::nullopt;
  self.holds_robust_futex = head && entry_at(head->list.next) != self.robust_list;
}

std::vector<AbandonedFutex> abandon_robust_futexes(const Caller& caller, bool whole_process) {
  std::vector<AbandonedFutex> abandoned;
  for (Task& task : caller.run.tasks()) {
    const bool ends =
        whole_process ? task.is_live() && task.process == caller.task.process : &task == &caller.task;
    if (ends) abandon(task, {}, abandoned);
  }
  return abandoned;
}

void abandon_robust_futexes_of(const Caller& caller, Task& victim) {
  std::vector<AbandonedFutex> abandoned;
  abandon(victim, {victim.space == caller.task.space ? 0 : victim.tid}, abandoned);
}

}  // namespace skidless::hermetic
