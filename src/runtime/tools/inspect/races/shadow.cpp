#include "runtime/tools/inspect/races/shadow.h"

#include <sys/mman.h>

#include "base/fatal.h"
#include "base/sys.h"

namespace skidless::inspect {
namespace {

constexpr uint64_t kShadowPerByte = sizeof(Granule) / Granule::kSize;
static_assert(sizeof(Granule) % Granule::kSize == 0, "a page's shadow is whole pages");

}  // namespace

Granule* Shadow::region(uint64_t number) {
  Mapping& mapping = regions_[number];
  if (mapping.size() == 0) {
    auto made = Mapping::anonymous(kRegionSize * kShadowPerByte);
    if (!made) exit_with(made.error());
    mapping = std::move(*made);
  }
  return reinterpret_cast<Granule*>(mapping.data());
}

void Shadow::clear(GuestRange range) {
  for (auto next = regions_.lower_bound(range.start.raw / kRegionSize); next != regions_.end(); ++next) {
    const GuestRange whole = GuestRange::sized({next->first * kRegionSize}, kRegionSize);
    const GuestRange part = whole.clipped_to(range);
    if (part.empty()) return;
    sys::call(SYS_madvise, next->second.data() + (part.start - whole.start) * kShadowPerByte,
              part.size() * kShadowPerByte, MADV_DONTNEED);
  }
}

}  // namespace skidless::inspect
