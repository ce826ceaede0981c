#include "runtime/tools/profile/function_bounds.h"

#include <sys/mman.h>

#include <numeric>

#include "runtime/engine/guest_memory.h"
#include "runtime/guest/image/elf_file.h"

namespace skidless::profile {
namespace {

using Kind = guest::MappingChange::Kind;

// Version 1, with the 32-bit encodings that every x86-64 linker writes.
constexpr uint32_t kUsualEncodings = 0x3b'03'1b'01;

struct TableHeader {
  uint32_t encodings;
  int32_t frames;
  uint32_t rows;
};
// Both are from the header.
struct TableRow {
  int32_t start;
  int32_t description;
};
struct FrameDescription {
  uint32_t length;
  uint32_t common;
  int32_t start;  // from this field
  uint32_t size;
};

GuestAddr offset_from(GuestAddr base, int32_t offset) {
  return base + static_cast<uint64_t>(int64_t{offset});
}

std::optional<GuestAddr> table_of(const guest::MappingChange& change) {
  const auto read_at = [&](void* to, size_t size, uint64_t at) {
    return sys::call(SYS_pread64, change.fd, to, size, at);
  };
  const auto elf = guest::ElfFile::parse(read_at, INT64_MAX);
  const Elf64_Phdr* table = elf ? elf->find(PT_GNU_EH_FRAME) : nullptr;
  if (table == nullptr) return std::nullopt;
  for (const Elf64_Phdr& segment : elf->segments) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0 &&
        align_down(segment.p_offset, kPageSize) == change.offset)
      return change.range.start + (table->p_vaddr - align_down(segment.p_vaddr, kPageSize));
  }
  return std::nullopt;
}

bool maps_code(const guest::MappingChange& change) {
  return change.fd >= 0 && (change.protection & PROT_EXEC) != 0;
}

}  // namespace

bool FunctionBounds::is_changed_by(const guest::MappingChange& change) const {
  return change.kind != Kind::Protected && (maps_code(change) || !tables_.within(change.range).empty());
}

void FunctionBounds::apply(const guest::MappingChange& change) {
  tables_.erase(change.range);
  if (const auto table = maps_code(change) ? table_of(change) : std::nullopt)
    tables_.set(change.range, *table);
}

GuestRange FunctionBounds::function_at(GuestAddr pc) const {
  const auto* code = tables_.find(pc);
  const auto header = code != nullptr ? engine::read_guest<TableHeader>(code->value) : std::nullopt;
  if (!header || header->encodings != kUsualEncodings) return {};
  const GuestAddr table = code->value;
  const auto row_at = [&](uint32_t index) {
    return engine::read_guest<TableRow>(table + sizeof(TableHeader) + index * sizeof(TableRow))
        .value_or(TableRow{});
  };
  uint32_t after = 0;
  for (uint32_t end = header->rows; after < end;) {
    const uint32_t middle = std::midpoint(after, end);
    offset_from(table, row_at(middle).start) <= pc ? after = middle + 1 : end = middle;
  }
  if (after == 0) return {};
  const TableRow row = row_at(after - 1);
  const GuestAddr place = offset_from(table, row.description);
  const auto description = engine::read_guest<FrameDescription>(place);
  const GuestAddr start = offset_from(table, row.start);
  if (!description || offset_from(place + offsetof(FrameDescription, start), description->start) != start)
    return {};
  const GuestRange function = GuestRange::sized(start, description->size);
  return function.contains(pc) ? function : GuestRange{};
}

}  // namespace skidless::profile
