#include "runtime/guest/memory/address_space.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "common/abi/syscalls.h"
#include "runtime/engine/cache/layout.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/memory/locking.h"
#include "runtime/guest/memory/partial_effects.h"
#include "runtime/guest/syscalls/dispatch.h"

namespace skidless::guest {
namespace {

constexpr int kAccess = PROT_READ | PROT_WRITE | PROT_EXEC;
constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS;
// A larger file is more likely data than a library, and would crowd libraries out of the near window.
constexpr uint64_t kLargestNearMapping = 512 * kMiB;
// The kernel raises a lower hint to vm.mmap_min_addr, which is this at most.
constexpr GuestAddr kLowestHint{64 * kKiB};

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

bool may_overwrite(Thread& thread, GuestRange range) {
  if (std::ranges::none_of(layout::kRuntimeRanges, [&](GuestRange own) { return own.overlaps(range); }))
    return true;
  thread.machine.refuse("a fixed mapping", "skidless itself lies at that address");
  return false;
}

Origin origin_of(Thread& thread, const MapRequest& request) {
  if ((request.flags & MAP_TYPE) != MAP_PRIVATE) return Origin::Aliased;
  if ((request.flags & MAP_ANONYMOUS) != 0)
    return (request.flags & MAP_GROWSDOWN) != 0 ? Origin::Private : Origin::Anonymous;
  if ((thread.syscall(SYS_fcntl, request.fd, F_GETFL) & O_ACCMODE) == O_RDWR) return Origin::Aliased;
  return (request.protection & PROT_EXEC) != 0 ? Origin::Module : Origin::Private;
}

bool discards_contents(int advice) {
  return advice == MADV_DONTNEED || advice == MADV_DONTNEED_LOCKED || advice == MADV_FREE ||
         advice == MADV_REMOVE || advice == MADV_DONTFORK || advice == MADV_WIPEONFORK ||
         advice == abi::kMadvGuardInstall;
}

void tell_tools(Thread& thread, const MappingChange& change) {
  for (Tool* tool : thread.machine.tools) tool->mapping_changed(thread, change);
}

}  // namespace

// Where the CPU has protection keys, the kernel uses one to make PROT_EXEC alone unreadable. The portable CPU
// has none, and a recorder must read the pages.
int AddressSpace::usable(const Thread& thread, int protection) const {
  if (read_implies_exec_ && (protection & PROT_READ) != 0) protection |= PROT_EXEC;
  const bool exec_implies_read = exec_implies_read_ || thread.machine.shm.settings().portable_cpu;
  return exec_implies_read && (protection & kAccess) == PROT_EXEC ? protection | PROT_READ : protection;
}

int AddressSpace::host_protection(int protection) const {
  return hides_exec_ ? protection & ~PROT_EXEC : protection;
}

void AddressSpace::note_mapped(Thread& thread, const MappingChange& change, Origin origin) {
  if (areas_.erase(change.range)) cache_.invalidate(change.range);
  areas_.set(change.range, {change.protection & kAccess, origin});
  offer_for_protection(change.range, {change.protection & kAccess, origin});
  tell_tools(thread, change);
}

void AddressSpace::offer_for_protection(GuestRange range, const Area& area) {
  if (area != Area{kAccess, Origin::Anonymous}) return;
  code_protection_.add(range);
  if (code_protection_.is_active()) stop_direct_syscalls_that_write();
}

void AddressSpace::note_unmapped(Thread& thread, GuestRange range) {
  if (areas_.erase(range)) cache_.invalidate(range);
  tell_tools(thread, {MappingChange::Kind::Unmapped, range});
}

// As munmap calls, so that a tool on the kernel interface hears of it too.
void AddressSpace::forget_lost_pages(Thread& thread, GuestRange range) {
  for (const GuestRange lost : lost_pages(areas_, range)) {
    // The kernel has only as much of the stack as is in use.
    if (!lost.overlaps(thread.machine.image.stack)) unmap_locked(thread, lost);
  }
}

// 0 if the kernel will follow the request's hint.
GuestAddr AddressSpace::choose_address(const MapRequest& request) {
  const uint64_t size = align_up(request.size, kPageSize);
  const uint64_t alignment = size % kHugePageSize == 0 ? kHugePageSize : kPageSize;
  const bool is_low = (request.flags & MAP_32BIT) != 0;
  const GuestAddr hint = request.address.page_down();
  const GuestRange hinted = pages_of(std::max(hint, kLowestHint), size);
  if (hint.raw != 0 && !hinted.empty() && areas_.is_free({hint, hinted.end}) &&
      (!is_low || hinted.end <= layout::kMap32Bit.end))
    return {};
  if (is_low) return areas_.place_within(layout::kMap32Bit, size, alignment);
  const bool library = (request.flags & MAP_ANONYMOUS) == 0 && (request.flags & MAP_TYPE) == MAP_PRIVATE;
  const bool near = size <= kLargestNearMapping && (library || (request.protection & PROT_EXEC) != 0);
  return areas_.place(size, alignment, near);
}

long AddressSpace::map(Thread& thread, MapRequest request) {
  const Lock lock(changing_);
  return map_locked(thread, request);
}

long AddressSpace::map_locked(Thread& thread, MapRequest request) {
  const uint64_t size = align_up(request.size, kPageSize);
  const GuestRange wanted = pages_of(request.address.page_down(), request.size);
  const bool is_file = (request.flags & MAP_ANONYMOUS) == 0;
  request.protection = usable(thread, request.protection);
  GuestAddr chosen;
  if ((request.flags & MAP_FIXED_NOREPLACE) != 0) {
    if (!may_overwrite(thread, wanted)) return -EEXIST;
  } else if ((request.flags & MAP_FIXED) != 0) {
    if (!may_overwrite(thread, wanted)) return -ENOMEM;
    code_protection_.remove(wanted);
  } else {
    chosen = choose_address(request);
  }
  const auto map_at = [&](GuestAddr at, int flags) {
    return thread.syscall(SYS_mmap, at, request.size, host_protection(request.protection), flags, request.fd,
                          request.offset);
  };
  long result = chosen.raw != 0 ? map_at(chosen, request.flags | MAP_FIXED_NOREPLACE) : -EEXIST;
  // Some files, such as io_uring's, insist on the kernel's choice.
  if (result == -EEXIST || result == -EINVAL) result = map_at(request.address, request.flags);
  if (sys::failed(result)) {
    if ((request.flags & MAP_FIXED) != 0) forget_lost_pages(thread, wanted);
    return result;
  }
  const GuestRange mapped = GuestRange::sized({sys::word(result)}, size);
  code_protection_.forget_pins(mapped);
  note_mapped(thread,
              {MappingChange::Kind::Mapped, mapped, request.protection, request.flags,
               is_file ? request.fd : -1, request.offset, request.recorded_path},
              origin_of(thread, request));
  if (future_locking_ == 0 || lock_pages(thread, mapped, future_locking_) == 0) return result;
  unmap_locked(thread, mapped);
  return -EAGAIN;
}

long AddressSpace::unmap(Thread& thread, GuestAddr address, uint64_t size) {
  const GuestRange range = pages_of(address, size);
  if (range.empty()) return -EINVAL;
  const Lock lock(changing_);
  cache_.save(range);
  return unmap_locked(thread, range);
}

long AddressSpace::unmap_locked(Thread& thread, GuestRange range) {
  code_protection_.remove(range);
  for (const GuestRange own : merged(areas_.within(range))) {
    if (const long error = thread.syscall(SYS_munmap, own.start, own.size()); error < 0) return error;
    note_unmapped(thread, own);
  }
  return 0;
}

void AddressSpace::note_protected(Thread& thread, GuestRange range, int protection) {
  if (range.empty()) return;
  for (const Areas::Entry& entry : areas_.within(range)) {
    if (areas_.set(entry.range, {protection & kAccess, entry.value.origin})) cache_.invalidate(entry.range);
    // If it was data, a syscall that is blocked may be about to write there.
    if ((entry.value.protection & (PROT_WRITE | PROT_EXEC)) != PROT_WRITE)
      offer_for_protection(entry.range, {protection & kAccess, entry.value.origin});
  }
  tell_tools(thread, {MappingChange::Kind::Protected, range, protection});
}

long AddressSpace::protect(Thread& thread, Syscall call) {
  GuestRange range = pages_of({call.args[0]}, call.args[1]);
  if (range.empty()) return thread.perform(call);
  const int protection = usable(thread, static_cast<int>(call.args[2]));
  const Lock lock(changing_);
  // Like the kernel, goes as far as the first hole.
  const std::vector<GuestRange> own = merged(areas_.within(range));
  if (own.empty() || own[0].start != range.start) return -ENOMEM;
  code_protection_.remove(own[0]);
  call.args[1] = own[0].size();
  call.args[2] = host_protection(protection);
  if (const long error = thread.perform(call); error < 0) {
    if ((protection & ~kAccess) == 0) protect_up_to_failure(thread, call, protection);
    return error;
  }

  const bool whole = own[0] == range;
  range = own[0];
  if (const auto first = areas_.find(range.start); first && (protection & PROT_GROWSDOWN) != 0) {
    range.start = first->range.start;
  }
  note_protected(thread, range, protection);
  return whole ? 0 : -ENOMEM;
}

// Repeats a failed mprotect in pieces, to learn how far it came.
void AddressSpace::protect_up_to_failure(Thread& thread, const Syscall& failed, int protection) {
  const auto repeat = [&](GuestRange part) {
    Syscall call = failed;
    call.args[0] = part.start.raw;
    call.args[1] = part.size();
    return thread.perform(call);
  };
  for (const auto& [range, area] : areas_.within(pages_of({failed.args[0]}, failed.args[1]))) {
    const long error = repeat(range);
    if (error == 0) {
      note_protected(thread, range, protection);
      continue;
    }
    if (error == -ENOMEM) {
      // A smaller piece could fit the limit, which says nothing of the failed call.
      thread.syscall(SYS_mprotect, range.start, range.size(), host_protection(area.protection));
    } else {
      note_protected(thread, longest_prefix(range, [&](GuestRange part) { return repeat(part) == 0; }),
                     protection);
    }
    return;
  }
}

long AddressSpace::remap(Thread& thread, Syscall call) {
  const GuestAddr address{call.args[0]};
  const uint64_t flags = call.args[3];
  if (address != address.page_down()) return -EINVAL;
  const Lock lock(changing_);
  if (!areas_.find(address)) return -EFAULT;
  const GuestRange before = pages_of(address, call.args[1]);
  const GuestRange wanted =
      (flags & MREMAP_FIXED) != 0 ? pages_of({call.args[4]}, call.args[2]) : GuestRange{};
  if ((flags & MREMAP_FIXED) != 0 && !may_overwrite(thread, wanted)) return -ENOMEM;
  code_protection_.remove(before);
  code_protection_.remove(wanted);
  const bool keeps_old = (flags & MREMAP_DONTUNMAP) != 0;
  const bool is_ours_to_place = flags == MREMAP_MAYMOVE || flags == (MREMAP_MAYMOVE | MREMAP_DONTUNMAP);
  call.result = is_ours_to_place ? move_to_a_free_place(thread, call) : thread.perform(call);

  const std::vector<MovedArea> moved = moved_areas(areas_, call);
  if (keeps_old) {
    cache_.invalidate(before);
  } else if (!sys::failed(call.result)) {
    note_unmapped(thread, before);
  } else {
    for (const MovedArea& each : moved) note_unmapped(thread, each.from);
  }
  for (const auto& [from, to, area] : moved)
    note_mapped(thread, {MappingChange::Kind::Mapped, to, area.protection}, area.origin);
  if (sys::failed(call.result) && !wanted.empty()) {
    forget_lost_pages(thread, before);
    forget_lost_pages(thread, wanted);
  }
  return call.result;
}

long AddressSpace::move_to_a_free_place(Thread& thread, Syscall call) {
  const uint64_t size = align_up(call.args[2], kPageSize);
  if ((call.args[3] & MREMAP_DONTUNMAP) == 0) {
    const long in_place = thread.syscall(SYS_mremap, call.args[0], call.args[1], call.args[2], 0);
    if (in_place != -ENOMEM) return in_place;
  } else if (const GuestAddr hint{call.args[4]};
             hint != hint.page_down() || choose_address({.address = hint, .size = size}).raw == 0) {
    return thread.perform(call);
  }
  // The place is reserved first, since the runtime may be mapping memory of its own meanwhile.
  const long place = thread.syscall(SYS_mmap, areas_.place(size, kPageSize, false), size, PROT_NONE,
                                    kAnonymous | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
  if (sys::failed(place)) return thread.perform(call);
  call.args[3] |= MREMAP_FIXED;
  call.args[4] = place;
  const long result = thread.perform(call);
  if (sys::failed(result)) thread.syscall(SYS_munmap, place, size);
  return result;
}

long AddressSpace::advise(Thread& thread, Syscall call) {
  const GuestRange range = pages_of({call.args[0]}, call.args[1]);
  const auto advice = static_cast<int>(call.args[2]);
  if (advice == MADV_POPULATE_WRITE || advice == MADV_WIPEONFORK || advice == MADV_DONTFORK ||
      advice == MADV_FREE)
    code_protection_.pin(range);
  if (range.empty() || !discards_contents(advice)) return thread.perform(call);
  const Lock lock(changing_);
  const std::vector<Areas::Entry> entries = areas_.within(range);
  const std::vector<GuestRange> own = merged(entries);
  // Like the kernel, goes past a hole, but not past another error.
  long result = own.size() == 1 && own[0] == range ? 0 : -ENOMEM;
  for (const GuestRange part : own) {
    const long error = thread.syscall(SYS_madvise, part.start, part.size(), call.args[2]);
    if (error < 0) result = error;
    if (error < 0 && error != -ENOMEM) break;
  }
  for (const Areas::Entry& entry : entries) {
    if (can_be_relied_on(entry.value)) cache_.invalidate(entry.range);
  }
  return result;
}

long AddressSpace::attach_segment(Thread& thread, Syscall call) {
  shmid_ds segment{};
  if (const long error = thread.syscall(SYS_shmctl, call.args[0], IPC_STAT, &segment); error < 0)
    return error;
  const uint64_t flags = call.args[2];
  const GuestRange wanted = pages_of(GuestAddr{call.args[1]}.page_down(), segment.shm_segsz);
  const Lock lock(changing_);
  if (call.args[1] != 0 && !may_overwrite(thread, wanted)) return -EINVAL;
  if ((flags & SHM_REMAP) != 0) code_protection_.remove(wanted);
  long result = -EINVAL;
  if (call.args[1] == 0 && (flags & SHM_REMAP) == 0) {
    Syscall placed = call;
    placed.args[1] = areas_.place(align_up(segment.shm_segsz, kPageSize), kHugePageSize, false).raw;
    result = thread.perform(placed);
  }
  if (result == -EINVAL) result = thread.perform(call);
  if (sys::failed(result)) return result;
  const int protection =
      PROT_READ | ((flags & SHM_RDONLY) == 0 ? PROT_WRITE : 0) | ((flags & SHM_EXEC) != 0 ? PROT_EXEC : 0);
  const GuestRange range = pages_of({sys::word(result)}, segment.shm_segsz);
  note_mapped(thread, {MappingChange::Kind::Mapped, range, protection, MAP_SHARED}, Origin::Aliased);
  return result;
}

long AddressSpace::detach_segment(Thread& thread, Syscall call) {
  const Lock lock(changing_);
  const long result = thread.perform(call);
  if (result != 0) return result;
  // The segment may have been moved, split, or covered in part by other mappings.
  for (const auto& [range, area] : areas_.within({{call.args[0]}, layout::kUserEnd})) {
    if (area.origin == Origin::Aliased) forget_lost_pages(thread, range);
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

long AddressSpace::lock_all(Thread& thread, int flags) {
  if ((flags & (MCL_CURRENT | MCL_FUTURE)) == 0 || (flags & ~(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT)) != 0)
    return -EINVAL;
  const Lock lock(changing_);
  // Locking nothing asks whether the guest may lock at all.
  const long result =
      (flags & MCL_CURRENT) != 0 ? lock_all_pages(thread, areas_, flags) : lock_pages(thread, {}, flags);
  if (result == 0) future_locking_ = (flags & MCL_FUTURE) != 0 ? flags : 0;
  return result;
}

void AddressSpace::distrust_all_code() {
  code_protection_.give_up();
  const Lock lock(changing_);
  if (!areas_.distrust_all_code()) cache_.invalidate(layout::kEverywhere);
}

void AddressSpace::lock() {
  changing_.lock();
  cache_.lock();
  areas_.mutex().lock();
  code_protection_.mutex().lock();
}

void AddressSpace::unlock() {
  code_protection_.mutex().unlock();
  areas_.mutex().unlock();
  cache_.unlock();
  changing_.unlock();
}

}  // namespace skidless::guest
