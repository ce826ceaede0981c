#include "runtime/tools/record/known_lines.h"

#include <cstring>

namespace skidless::record {

void KnownLines::clear() {
  tags_.assign(kSlots, kNone);
  lines_.resize(kSlots);
  own_slots_.clear();
}

void KnownLines::forget(GuestRange range) {
  if (tags_.empty()) return;
  if (range.size() >= kSlots * kLineSize) return clear();
  for (GuestAddr line{align_down(range.start.raw, kLineSize)}; line < range.end; line = line + kLineSize) {
    if (tags_[slot_of(line)] == line.raw) tags_[slot_of(line)] = kNone;
  }
}

void KnownLines::read_own_writes() {
  for (const uint32_t slot : own_slots_) {
    const GuestAddr line{tags_[slot] & ~kIsOwn};
    tags_[slot] = engine::read_guest(line, &lines_[slot], kLineSize) ? line.raw : kNone;
  }
  own_slots_.clear();
}

bool KnownLines::record(GuestRange lines, Journal& journal) {
  // A record has about as many bytes of its own.
  constexpr uint64_t kWorthAGap = 16;
  const std::span<std::byte> now = journal.buffer().first(lines.size());
  if (!engine::read_guest(lines.start, now.data(), now.size())) return false;
  Extent run{0, 0};
  const auto flush = [&] {
    journal.add_bytes(lines.start + run.start, now.subspan(run.start, run.end - run.start));
  };
  for (uint64_t at = 0; at < now.size(); at += kLineSize) {
    const size_t slot = slot_of(lines.start + at);
    Line line;
    std::memcpy(&line, &now[at], kLineSize);
    uint32_t changed =
        std::exchange(tags_[slot], lines.start.raw + at) == lines.start.raw + at ? 0 : UINT8_MAX;
    for (size_t word = 0; word < line.size(); word++)
      changed |= (line[word] != lines_[slot][word] ? 1 : 0) << word;
    if (changed == 0) continue;
    lines_[slot] = line;
    const Extent words{at + std::countr_zero(changed) * sizeof(uint64_t),
                       at + std::bit_width(changed) * sizeof(uint64_t)};
    if (run.end == 0 || words.start > run.end + kWorthAGap) {
      flush();
      run.start = words.start;
    }
    run.end = words.end;
  }
  flush();
  return true;
}

}  // namespace skidless::record
