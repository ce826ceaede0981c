#include "runtime/guest/image/elf_file.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <optional>

#include "base/units.h"

namespace skidless::guest {
namespace {

constexpr size_t kMaxSegments = 64 * kKiB / sizeof(Elf64_Phdr);

std::optional<ElfProblem> problem_with(const Elf64_Ehdr& header, long size) {
  if (size < SELFMAG || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return ElfProblem::NotElf;
  if (size < static_cast<long>(sizeof(Elf32_Ehdr))) return ElfProblem::Damaged;
  const bool x32 = header.e_machine == EM_X86_64 && header.e_ident[EI_CLASS] == ELFCLASS32;
  if (header.e_machine == EM_386 || x32) return ElfProblem::Is32Bit;
  if (header.e_machine != EM_X86_64) return ElfProblem::Foreign;
  const bool sound = size == sizeof header && (header.e_type == ET_EXEC || header.e_type == ET_DYN) &&
                     header.e_phentsize == sizeof(Elf64_Phdr) && header.e_phnum >= 1 &&
                     header.e_phnum <= kMaxSegments;
  return sound ? std::nullopt : std::optional(ElfProblem::Damaged);
}

}  // namespace

Result<ElfFile, ElfProblem> ElfFile::parse(const ReadAt& read_at, uint64_t file_size) {
  const auto read_exactly = [&](void* to, size_t size, uint64_t offset) {
    return read_at(to, size, offset) == static_cast<long>(size);
  };
  ElfFile elf;
  if (const auto problem = problem_with(elf.header, read_at(&elf.header, sizeof elf.header, 0))) {
    return *problem;
  }
  elf.segments.resize(elf.header.e_phnum);
  if (!read_exactly(elf.segments.data(), elf.segments.size() * sizeof(Elf64_Phdr), elf.header.e_phoff)) {
    return ElfProblem::Damaged;
  }
  if (const Elf64_Phdr* named = elf.find(PT_INTERP)) {
    if (named->p_filesz < 2 || named->p_filesz > PATH_MAX) return ElfProblem::Damaged;
    std::string text(named->p_filesz, '\0');
    if (!read_exactly(text.data(), text.size(), named->p_offset) || text.back() != '\0')
      return ElfProblem::Damaged;
    elf.interpreter = text.substr(0, text.find('\0'));
  }
  elf.truncated = std::ranges::any_of(elf.segments, [&](const Elf64_Phdr& segment) {
    return segment.p_type == PT_LOAD && segment.p_filesz != 0 &&
           (segment.p_offset > file_size || segment.p_filesz > file_size - segment.p_offset);
  });
  return elf;
}

const Elf64_Phdr* ElfFile::find(uint32_t type) const {
  const auto found = std::ranges::find(segments, type, &Elf64_Phdr::p_type);
  return found != segments.end() ? &*found : nullptr;
}

}  // namespace skidless::guest
