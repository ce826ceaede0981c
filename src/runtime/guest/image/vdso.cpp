#include <elf.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "runtime/guest/image/loader.h"
#include "runtime/guest/machine.h"

namespace skidless::guest {

extern "C" {
extern const std::byte skidless_vdso_functions[];
extern const std::byte skidless_vdso_unwind_index[];
extern const std::byte skidless_vdso_end[];
}

namespace {

constexpr std::array<std::string_view, 5> kFunctions{"clock_gettime", "gettimeofday", "time", "getcpu",
                                                     "clock_getres"};
constexpr uint64_t kFunctionSize = 8;
constexpr uint64_t kUnwindIndexSize = 20;

template <typename T>
std::span<T> table(std::byte* image, uint64_t offset, size_t count) {
  return {reinterpret_cast<T*>(image + offset), count};
}

// The image is linked at address 0, so offsets are addresses too.
void redirect(std::byte* image, uint64_t functions, uint64_t size) {
  const auto& header = *reinterpret_cast<Elf64_Ehdr*>(image);
  for (Elf64_Phdr& segment : table<Elf64_Phdr>(image, header.e_phoff, header.e_phnum)) {
    if (segment.p_type == PT_LOAD) segment.p_filesz = segment.p_memsz = size;
    if (segment.p_type != PT_GNU_EH_FRAME) continue;
    segment.p_offset = segment.p_vaddr = segment.p_paddr =
        functions + (skidless_vdso_unwind_index - skidless_vdso_functions);
    segment.p_filesz = segment.p_memsz = kUnwindIndexSize;
  }
  const auto sections = table<Elf64_Shdr>(image, header.e_shoff, header.e_shnum);
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_DYNSYM) continue;
    for (Elf64_Sym& symbol :
         table<Elf64_Sym>(image, section.sh_offset, section.sh_size / sizeof(Elf64_Sym))) {
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
      std::string_view name =
          reinterpret_cast<const char*>(image + sections[section.sh_link].sh_offset + symbol.st_name);
      if (constexpr std::string_view kPrefix = "__vdso_"; name.starts_with(kPrefix))
        name.remove_prefix(kPrefix.size());
      symbol.st_value =
          functions + kFunctionSize * (std::ranges::find(kFunctions, name) - kFunctions.begin());
      symbol.st_size = kFunctionSize;
    }
  }
}

}  // namespace

constinit GuestAddr guests_vdso;

void map_vdso(Thread& thread) {
  const auto* host = reinterpret_cast<const Elf64_Ehdr*>(getauxval(AT_SYSINFO_EHDR));
  if (host == nullptr || host->e_shnum == 0) return;
  // The section table comes last.
  const uint64_t functions = align_up(host->e_shoff + host->e_shnum * sizeof(Elf64_Shdr), 16);
  const auto added = static_cast<uint64_t>(skidless_vdso_end - skidless_vdso_functions);
  const uint64_t size = align_up(functions + added, kPageSize);

  AddressSpace& space = thread.machine.space;
  // An empty page stands for [vvar], which programs that copy a process expect.
  const long start =
      space.map(thread, {space.areas().place(kPageSize + size, kPageSize, true), kPageSize + size,
                         PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS});
  if (sys::failed(start)) return;
  space.protect(thread, {SYS_mprotect, {sys::word(start), kPageSize, PROT_READ}, Syscall::Origin::Runtime});
  const uint64_t address = sys::word(start) + kPageSize;
  auto* image = reinterpret_cast<std::byte*>(address);
  std::memcpy(image, host, functions);
  std::memcpy(image + functions, skidless_vdso_functions, added);
  redirect(image, functions, functions + added);
  const GuestRange range = GuestRange::sized({address}, size);
  thread.machine.image.vdso = range;
  guests_vdso = range.start;
  space.protect(thread,
                {SYS_mprotect, {range.start.raw, size, PROT_READ | PROT_EXEC}, Syscall::Origin::Runtime});
}

}  // namespace skidless::guest
