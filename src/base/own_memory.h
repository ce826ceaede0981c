// All of the runtime's own mappings are made here, at addresses that it chooses. The kernel's choice is
// random, and could be one that the guest or a replay needs.
#pragma once

#include <cstddef>

#include "base/mutex.h"
#include "base/units.h"

namespace skidless::own_memory {

// The sanitizers leave this range to the program, and no program expects to have it.
inline constexpr GuestRange kRange{{0x5580'0000'0000}, {0x5680'0000'0000}};
// The executable comes first, and the kernel puts its break up to 1 GiB behind it.
inline constexpr uint64_t kVdso = kRange.start.raw + 3 * kGiB;
inline constexpr uint64_t kStartStack = kVdso + kGiB / 2;
inline constexpr uint64_t kFirstMapping = kVdso + kGiB;

enum class Sharing : uint8_t { Private, Shared };

struct Request {
  size_t size;
  int protection;
  int flags;
  int fd = -1;
  uint64_t offset = 0;
};

// These return what mmap does, and replace nothing.
long map(const Request& request);
long map_at(uint64_t address, const Request& request);

void unmap(const void* start, size_t size, Sharing sharing = Sharing::Private);
// For memory that is mapped or unmapped in another way.
void add_to_usage(int64_t bytes, Sharing sharing = Sharing::Private);

// What RLIMIT_AS and RLIMIT_DATA count of it. It holds while the mutex is held.
struct Usage {
  uint64_t address_space = 0;
  uint64_t data = 0;
};
Usage usage();
Mutex& mutex();

}  // namespace skidless::own_memory
