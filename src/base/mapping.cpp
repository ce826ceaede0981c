#include "base/mapping.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include "base/own_memory.h"
#include "base/sys.h"
#include "base/units.h"

namespace skidless {
namespace {

// Below this, a copy costs less than a mapping of the file.
constexpr size_t kMinMappedFromFile = 16 * kKiB;

bool read_whole(int fd, uint64_t offset, void* to, size_t size) {
  return sys::call(SYS_pread64, fd, to, size, offset) == static_cast<long>(size);
}

// Fails where a read would raise SIGBUS, and before Linux 5.14.
bool populate(const void* start, size_t size) {
  return sys::call(SYS_madvise, start, size, MADV_POPULATE_READ) == 0;
}

}  // namespace

Mapping::~Mapping() {
  if (size_ != 0)
    own_memory::unmap(data_, size_, is_shared_ ? own_memory::Sharing::Shared : own_memory::Sharing::Private);
}

Result<Mapping> Mapping::anonymous(size_t size) {
  return map(size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

Result<Mapping> Mapping::shared(int fd, uint64_t offset, size_t size) {
  return map(size, MAP_SHARED, fd, offset);
}

std::optional<Mapping> Mapping::of_file(int fd, size_t size, bool read_now) {
  auto mapping = map(size, MAP_PRIVATE, fd, 0);
  if (mapping && (!read_now || populate(mapping->data(), size))) return std::move(*mapping);
  mapping = anonymous(size);
  if (mapping && read_whole(fd, 0, mapping->data(), size)) return std::move(*mapping);
  return std::nullopt;
}

Result<Mapping> Mapping::map(size_t size, int flags, int fd, uint64_t offset) {
  const long address = own_memory::map({size, PROT_READ | PROT_WRITE, flags, fd, offset});
  if (sys::failed(address)) {
    return Error{.what = fmt::format("cannot map {} bytes", size),
                 .cause = describe_errno(address),
                 .remedy = "raise the memory limit (ulimit -v) or vm.max_map_count"};
  }
  Mapping mapping;
  mapping.data_ = reinterpret_cast<std::byte*>(address);
  mapping.size_ = size;
  mapping.is_shared_ = (flags & MAP_SHARED) != 0;
  return mapping;
}

Arena::~Arena() {
  if (mapped_ != 0) own_memory::unmap(data(), mapped_);
}

bool Arena::start_from(int fd, uint64_t offset, size_t size, bool read_now) {
  if (size > capacity_) return false;
  const bool is_mapped =
      size >= kMinMappedFromFile &&
      !sys::failed(own_memory::map_at(address_, {size, protection_, MAP_PRIVATE, fd, offset}));
  if (is_mapped && (!read_now || populate(data(), size))) {
    mapped_ = from_file_ = align_up(size, kPageSize);
  } else {
    // The file system may forbid executable mappings, too.
    if (is_mapped) own_memory::unmap(data(), size);
    if (!make_room(size) || !read_whole(fd, offset, data(), size)) return false;
  }
  used_ = size;
  return true;
}

bool Arena::grow(size_t size) {
  if (size > capacity_) return false;
  const size_t target =
      std::min(align_up(address_ + size, kHugePageSize) - address_, align_up(capacity_, kPageSize));
  const uint64_t start = address_ + mapped_;
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  if (sys::failed(own_memory::map_at(start, {target - mapped_, protection_, flags}))) return false;
  // Most processes never leave the first stretch, and clearing a huge page would be much of their cost.
  if (mapped_ != from_file_) sys::call(SYS_madvise, start, target - mapped_, MADV_HUGEPAGE);
  mapped_ = target;
  return true;
}

}  // namespace skidless
