// usage: rebase-runtime FILE
//
// A step of the build. The linker cannot put glibc above 2 GiB, so the runtime is linked at zero as a static
// PIE. This makes the file ask the kernel for the start of own_memory::kRange, where glibc then relocates
// itself.
#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <span>

#include "base/fatal.h"
#include "base/fd.h"
#include "base/mapping.h"
#include "base/own_memory.h"

namespace skidless {
namespace {

constexpr uint64_t kBase = own_memory::kRange.start.raw;

template <typename T>
std::span<T> table(std::byte* file, uint64_t offset, size_t count) {
  return {reinterpret_cast<T*>(file + offset), count};
}

void rebase(std::byte* file) {
  auto& header = *reinterpret_cast<Elf64_Ehdr*>(file);
  header.e_type = ET_EXEC;
  header.e_entry += kBase;
  for (Elf64_Phdr& segment : table<Elf64_Phdr>(file, header.e_phoff, header.e_phnum)) {
    if (segment.p_memsz != 0) segment.p_paddr = segment.p_vaddr += kBase;
  }
  // These are for strip, perf and gdb.
  for (Elf64_Shdr& section : table<Elf64_Shdr>(file, header.e_shoff, header.e_shnum)) {
    if ((section.sh_flags & SHF_ALLOC) != 0) section.sh_addr += kBase;
    if (section.sh_type != SHT_SYMTAB) continue;
    for (Elf64_Sym& symbol : table<Elf64_Sym>(file, section.sh_offset, section.sh_size / sizeof(Elf64_Sym))) {
      if (symbol.st_shndx != SHN_UNDEF && symbol.st_shndx < SHN_LORESERVE &&
          ELF64_ST_TYPE(symbol.st_info) != STT_TLS)
        symbol.st_value += kBase;
    }
  }
}

}  // namespace
}  // namespace skidless

int main(int argc, char** argv) {
  namespace sys = skidless::sys;
  const skidless::Fd file(argc == 2 ? sys::call(SYS_open, argv[1], O_RDWR) : -EINVAL);
  struct stat status {};
  if (sys::call(SYS_fstat, file.get(), &status) < 0)
    skidless::exit_with({.what = "cannot open the runtime", .cause = skidless::describe_errno(file.get())});
  const auto mapping = skidless::Mapping::shared(file.get(), 0, status.st_size);
  if (!mapping) skidless::exit_with(mapping.error());
  skidless::rebase(mapping->data());
}
