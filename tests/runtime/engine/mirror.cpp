#include "mirror.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>

#include "require.h"

namespace skidless::engine::test {
namespace {

void* pointer_to(GuestAddr address) { return reinterpret_cast<void*>(address.raw); }

}  // namespace

Mirror::~Mirror() {
  for (const Area& area : areas_) munmap(pointer_to(area.range.start), area.range.size());
}

// The kernel starts a stack with 128 KiB to spare, so that of a modest program never grows.
std::vector<Mirror::Area> Mirror::child_areas() const {
  std::vector<Area> areas;
  std::ifstream maps(fmt::format("/proc/{}/maps", tracee_.pid()));
  for (std::string line; std::getline(maps, line);) {
    if (line.find("[vvar") != std::string::npos || line.ends_with("[vsyscall]")) continue;
    Area area;
    char dash = 0;
    std::string modes;
    std::istringstream(line) >> std::hex >> area.range.start.raw >> dash >> area.range.end.raw >> modes;
    area.protection = (modes.at(0) == 'r' ? PROT_READ : 0) | (modes.at(1) == 'w' ? PROT_WRITE : 0) |
                      (modes.at(2) == 'x' ? PROT_EXEC : 0);
    areas.push_back(area);
  }
  return areas;
}

void Mirror::copy(GuestRange range) const {
  std::ranges::copy(tracee_.read(range), static_cast<std::byte*>(pointer_to(range.start)));
}

void Mirror::update() {
  const std::vector<Area> wanted = child_areas();
  std::erase_if(areas_, [&](const Area& area) {
    if (std::ranges::count(wanted, area) != 0) return false;
    munmap(pointer_to(area.range.start), area.range.size());
    engine_.cache.invalidate(area.range);
    return true;
  });
  engine_.code.areas.clear();
  for (const Area& area : wanted) {
    const bool writable = (area.protection & PROT_WRITE) != 0;
    if ((area.protection & PROT_EXEC) != 0) engine_.code.areas.push_back({area.range, writable});
    if (std::ranges::count(areas_, area) != 0) {
      if (writable) copy(area.range);
      continue;
    }
    void* start = pointer_to(area.range.start);
    require(mmap(start, area.range.size(), PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == start,
            "mapping the child's memory (address randomization must be on)");
    areas_.push_back(area);
    copy(area.range);
    require(mprotect(start, area.range.size(), area.protection) == 0, "mprotect");
  }
}

std::string Mirror::difference() const {
  for (const Area& area : areas_) {
    if ((area.protection & PROT_WRITE) == 0) continue;
    const std::vector<std::byte> theirs = tracee_.read(area.range);
    const auto* ours = static_cast<const std::byte*>(pointer_to(area.range.start));
    const auto at = std::mismatch(theirs.begin(), theirs.end(), ours).first;
    if (at == theirs.end()) continue;
    return fmt::format("memory differs at {:#x}", area.range.start.raw + (at - theirs.begin()));
  }
  return "";
}

}  // namespace skidless::engine::test
