#include "saved/build_id.h"

#include <elf.h>
#include <sys/auxv.h>

#include <algorithm>

#include "base/units.h"

namespace skidless::saved {

std::span<const std::byte> build_id() {
  const std::span segments(reinterpret_cast<const Elf64_Phdr*>(getauxval(AT_PHDR)), getauxval(AT_PHNUM));
  const auto table = std::ranges::find(segments, Elf64_Word{PT_PHDR}, &Elf64_Phdr::p_type);
  if (table == segments.end()) return {};
  const auto* base = reinterpret_cast<const std::byte*>(segments.data()) - table->p_vaddr;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    for (uint64_t at = segment.p_vaddr; at < segment.p_vaddr + segment.p_memsz;) {
      const auto& note = *reinterpret_cast<const Elf64_Nhdr*>(base + at);
      at = align_up(at + sizeof note + note.n_namesz, segment.p_align);
      if (note.n_type == NT_GNU_BUILD_ID) return {base + at, note.n_descsz};
      at = align_up(at + note.n_descsz, segment.p_align);
    }
  }
  return {};
}

}  // namespace skidless::saved
