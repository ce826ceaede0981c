#include <sys/mman.h>

#include <bit>

#include "runtime/tools/serve/output.h"
#include "runtime/tools/serve/syscalls.h"
#include "runtime/tools/serve/tables.h"

namespace skidless::serve {
namespace {

void note_unmapped(const Caller& caller, uint64_t address, uint64_t size) {
  const MappingTable* table = caller.context.task->mappings;
  if (table == nullptr || !table->in_use) return;
  LockedCaller locked(caller);
  locked.catch_up(true);
  drop_mappings(locked, GuestRange::sized({address}, align_up(size, kPageSize)));
}

long give_ring(Event& event, size_t size, bool writable) {
  const size_t data_pages = size / kPageSize - 1;
  if (size == 0 || (data_pages != 0 && !std::has_single_bit(data_pages))) return -EINVAL;
  // All heirs would write to one buffer at once.
  if (event.attr.inherit && event.first->spec.cpu == -1) return -EINVAL;
  if (event.ring != nullptr) return event.ring->buffer.mapping().size() == size ? 0 : -EINVAL;
  const std::span<std::byte> memory = allocate_ring(data_pages);
  if (memory.empty()) return -ENOMEM;
  send_output_to(event, new Ring{.buffer{memory, event.attr, writable}, .owner = &event});
  return 0;
}

long map_event(LockedCaller& locked, Event& event, Syscall call) {
  const size_t size = align_up(call.args[1], kPageSize);
  if ((call.args[3] & MAP_SHARED) == 0 || call.args[5] != 0) return -EINVAL;
  if (const long error = give_ring(event, size, (call.args[2] & PROT_WRITE) != 0); error < 0) return error;
  Ring& ring = *event.ring;
  call.args[4] = sys::word(locked.thread.own_fds->get(guest::OwnFd::RunShm));
  call.args[5] = offset_in_shm(ring.buffer.mapping());
  const long address = locked.forward_now(call);
  if (sys::failed(address)) {
    drop_if_unmapped(ring);
    return address;
  }
  sys::call(SYS_madvise, address, size, MADV_DONTFORK);
  const GuestRange range = GuestRange::sized({sys::word(address)}, size);
  ring.mappings.edit()++;  // in case that this replaces its only other mapping
  drop_mappings(locked, range);
  ring.mappings.edit()--;
  hold_mapping(locked, range, event);
  event.mapper = locked.own.serial;
  update_page(event, true);
  return address;
}

}  // namespace

long sys_mmap(const Caller& caller, const Syscall& call) {
  if ((call.args[3] & MAP_ANONYMOUS) == 0 && caller.may_be_event(call.args[4])) {
    LockedCaller locked(caller);
    if (Event* event = locked.event_at(call.args[4]); event != nullptr && !event->is_kernels) {
      locked.catch_up(true);
      return map_event(locked, *event, call);
    }
  }
  const long address = caller.forward(call);
  if (!sys::failed(address) && (call.args[3] & MAP_FIXED) != 0)
    note_unmapped(caller, sys::word(address), call.args[1]);
  return address;
}

long sys_munmap(const Caller& caller, const Syscall& call) {
  const long result = caller.forward(call);
  if (result == 0) note_unmapped(caller, call.args[0], call.args[1]);
  return result;
}

}  // namespace skidless::serve
