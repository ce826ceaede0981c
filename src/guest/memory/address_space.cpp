#include "guest/memory/address_space.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "guest/machine.h"
#include "x86/layout.h"

namespace skidless::guest {
namespace {

constexpr int kAccess = PROT_READ | PROT_WRITE | PROT_EXEC;
constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS;
// A larger file is more likely data than a library, and would crowd libraries out of the near window.
constexpr uint64_t kLargestNearMapping = 512 * kMiB;

// Empty if the kernel would refuse these numbers.
GuestRange pages_of(GuestAddr address, uint64_t size) {
  const bool valid =
      address == address.page_down() && address <= layout::kUserEnd && size <= layout::kUserEnd - address;
  return valid ? GuestRange::sized(address, align_up(size, kPageSize)) : GuestRange{};
}

std::vector<GuestRange> merged(const std::vector<Areas::Entry>& entries) {
  std::vector<GuestRange> ranges;
  for (const Areas::Entry& entry : entries) {
    if (!ranges.empty() && ranges.back().end == entry.range.start) {
      ranges.back().end = entry.range.end;
    } else {
      ranges.push_back(entry.range);
    }
  }
  return ranges;
}

bool is_unmapped(GuestRange range) {
  if (range.empty() || range.clipped_to(x86::layout::kNear) == range) return true;
  const long probe = sys::call(SYS_mmap, range.start, range.size(), PROT_NONE,
                               kAnonymous | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
  if (!sys::failed(probe)) sys::call(SYS_munmap, probe, range.size());
  return probe != -EEXIST;
}

Origin origin_of(Thread& thread, const MapRequest& request) {
  if ((request.flags & MAP_TYPE) != MAP_PRIVATE) return Origin::Aliased;
  if ((request.flags & MAP_ANONYMOUS) != 0) return Origin::Private;
  if ((thread.call(SYS_fcntl, request.fd, F_GETFL) & O_ACCMODE) == O_RDWR) return Origin::Aliased;
  return (request.protection & PROT_EXEC) != 0 ? Origin::Module : Origin::Private;
}

bool discards_contents(int advice) {
  constexpr int kGuardInstall = 102;
  return advice == MADV_DONTNEED || advice == MADV_DONTNEED_LOCKED || advice == MADV_FREE ||
         advice == MADV_REMOVE || advice == MADV_DONTFORK || advice == MADV_WIPEONFORK ||
         advice == kGuardInstall;
}

void tell_tools(Thread& thread, const MappingChange& change) {
  for (Tool* tool : thread.machine.tools) tool->mapping_changed(thread, change);
}

}  // namespace

// The translator must be able to read what the guest can execute.
int AddressSpace::usable(int protection) const {
  if (read_implies_exec_ && (protection & PROT_READ) != 0) protection |= PROT_EXEC;
  return (protection & PROT_EXEC) != 0 ? protection | PROT_READ : protection;
}

bool AddressSpace::may_overwrite(Thread& thread, GuestRange range) {
  bool allowed = !range.overlaps(x86::layout::kReserved);
  GuestAddr from = range.start;
  for (const GuestRange own : merged(areas_.within(range))) {
    allowed = allowed && is_unmapped({from, own.start});
    from = own.end;
  }
  if (allowed && is_unmapped({from, range.end})) return true;
  thread.machine.refuse("a fixed mapping", "skidless itself lies at that address");
  return false;
}

void AddressSpace::note_mapped(Thread& thread, const MappingChange& change, Origin origin) {
  if (areas_.erase(change.range)) cache_.invalidate(change.range);
  areas_.set(change.range, {change.protection & kAccess, origin});
  tell_tools(thread, change);
}

void AddressSpace::note_unmapped(Thread& thread, GuestRange range) {
  if (areas_.erase(range)) cache_.invalidate(range);
  tell_tools(thread, {MappingChange::Kind::Unmapped, range});
}

long AddressSpace::map(Thread& thread, MapRequest request) {
  const Lock lock(changing_);
  return map_locked(thread, request);
}

long AddressSpace::map_locked(Thread& thread, MapRequest request) {
  const uint64_t size = align_up(request.size, kPageSize);
  const GuestRange wanted = pages_of(request.address.page_down(), request.size);
  const bool is_file = (request.flags & MAP_ANONYMOUS) == 0;
  request.protection = usable(request.protection);
  GuestAddr chosen;
  if ((request.flags & MAP_FIXED_NOREPLACE) != 0) {
    if (wanted.overlaps(x86::layout::kReserved)) return -EEXIST;
  } else if ((request.flags & MAP_FIXED) != 0) {
    if (!may_overwrite(thread, wanted)) return -ENOMEM;
  } else if ((request.flags & MAP_32BIT) == 0 && (request.address.raw == 0 || !areas_.is_free(wanted))) {
    const bool library = is_file && (request.flags & MAP_TYPE) == MAP_PRIVATE;
    const bool near = size <= kLargestNearMapping && (library || (request.protection & PROT_EXEC) != 0);
    chosen = areas_.place(size, size % kHugePageSize == 0 ? kHugePageSize : kPageSize, near);
  }
  const auto map_at = [&](GuestAddr at, int flags) {
    return thread.call(SYS_mmap, at, request.size, request.protection, flags, request.fd, request.offset);
  };
  long result = chosen.raw != 0 ? map_at(chosen, request.flags | MAP_FIXED_NOREPLACE) : -EEXIST;
  // The runtime may lie there, and some files, such as io_uring's, insist on the kernel's choice.
  if (result == -EEXIST || result == -EINVAL) result = map_at(request.address, request.flags);
  if (sys::failed(result)) return result;
  note_mapped(thread,
              {MappingChange::Kind::Mapped, GuestRange::sized({sys::word(result)}, size), request.protection,
               request.flags, is_file ? request.fd : -1, request.offset, request.recorded_path},
              origin_of(thread, request));
  return result;
}

long AddressSpace::unmap(Thread& thread, GuestAddr address, uint64_t size) {
  const GuestRange range = pages_of(address, size);
  if (range.empty()) return -EINVAL;
  const Lock lock(changing_);
  if (cache_.has_one_thread()) cache_.save(range);
  return unmap_locked(thread, range);
}

long AddressSpace::unmap_locked(Thread& thread, GuestRange range) {
  for (const GuestRange own : merged(areas_.within(range))) {
    if (const long error = thread.call(SYS_munmap, own.start, own.size()); error < 0) return error;
    note_unmapped(thread, own);
  }
  return 0;
}

long AddressSpace::protect(Thread& thread, Call call) {
  GuestRange range = pages_of({call.args[0]}, call.args[1]);
  if (range.empty()) return thread.perform(call);
  const int protection = usable(static_cast<int>(call.args[2]));
  const Lock lock(changing_);
  // Like the kernel, goes as far as the first hole.
  const std::vector<GuestRange> own = merged(areas_.within(range));
  if (own.empty() || own[0].start != range.start) return -ENOMEM;
  call.args[1] = own[0].size();
  call.args[2] = protection;
  if (const long error = thread.perform(call); error < 0) return error;

  const bool whole = own[0] == range;
  range = own[0];
  if (const auto first = areas_.find(range.start); first && (protection & PROT_GROWSDOWN) != 0) {
    range.start = first->range.start;
  }
  for (const Areas::Entry& entry : areas_.within(range)) {
    if (areas_.set(entry.range, {protection & kAccess, entry.value.origin})) cache_.invalidate(entry.range);
  }
  tell_tools(thread, {MappingChange::Kind::Protected, range, protection});
  return whole ? 0 : -ENOMEM;
}

long AddressSpace::remap(Thread& thread, Call call) {
  const GuestAddr address{call.args[0]};
  const uint64_t size = align_up(call.args[2], kPageSize);
  const uint64_t flags = call.args[3];
  if (address != address.page_down()) return -EINVAL;
  const Lock lock(changing_);
  const auto old = areas_.find(address);
  if (!old) return -EFAULT;
  if ((flags & MREMAP_FIXED) != 0 && !may_overwrite(thread, pages_of({call.args[4]}, size))) return -ENOMEM;
  const long result = flags == MREMAP_MAYMOVE ? move_to_a_free_place(thread, call) : thread.perform(call);
  if (sys::failed(result)) return result;

  const GuestRange before = pages_of(address, call.args[1]);
  if ((flags & MREMAP_DONTUNMAP) != 0) {
    cache_.invalidate(before);
  } else {
    note_unmapped(thread, before);
  }
  note_mapped(
      thread,
      {MappingChange::Kind::Mapped, GuestRange::sized({sys::word(result)}, size), old->value.protection},
      old->value.origin);
  return result;
}

long AddressSpace::move_to_a_free_place(Thread& thread, Call call) {
  const long in_place = thread.call(SYS_mremap, call.args[0], call.args[1], call.args[2], 0);
  if (in_place != -ENOMEM) return in_place;
  const uint64_t size = align_up(call.args[2], kPageSize);
  // The place is reserved first, since the runtime may be mapping memory of its own meanwhile.
  const long place = thread.call(SYS_mmap, areas_.place(size, kPageSize, false), size, PROT_NONE,
                                 kAnonymous | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
  if (sys::failed(place)) return thread.perform(call);
  call.args[3] |= MREMAP_FIXED;
  call.args[4] = place;
  const long result = thread.perform(call);
  if (sys::failed(result)) thread.call(SYS_munmap, place, size);
  return result;
}

long AddressSpace::advise(Thread& thread, Call call) {
  const GuestRange range = pages_of({call.args[0]}, call.args[1]);
  if (range.empty() || !discards_contents(static_cast<int>(call.args[2]))) return thread.perform(call);
  const Lock lock(changing_);
  const std::vector<Areas::Entry> entries = areas_.within(range);
  const std::vector<GuestRange> own = merged(entries);
  long result = own.size() == 1 && own[0] == range ? 0 : -ENOMEM;
  for (const GuestRange part : own) {
    if (const long error = thread.call(SYS_madvise, part.start, part.size(), call.args[2]); error < 0)
      result = error;
  }
  for (const Areas::Entry& entry : entries) {
    if (can_be_relied_on(entry.value)) cache_.invalidate(entry.range);
  }
  return result;
}

long AddressSpace::attach_segment(Thread& thread, Call call) {
  shmid_ds segment{};
  if (const long error = thread.call(SYS_shmctl, call.args[0], IPC_STAT, &segment); error < 0) return error;
  const uint64_t flags = call.args[2];
  const GuestRange wanted = pages_of(GuestAddr{call.args[1]}.page_down(), segment.shm_segsz);
  const Lock lock(changing_);
  if (call.args[1] != 0 && !may_overwrite(thread, wanted)) return -EINVAL;
  long result = -EINVAL;
  if (call.args[1] == 0 && (flags & SHM_REMAP) == 0) {
    Call placed = call;
    placed.args[1] = areas_.place(align_up(segment.shm_segsz, kPageSize), kHugePageSize, false).raw;
    result = thread.perform(placed);
  }
  if (result == -EINVAL) result = thread.perform(call);
  if (sys::failed(result)) return result;
  const int protection =
      PROT_READ | ((flags & SHM_RDONLY) == 0 ? PROT_WRITE : 0) | ((flags & SHM_EXEC) != 0 ? PROT_EXEC : 0);
  const GuestRange range = pages_of({sys::word(result)}, segment.shm_segsz);
  segment_sizes_[range.start] = range.size();
  note_mapped(thread, {MappingChange::Kind::Mapped, range, protection, MAP_SHARED}, Origin::Aliased);
  return result;
}

long AddressSpace::detach_segment(Thread& thread, Call call) {
  const Lock lock(changing_);
  const long result = thread.perform(call);
  if (result != 0) return result;
  if (const auto segment = segment_sizes_.extract({call.args[0]})) {
    note_unmapped(thread, GuestRange::sized(segment.key(), segment.mapped()));
  }
  return 0;
}

long AddressSpace::move_break(Thread& thread, GuestAddr wanted) {
  const Lock lock(changing_);
  if (wanted >= break_.start && wanted <= layout::kUserEnd) {
    const GuestAddr old_end = break_.end.page_up();
    const GuestAddr new_end = wanted.page_up();
    const long result = new_end <= old_end
                            ? unmap_locked(thread, {new_end, old_end})
                            : map_locked(thread, {old_end, new_end - old_end, PROT_READ | PROT_WRITE,
                                                  kAnonymous | MAP_FIXED_NOREPLACE});
    if (!sys::failed(result)) break_.end = wanted;
  }
  return static_cast<long>(break_.end.raw);
}

void AddressSpace::distrust_all_code() {
  const Lock lock(changing_);
  areas_.distrust_all_code();
  cache_.invalidate(layout::kEverywhere);
}

void AddressSpace::lock() {
  changing_.lock();
  cache_.lock();
  areas_.mutex().lock();
}

void AddressSpace::unlock() {
  areas_.mutex().unlock();
  cache_.unlock();
  changing_.unlock();
}

}  // namespace skidless::guest
