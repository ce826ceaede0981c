#include "runtime/tools/snapshot/holes.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <span>

#include "base/sys.h"

namespace skidless::snapshot {
namespace {

void add_page(std::vector<GuestRange>& ranges, GuestAddr page) {
  if (ranges.empty() || ranges.back().end != page) ranges.push_back({page, page});
  ranges.back().end = page + kPageSize;
}

}  // namespace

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
      if ((page & 1) == 0) add_page(holes, at);
      at = at + kPageSize;
    }
  }
  struct sysinfo system {};
  if (sys::call(SYS_sysinfo, &system) != 0 || system.freeswap != system.totalswap) holes.clear();
  return holes;
}

std::optional<std::vector<GuestRange>> private_pages(int pagemap, GuestRange range) {
  constexpr uint64_t kPresentOrSwapped = uint64_t{3} << 62;
  constexpr uint64_t kOfFile = uint64_t{1} << 61;
  std::vector<GuestRange> pages;
  std::vector<uint64_t> entries;
  for (GuestAddr at = range.start; at < range.end;) {
    entries.resize(std::min(16 * kKiB, (range.end - at) / kPageSize));
    const long size = std::ssize(std::as_bytes(std::span(entries)));
    if (sys::call(SYS_pread64, pagemap, entries.data(), size, at.raw / kPageSize * sizeof(uint64_t)) != size)
      return std::nullopt;
    for (const uint64_t entry : entries) {
      if ((entry & kPresentOrSwapped) != 0 && (entry & kOfFile) == 0) add_page(pages, at);
      at = at + kPageSize;
    }
  }
  return pages;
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

}  // namespace skidless::snapshot
