#include "runtime/tools/record/write_stamps.h"

#include <emmintrin.h>

#include <bit>
#include <cstring>

namespace skidless::record {
namespace {

constexpr int kLineShift = std::countr_zero(kLineSize);
// An entry of the root covers so many bits of an offset.
constexpr int kRootShift = 42;
constexpr uint64_t kMaxOffset = uint64_t{1} << 48;
// SSE2 compares with signs.
constexpr uint32_t kForGood = INT32_MAX;

struct Root {
  uint32_t epoch;
  uint32_t index;
};

// A bit for each.
uint64_t later_than(uint32_t since, const std::array<uint32_t, 64>& stamps) {
  const __m128i limit = _mm_set1_epi32(static_cast<int>(since));
  const auto four = [&](size_t at) {
    return _mm_cmpgt_epi32(_mm_load_si128(reinterpret_cast<const __m128i*>(&stamps[at])), limit);
  };
  uint64_t bits = 0;
  for (size_t at = 0; at < stamps.size(); at += 16) {
    const __m128i bytes = _mm_packs_epi16(_mm_packs_epi32(four(at), four(at + 4)),
                                          _mm_packs_epi32(four(at + 8), four(at + 12)));
    bits |= static_cast<uint64_t>(_mm_movemask_epi8(bytes)) << at;
  }
  return bits;
}

}  // namespace

bool WriteStamps::attach(int fd) {
  if (memory_.size() != 0) return true;
  auto memory = Mapping::shared(fd, run_.session.memory_size, run_.session.stamps_size);
  if (memory) memory_ = std::move(*memory);
  return memory_.size() != 0;
}

WriteStamps::Time WriteStamps::advance(const sync::Self& self) {
  if (time().stamp + 1 == kForGood) forget_all(self);
  const Time next{time().epoch, time().stamp + 1};
  run_.stamp_time.store(std::bit_cast<uint64_t>(next), std::memory_order_relaxed);
  return next;
}

void WriteStamps::forget_all(const sync::Self& self) {
  const sync::RobustLockGuard guard(run_.objects_lock, self);
  run_.stamp_time = std::bit_cast<uint64_t>(Time{time().epoch + 1, 0});
  run_.stamp_cells_used = 0;
}

uint32_t WriteStamps::allocate(bool is_leaf) {
  const uint32_t cells = is_leaf ? 1 : 2;
  const uint64_t index = run_.stamp_cells_used.fetch_add(cells) + 1;
  // A stopped process that has lost its turn may take any cell for the first of a node.
  if ((index + 2) * sizeof(Stamps) > memory_.size()) return 0;
  std::memset(&node(index), 0, cells * sizeof(Stamps));
  return static_cast<uint32_t>(index);
}

uint32_t WriteStamps::root_of(const Object& object) const {
  const auto root = std::bit_cast<Root>(object.stamps.load(std::memory_order_relaxed));
  return root.epoch == time().epoch ? root.index : 0;
}

bool WriteStamps::mark(Object& object, Extent extent, uint32_t stamp) {
  const uint64_t cells = memory_.size() / sizeof(Stamps);
  if (extent.end > kMaxOffset || (extent.end - extent.start) / kPageSize > cells / 4) return false;
  uint32_t root = root_of(object);
  if (root == 0) object.stamps = std::bit_cast<uint64_t>(Root{time().epoch, root = allocate(false)});
  for (uint64_t at = extent.start; at < extent.end;) {
    uint32_t index = root;
    for (int shift = kRootShift; shift != kLineShift && index != 0; shift -= kFanShift) {
      Node& inner = node(index);
      const size_t entry = at >> shift & (kFan - 1);
      inner.stamps[entry] = std::max(inner.stamps[entry], stamp);
      if (inner.children[entry] == 0) inner.children[entry] = allocate(shift == kLineShift + kFanShift);
      index = inner.children[entry] + uint64_t{2} <= cells ? inner.children[entry] : 0;
    }
    if (index == 0) return false;
    Stamps& lines = node(index).stamps;
    const uint64_t end = std::min(extent.end, align_down(at, kPageSize) + kPageSize);
    for (at = align_down(at, kLineSize); at < end; at += kLineSize) {
      uint32_t& line = lines[at >> kLineShift & (kFan - 1)];
      line = std::max(line, stamp);
    }
  }
  return true;
}

void WriteStamps::mark_for_good(Object& object, uint64_t offset, const sync::Self& self) {
  const sync::RobustLockGuard guard(run_.objects_lock, self);
  // Without room, the next mark starts a new epoch.
  mark(object, {offset, offset + 1}, kForGood);
}

void WriteStamps::search(uint32_t index, int shift, uint64_t base, Extent within, uint32_t since,
                         std::vector<Extent>& found) const {
  if (index == 0 || (index + uint64_t{2}) * sizeof(Stamps) > memory_.size()) return;
  for (uint64_t bits = later_than(since, node(index).stamps); bits != 0; bits &= bits - 1) {
    const uint64_t entry = std::countr_zero(bits);
    const Extent covered{base + (entry << shift), base + ((entry + 1) << shift)};
    if (covered.end <= within.start || covered.start >= within.end) continue;
    if (shift != kLineShift) {
      search(node(index).children[entry], shift - kFanShift, covered.start, within, since, found);
    } else if (!found.empty() && found.back().end == covered.start) {
      found.back().end = covered.end;
    } else {
      found.push_back(covered);
    }
  }
}

void WriteStamps::find_changes(const Object& object, Extent within, uint32_t since,
                               std::vector<Extent>& found) const {
  search(root_of(object), kRootShift, 0, within, since, found);
}

}  // namespace skidless::record
