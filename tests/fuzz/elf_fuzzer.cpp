#include <fstream>

#include "fuzzer.h"
#include "runtime/guest/image/elf_file.h"

namespace skidless::fuzz {

// The headers, and the interpreter's name, are at the start.
std::vector<std::string> seeds() {
  std::string start(1024, '\0');
  std::ifstream("/proc/self/exe").read(start.data(), static_cast<std::streamsize>(start.size()));
  return {start};
}

bool try_input(std::string_view input) {
  const auto read_at = [&](void* to, size_t size, uint64_t offset) -> long {
    return offset < input.size() ? input.copy(static_cast<char*>(to), size, offset) : 0;
  };
  const auto elf = guest::ElfFile::parse(read_at, input.size());
  if (!elf) return false;
  require(elf->interpreter.find('\0') == std::string::npos, "the interpreter's name is a path");
  for (const Elf64_Phdr& segment : elf->segments) {
    const bool fits =
        segment.p_filesz == 0 || __uint128_t{segment.p_offset} + segment.p_filesz <= input.size();
    require(segment.p_type != PT_LOAD || fits || elf->truncated, "a segment past the end is noticed");
  }
  return true;
}

}  // namespace skidless::fuzz
