#pragma once

#include <elf.h>

#include <string>
#include <vector>

#include "runtime/guest/thread.h"

namespace skidless::guest {

enum class ElfProblem : uint8_t { NotElf, Is32Bit, Foreign, Damaged };

// The headers of an x86-64 program.
struct ElfFile {
  Elf64_Ehdr header{};
  std::vector<Elf64_Phdr> segments;
  std::string interpreter;
  // The kernel starts such a program, and it dies when it touches what is missing.
  bool truncated = false;

  static Result<ElfFile, ElfProblem> read(Thread& thread, int fd);
  const Elf64_Phdr* find(uint32_t type) const;
};

}  // namespace skidless::guest
