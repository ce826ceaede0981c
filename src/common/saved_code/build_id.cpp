#include "common/saved_code/build_id.h"

#include <elf.h>
#include <sys/auxv.h>

#include "base/units.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): the linker's name
extern "C" const Elf64_Ehdr __ehdr_start;

namespace skidless::saved_code {

std::span<const std::byte> build_id() {
  const std::span segments(reinterpret_cast<const Elf64_Phdr*>(getauxval(AT_PHDR)), getauxval(AT_PHNUM));
  const auto* base = reinterpret_cast<const std::byte*>(&__ehdr_start);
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

}  // namespace skidless::saved_code
