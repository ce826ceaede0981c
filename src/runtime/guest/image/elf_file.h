#pragma once

#include <elf.h>

#include <functional>
#include <string>
#include <vector>

#include "base/result.h"

namespace skidless::guest {

enum class ElfProblem : uint8_t { NotElf, Is32Bit, Foreign, Damaged };

// The headers of an x86-64 program.
struct ElfFile {
  Elf64_Ehdr header{};
  std::vector<Elf64_Phdr> segments;
  std::string interpreter;
  // The kernel starts such a program, and it dies when it touches what is missing.
  bool truncated = false;

  // `read_at` returns what pread does.
  using ReadAt = std::function<long(void* to, size_t size, uint64_t offset)>;
  static Result<ElfFile, ElfProblem> parse(const ReadAt& read_at, uint64_t file_size);
  const Elf64_Phdr* find(uint32_t type) const;
};

}  // namespace skidless::guest
