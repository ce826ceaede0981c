#include "runtime/guest/memory/partial_effects.h"

#include <sys/mman.h>

namespace skidless::guest {
namespace {

bool is_all_mapped(GuestRange range) {
  return sys::call(SYS_msync, range.start, range.size(), MS_ASYNC) != -ENOMEM;
}

bool is_all_free(GuestRange range) {
  const long probe = sys::call(SYS_mmap, range.start, range.size(), PROT_NONE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
  return !sys::failed(probe) && sys::call(SYS_munmap, probe, range.size()) == 0;
}

void add_unmapped_parts(GuestRange whole, std::vector<GuestRange>& parts) {
  for (std::vector<GuestRange> unknown{whole}; !unknown.empty();) {
    const GuestRange range = unknown.back();
    unknown.pop_back();
    if (is_all_mapped(range)) continue;
    if (range.size() > kPageSize && !is_all_free(range)) {
      const GuestAddr middle = (range.start + range.size() / 2).page_down();
      unknown.insert(unknown.end(), {{middle, range.end}, {range.start, middle}});
    } else if (!parts.empty() && parts.back().end == range.start) {
      parts.back().end = range.end;
    } else {
      parts.push_back(range);
    }
  }
}

}  // namespace

std::vector<GuestRange> lost_pages(Areas& areas, GuestRange range) {
  std::vector<GuestRange> parts;
  for (const Areas::Entry& entry : areas.within(range)) add_unmapped_parts(entry.range, parts);
  return parts;
}

std::vector<MovedArea> moved_areas(Areas& areas, const Syscall& mremap) {
  const GuestAddr from{mremap.args[0]};
  const uint64_t old_size = align_up(mremap.args[1], kPageSize);
  const uint64_t new_size = align_up(mremap.args[2], kPageSize);
  const bool failed = sys::failed(mremap.result);
  const GuestAddr to{failed ? mremap.args[4] : sys::word(mremap.result)};
  if (!failed && new_size > old_size) {
    const auto only = areas.find(from);
    if (!only) return {};
    return {{GuestRange::sized(from, old_size), GuestRange::sized(to, new_size), only->value}};
  }

  GuestRange done = GuestRange::sized(from, new_size);
  if (failed) {
    // Since Linux 6.17, a move that keeps the size can take several mappings.
    const bool is_move = (mremap.args[3] & MREMAP_FIXED) != 0 && old_size == new_size && !done.empty();
    const std::vector<GuestRange> lost = is_move ? lost_pages(areas, done) : std::vector<GuestRange>();
    if (lost.empty()) return {};
    done.end = lost.back().end;
  }
  std::vector<MovedArea> moved;
  for (const auto& [range, area] : areas.within(done))
    moved.push_back({range, GuestRange::sized(to + (range.start - from), range.size()), area});
  return moved;
}

}  // namespace skidless::guest
