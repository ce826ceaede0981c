#include "assemble.h"

#include <elf.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <stdexcept>

#include "base/fd.h"
#include "require.h"

namespace skidless::engine::test {
namespace {

void read_at(const Fd& file, uint64_t offset, void* to, size_t size) {
  require(pread(file.get(), to, size, static_cast<off_t>(offset)) == static_cast<ssize_t>(size), "pread");
}

std::vector<uint8_t> code_of(const Fd& object) {
  Elf64_Ehdr header{};
  read_at(object, 0, &header, sizeof header);
  std::vector<Elf64_Shdr> sections(header.e_shnum);
  read_at(object, header.e_shoff, sections.data(), sections.size() * sizeof(Elf64_Shdr));
  std::vector<uint8_t> code;
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type == SHT_RELA) throw std::runtime_error("the program names an undefined symbol");
    if ((section.sh_flags & SHF_EXECINSTR) == 0) continue;
    code.resize(section.sh_size);
    read_at(object, section.sh_offset, code.data(), code.size());
  }
  return code;
}

}  // namespace

std::vector<uint8_t> assemble(std::string_view text) {
  const Fd source(memfd_create("source", 0));
  const Fd object(memfd_create("object", 0));
  require(source && object, "memfd_create");
  const std::string lines = fmt::format("{}\n", text);
  require(write(source.get(), lines.data(), lines.size()) == std::ssize(lines), "write");

  std::string program = ASSEMBLER_PATH;
  std::string input = fmt::format("/proc/self/fd/{}", source.get());
  std::string output = fmt::format("-o/proc/self/fd/{}", object.get());
  const std::array<char*, 4> arguments{program.data(), input.data(), output.data(), nullptr};
  pid_t pid = 0;
  errno = posix_spawn(&pid, program.c_str(), nullptr, nullptr, arguments.data(), environ);
  require(errno == 0, "posix_spawn");
  int status = 0;
  require(waitpid(pid, &status, 0) == pid, "waitpid");
  if (status != 0) throw std::runtime_error(fmt::format("cannot assemble:\n{}", text));
  return code_of(object);
}

}  // namespace skidless::engine::test
