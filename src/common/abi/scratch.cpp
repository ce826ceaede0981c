#include "common/abi/scratch.h"

#include <sys/mman.h>

#include "base/sys.h"
#include "base/units.h"

namespace skidless::abi {
namespace {

// Room for the buffers of cat and its like, which would otherwise pay for fresh pages at every read.
constexpr size_t kKeptSize = kMiB;

}  // namespace

std::byte* Scratch::take(size_t size, size_t alignment) {
  const size_t start = align_up(used_, alignment);
  const bool fits = start + size <= kKeptSize;
  if (!fits || kept_.size() == 0) {
    Result<Mapping> mapping = Mapping::anonymous(fits ? kKeptSize : std::max<size_t>(size, 1));
    if (!mapping) return nullptr;
    if (!fits) return big_.emplace_back(std::move(*mapping)).data();
    kept_ = std::move(*mapping);
  }
  used_ = start + size;
  return kept_.data() + start;
}

std::byte* Scratch::take_before_fault(size_t size) {
  const size_t usable = align_up(size, kPageSize);
  Result<Mapping> mapping = Mapping::anonymous(usable + kPageSize);
  if (!mapping || sys::call(SYS_mprotect, mapping->data() + usable, kPageSize, PROT_NONE) < 0) return nullptr;
  return big_.emplace_back(std::move(*mapping)).data() + usable - size;
}

void Scratch::give_back_all() {
  used_ = 0;
  big_.clear();
}

}  // namespace skidless::abi
