// A sparse file can be far larger than any trace, so its holes are neither stored nor read.
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/sys.h"
#include "runtime/tools/record/mapped_files.h"

namespace skidless::record {
namespace {

constexpr uint64_t kMinFileSize = 16 * kMiB;
// Each piece between two holes is a mapping in the replay.
constexpr uint64_t kMaxHoles = 4096;

}  // namespace

std::vector<GuestRange> holes_in_file(int fd, GuestRange range, uint64_t offset, uint64_t min_size) {
  // Another descriptor would have a position of its own, but closing it drops the program's record locks.
  const long position = sys::call(SYS_lseek, fd, 0, SEEK_CUR);
  const uint64_t end = offset + range.size();
  std::vector<GuestRange> holes;
  for (uint64_t at = offset; at < end;) {
    const long hole = sys::call(SYS_lseek, fd, at, SEEK_HOLE);
    const long data = hole < 0 ? hole : sys::call(SYS_lseek, fd, hole, SEEK_DATA);
    if (hole < 0 || (data < 0 && data != -ENXIO)) break;
    at = data < 0 ? end : std::min<uint64_t>(data, end);
    const GuestRange pages{(range.start + (hole - offset)).page_up(),
                           (range.start + (at - offset)).page_down()};
    if (!pages.empty() && pages.size() >= min_size) holes.push_back(pages);
  }
  sys::call(SYS_lseek, fd, position, SEEK_SET);
  return holes;
}

std::vector<GuestRange> holes_worth_a_piece(int fd, const struct stat& status, GuestRange range,
                                            uint64_t offset) {
  const auto size = static_cast<uint64_t>(status.st_size);
  if (size < kMinFileSize || static_cast<uint64_t>(status.st_blocks) * S_BLKSIZE > size / 2) return {};
  return holes_in_file(fd, range, offset, std::max(kMiB, range.size() / kMaxHoles));
}

bool is_in_memory(int fd) {
  struct statfs status {};
  return sys::call(SYS_fstatfs, fd, &status) == 0 && status.f_type == TMPFS_MAGIC;
}

// A page that is not resident is a hole, unless it is in swap, or a huge one that only others have touched.
std::vector<GuestRange> holes_in_memory(GuestRange range) {
  range = {range.start.page_up(), range.end.page_down()};
  // This fails for hugetlbfs.
  if (sys::call(SYS_madvise, range.start, kPageSize, MADV_COLD) != 0) return {};
  std::vector<GuestRange> holes;
  std::array<uint8_t, kPageSize> resident{};
  for (GuestAddr at = range.start; at < range.end;) {
    const uint64_t pages = std::min(resident.size(), (range.end - at) / kPageSize);
    if (sys::call(SYS_mincore, at, pages * kPageSize, resident.data()) != 0) return {};
    for (const uint8_t page : std::span(resident).first(pages)) {
      at = at + kPageSize;
      if ((page & 1) != 0) continue;
      if (holes.empty() || holes.back().end != at - kPageSize) holes.push_back({at - kPageSize, at});
      holes.back().end = at;
    }
  }
  struct sysinfo system {};
  if (sys::call(SYS_sysinfo, &system) != 0 || system.freeswap != system.totalswap) holes.clear();
  return holes;
}

std::vector<GuestRange> without(GuestRange range, const std::vector<GuestRange>& holes) {
  std::vector<GuestRange> parts;
  for (const GuestRange hole : holes) {
    if (!hole.overlaps(range)) continue;
    if (range.start < hole.start) parts.push_back({range.start, hole.start});
    range.start = hole.end;
  }
  if (!range.empty()) parts.push_back(range);
  return parts;
}

}  // namespace skidless::record
