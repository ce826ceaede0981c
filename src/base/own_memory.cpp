#include "base/own_memory.h"

#include <sys/mman.h>

#include <cerrno>

namespace skidless::own_memory {
namespace {

constinit Mutex ranges_lock;
constinit Usage used;
constinit uint64_t next = kFirstMapping;

void account(int64_t bytes, Sharing sharing) {
  used.address_space += bytes;
  if (sharing == Sharing::Private) used.data += bytes;
}

int64_t whole_pages(size_t size) { return static_cast<int64_t>(align_up(size, kPageSize)); }

long map_locked(uint64_t address, const Request& request) {
  const long result = sys::call(SYS_mmap, address, request.size, request.protection,
                                request.flags | MAP_FIXED_NOREPLACE, request.fd, request.offset);
  if (!sys::failed(result))
    account(whole_pages(request.size),
            (request.flags & MAP_SHARED) != 0 ? Sharing::Shared : Sharing::Private);
  return result;
}

}  // namespace

// Next fit. Only once it has gone round the whole range does it meet mappings, and must step over them.
long map(const Request& request) {
  // The front end shares its process with no guest, and may be one itself.
  if (!kRange.contains(GuestAddr{sys::word(&next)}))
    return sys::call(SYS_mmap, 0, request.size, request.protection, request.flags, request.fd,
                     request.offset);
  constexpr uint64_t kRoom = kRange.end.raw - kFirstMapping;
  if (request.size > kRoom) return -ENOMEM;
  const uint64_t size = whole_pages(request.size);
  const Lock held(ranges_lock);
  for (uint64_t step = std::max(size / 4, kHugePageSize), passed = 0; passed < kRoom; passed += step) {
    if (next + size > kRange.end.raw) next = kFirstMapping;
    const long result = map_locked(next, request);
    if (!sys::failed(result)) next += size;
    if (result != -EEXIST) return result;
    next = align_up(next + step, kPageSize);
  }
  return -ENOMEM;
}

long map_at(uint64_t address, const Request& request) {
  const Lock held(ranges_lock);
  return map_locked(address, request);
}

void unmap(const void* start, size_t size, Sharing sharing) {
  const Lock held(ranges_lock);
  sys::call(SYS_munmap, start, size);
  account(-whole_pages(size), sharing);
  if (sys::word(start) + whole_pages(size) == next) next = sys::word(start);
}

void add_to_usage(int64_t bytes, Sharing sharing) {
  const Lock held(ranges_lock);
  account(bytes, sharing);
}

Usage usage() { return used; }

Mutex& mutex() { return ranges_lock; }

}  // namespace skidless::own_memory
