#include "runtime/engine/cache/segment.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "base/sys.h"
#include "runtime/engine/cache/layout.h"

namespace skidless::engine {
namespace {

constexpr int kData = PROT_READ | PROT_WRITE;
constexpr int kCode = kData | PROT_EXEC;
static_assert(layout::kHotCodeSize / layout::kHotPerCounter * sizeof(uint64_t) <=
              run_shm::kBlockCountersSize);
constexpr uint64_t kWeightFactor = 0x9e37'79b9'7f4a'7c15;

std::byte* pointer_to(HostAddr address) { return reinterpret_cast<std::byte*>(address.raw); }
HostAddr host_address(const std::byte* pointer) { return {reinterpret_cast<uint64_t>(pointer)}; }

size_t hot_size(const Translation& translation) {
  return align_up(translation.hot.size(), Translation::kAlignment);
}
size_t stubs_size(const Translation& translation) {
  return align_up(translation.cold.size(), alignof(Entry));
}

template <typename T>
void store(HostAddr field, T value) {
  std::memcpy(pointer_to(field), &value, sizeof value);
}

}  // namespace

// The field is within one aligned 16 bytes.
void store_displacement(HostAddr field, HostAddr target) {
  const auto displacement = static_cast<uint32_t>(target - (field + 4));
  asm volatile("movl %1, (%0)" : : "r"(field.raw), "r"(displacement) : "memory");
}

HostAddr target_of_displacement(HostAddr field) {
  int32_t displacement = 0;
  std::memcpy(&displacement, pointer_to(field), sizeof displacement);
  return field + 4 + static_cast<uint64_t>(int64_t{displacement});
}

HostAddr CachedFragment::hot() const { return layout::kHotCode + hot_offset; }

Segment::Segment(uint32_t offset, uint32_t capacity, counts::TallySet tallies)
    : offset_(offset),
      capacity_(capacity),
      side_table_(tallies),
      hot_(layout::kHotCode.raw + offset, capacity, kCode),
      cold_(layout::kColdCode.raw + layout::kColdPerHot * offset, layout::kColdPerHot * capacity, kCode),
      fragments_(layout::kFragments + offset, capacity, kData) {}

bool Segment::holds(HostAddr code) const { return code - host_address(hot_.data()) < capacity_; }

size_t Segment::cold_size(const Translation& translation) const {
  return stubs_size(translation) + translation.exits.size() * side_table_.exit_size() +
         translation.rows.size() * side_table_.row_size() + translation.entries.size() * sizeof(Entry) +
         translation.notes.size();
}

bool Segment::make_room(const Translation& translation) {
  return translation.end_counter <= (offset_ + capacity_) / layout::kHotPerCounter &&
         hot_.make_room(hot_size(translation)) && cold_.make_room(cold_size(translation)) &&
         fragments_.make_room(sizeof(CachedFragment));
}

CachedFragment& Segment::install(const Translation& translation) {
  const HostAddr hot = host_address(hot_.take(hot_size(translation)));
  const HostAddr cold = host_address(cold_.take(cold_size(translation)));
  std::memcpy(pointer_to(hot), translation.hot.data(), translation.hot.size());
  std::memcpy(pointer_to(cold), translation.cold.data(), translation.cold.size());
  code_size_ += hot_size(translation) + translation.cold.size();

  std::byte* record = pointer_to(cold + stubs_size(translation));
  CachedFragment& fragment = *new (fragments_.take(sizeof(CachedFragment))) CachedFragment{
      .start = translation.guest.start,
      .hot_offset = static_cast<uint32_t>(hot - layout::kHotCode),
      .first_exit = static_cast<ExitId>(host_address(record) - layout::kColdCode),
      .exit_count = static_cast<uint16_t>(translation.exits.size()),
      .row_count = static_cast<uint16_t>(translation.rows.size()),
      .guest_size = static_cast<uint16_t>(translation.guest.size()),
      .entry_count = static_cast<uint8_t>(translation.entries.size()),
      .end_counter = translation.end_counter,
      .notes_size = static_cast<uint16_t>(translation.notes.size())};
  for (const Exit& exit : translation.exits) {
    side_table_.store(record, {exit, hot + exit.site, cold + exit.stub});
    record += side_table_.exit_size();
  }
  for (const Row& row : translation.rows) {
    side_table_.store(record, row);
    record += side_table_.row_size();
  }
  record = std::ranges::copy(std::as_bytes(std::span(translation.entries)), record).out;
  std::ranges::copy(translation.notes, record);

  for (const auto& [value, offset, section, kind] : translation.relocations) {
    const HostAddr field = (section == Section::Hot ? hot : cold) + offset;
    switch (kind) {
      case Relocation::Kind::Absolute: store_displacement(field, {value}); break;
      case Relocation::Kind::Cold: store_displacement(field, cold + value); break;
      case Relocation::Kind::Exit: store(field, exit_id(fragment, value)); break;
    }
  }
  seal_ += sum_of(hot, hot_size(translation)) + sum_of(cold, cold_size(translation)) +
           sum_of({sys::word(&fragment)}, sizeof fragment);
  publish_fragments();
  return fragment;
}

// Each word has an odd weight of its own, so a change to any one shows. The sums of parts add up to the
// whole's.
uint64_t Segment::sum_of(HostAddr start, size_t size) {
  const uint64_t end = start.raw + size;
  uint64_t sum = 0;
  for (uint64_t at = align_down(start.raw, sizeof sum); at < end && size != 0; at += sizeof sum) {
    uint64_t word = 0;
    std::memcpy(&word, pointer_to({at}), sizeof word);
    if (at < start.raw) word &= UINT64_MAX << 8 * (start.raw - at);
    if (end - at < sizeof word) word &= UINT64_MAX >> 8 * (sizeof word - (end - at));
    sum += word * (at * kWeightFactor | 1);
  }
  return sum;
}

bool Segment::is_intact() {
  uint64_t sum = 0;
  for (const Arena* arena : arenas()) sum += sum_of(host_address(arena->data()), arena->used());
  return sum == seal_;
}

void Segment::adopt(uint64_t seal) {
  seal_ = seal;
  publish_fragments();
}

void Segment::publish_fragments() {
  fragment_count_.store(fragments_.used() / sizeof(CachedFragment), std::memory_order_release);
}

void Segment::clear(size_t kept, counts::TallySet tallies) {
  side_table_ = SideTable(tallies);
  hot_.rewind(kept);
  cold_.rewind();
  fragments_.rewind();
  code_size_ = 0;
  publish_fragments();
}

std::span<CachedFragment> Segment::fragments() const {
  return {reinterpret_cast<CachedFragment*>(fragments_.data()),
          fragment_count_.load(std::memory_order_acquire)};
}

CachedFragment* Segment::fragment_at(HostAddr code) const {
  const auto all = fragments();
  const auto after = std::ranges::upper_bound(all, code, {}, &CachedFragment::hot);
  return after == all.begin() ? nullptr : &*std::prev(after);
}

CachedFragment& Segment::fragment_of(ExitId exit) const {
  return *std::prev(std::ranges::upper_bound(fragments(), exit, {}, &CachedFragment::first_exit));
}

ExitId Segment::exit_id(const CachedFragment& fragment, size_t index) const {
  return static_cast<ExitId>(fragment.first_exit + index * side_table_.exit_size());
}

PlacedExit Segment::exit(ExitId id) const { return side_table_.exit_at(pointer_to(layout::kColdCode + id)); }

const std::byte* Segment::rows_of(const CachedFragment& fragment) const {
  return pointer_to(layout::kColdCode + exit_id(fragment, fragment.exit_count));
}

std::optional<Row> Segment::row_at(const CachedFragment& fragment, HostAddr code) const {
  std::optional<Row> found;
  for (size_t i = 0; i < fragment.row_count; i++) {
    const Row row = side_table_.row_at(rows_of(fragment) + i * side_table_.row_size());
    if (fragment.hot() + row.host_offset > code) break;
    found = row;
  }
  return found;
}

std::span<const Entry> Segment::entries_of(const CachedFragment& fragment) const {
  return {reinterpret_cast<const Entry*>(rows_of(fragment) + fragment.row_count * side_table_.row_size()),
          fragment.entry_count};
}

CountedCode Segment::counted_code_of(const CachedFragment& fragment) const {
  const std::span<const Entry> entries = entries_of(fragment);
  return {fragment.start,
          &fragment == fragments().data() ? offset_ / layout::kHotPerCounter : (&fragment - 1)->end_counter,
          fragment.end_counter,
          {reinterpret_cast<const std::byte*>(entries.data() + entries.size()), fragment.notes_size}};
}

uint32_t Segment::next_counter() const {
  return fragments().empty() ? offset_ / layout::kHotPerCounter : fragments().back().end_counter;
}

}  // namespace skidless::engine
