#include "common/abi/output_buffer.h"

#include <algorithm>
#include <cstring>

namespace skidless::abi {
namespace {

struct Span {
  size_t start = 0;
  size_t end = 0;
};

// Does `step` page by page until it fails, and returns how far it came.
size_t by_pages(GuestAddr start, size_t size, const auto& step) {
  size_t done = 0;
  while (done < size) {
    const size_t length = std::min(size - done, kPageSize - (start + done).raw % kPageSize);
    if (!step(done, length)) break;
    done += length;
  }
  return done;
}

size_t writable_prefix(SyscallMemory& memory, GuestAddr start, size_t size) {
  return by_pages(start, size, [&](size_t at, size_t /*length*/) {
    std::byte probe{};
    return memory.read(start + at, &probe, 1) && memory.write(start + at, &probe, 1);
  });
}

// How many bytes the call says that it has written.
size_t stated_size(const OutputBuffer& buffer, long result, SyscallMemory& memory) {
  if (sys::failed(result) || result < buffer.min_result) return 0;
  uint64_t stated = 0;
  switch (buffer.arg.extent) {
    case Extent::Whole: return buffer.room;
    case Extent::Changes: return 0;
    case Extent::Result: stated = buffer.arg.head + result * buffer.arg.unit; break;
    case Extent::Word:
      if (!memory.read(buffer.length_word, &stated, sizeof(uint32_t))) return 0;
      break;
  }
  return std::min(buffer.room, stated - std::min(stated, buffer.preceding));
}

void widen_to_changes(Span& span, size_t offset, const std::byte* before, const std::byte* after,
                      size_t size) {
  if (std::memcmp(before, after, size) == 0) return;
  size_t first = 0;
  while (before[first] == after[first]) first++;
  while (before[size - 1] == after[size - 1]) size--;
  span = {span.end == 0 ? offset + first : std::min(span.start, offset + first),
          std::max(span.end, offset + size)};
}

// Other threads have run meanwhile, so the bytes that the kernel left alone must stay as they now are.
bool copy_changes(const OutputBuffer& buffer, Span span, SyscallMemory& memory) {
  for (size_t at = span.start; at < span.end; at++) {
    const size_t start = at;
    while (at < span.end && buffer.before[at] != buffer.redirected[at]) at++;
    if (at != start && !memory.write(buffer.home + start, buffer.redirected + start, at - start))
      return false;
  }
  return true;
}

}  // namespace

bool OutputBuffer::finish(long result, bool may_exceed_result, SyscallMemory& memory) const {
  Span span{0, stated_size(*this, result, memory)};
  // A call that faults has often written up to there.
  const bool distrusts_result = may_exceed_result || result == -EFAULT;
  if (distrusts_result && before == nullptr && redirected == nullptr)
    span.end = writable_prefix(memory, home, room);

  const bool is_compared = arg.extent == Extent::Changes || arg.has(Arg::AlsoOnFailure);
  if (before != nullptr && (is_compared || distrusts_result)) {
    if (redirected != nullptr) {
      widen_to_changes(span, 0, before, redirected, room);
    } else {
      by_pages(home, room, [&](size_t at, size_t length) {
        std::byte after[kPageSize];
        if (!memory.read(home + at, after, length)) return false;
        widen_to_changes(span, at, before + at, after, length);
        return true;
      });
    }
  }
  if (span.end == 0) return true;

  bool copied = true;
  if (redirected != nullptr) {
    copied = before != nullptr ? copy_changes(*this, span, memory) : memory.write(home, redirected, span.end);
  }
  if (!copied) span.end = span.start + writable_prefix(memory, home + span.start, span.end - span.start);
  if (span.end != span.start) memory.written({home + span.start, home + span.end});
  return copied || arg.has(Arg::Lenient);
}

size_t read_prefix(SyscallMemory& memory, GuestAddr from, std::byte* to, size_t size) {
  return by_pages(from, size,
                  [&](size_t at, size_t length) { return memory.read(from + at, to + at, length); });
}

}  // namespace skidless::abi
