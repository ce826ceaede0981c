#include "base/mapping.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include "base/sys.h"
#include "base/units.h"

namespace skidless {

Mapping::~Mapping() {
  if (size_ != 0) sys::call(SYS_munmap, data_, size_);
}

Result<Mapping> Mapping::anonymous(size_t size) {
  return map(size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

Result<Mapping> Mapping::shared(int fd, uint64_t offset, size_t size) {
  return map(size, MAP_SHARED, fd, offset);
}

Result<Mapping> Mapping::map(size_t size, int flags, int fd, uint64_t offset) {
  const long address = sys::call(SYS_mmap, nullptr, size, PROT_READ | PROT_WRITE, flags, fd, offset);
  if (sys::failed(address)) {
    return Error{.what = fmt::format("cannot map {} bytes", size),
                 .cause = describe_errno(address),
                 .remedy = "raise the memory limit (ulimit -v) or vm.max_map_count"};
  }
  Mapping mapping;
  mapping.data_ = reinterpret_cast<std::byte*>(address);
  mapping.size_ = size;
  return mapping;
}

Arena::~Arena() {
  if (mapped_ != 0) sys::call(SYS_munmap, address_, mapped_);
}

bool Arena::grow(size_t size) {
  if (size > capacity_) return false;
  const size_t target = std::min(align_up(size, kHugePageSize), align_up(capacity_, kPageSize));
  const uint64_t start = address_ + mapped_;
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
  if (sys::failed(sys::call(SYS_mmap, start, target - mapped_, protection_, flags, -1, 0))) return false;
  // Most processes never leave the first stretch, and clearing a huge page would be much of their cost.
  if (mapped_ != 0) sys::call(SYS_madvise, start, target - mapped_, MADV_HUGEPAGE);
  mapped_ = target;
  return true;
}

}  // namespace skidless
