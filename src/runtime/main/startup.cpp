// Until skidless_prepare_start returns, nothing is relocated: no libc, and no pointers in static data.
#include "runtime/main/startup.h"

#include <elf.h>
#include <sys/mman.h>

#include "base/own_memory.h"
#include "base/result.h"

extern "C" {
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker's names
[[gnu::visibility("hidden")]] extern const Elf64_Ehdr __ehdr_start;
[[gnu::visibility("hidden")]] extern const std::byte __data_start[];
[[gnu::visibility("hidden")]] extern const std::byte _end[];
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
uint64_t* skidless_prepare_start(uint64_t* kernel_stack);
}

namespace skidless::startup {
namespace {

// A replay stays on it. The kernel gives it more pages as it grows.
constexpr uint64_t kFirstStackSize = 32 * kKiB;
constexpr size_t kMaxSegments = 16;
// The kernel starts its stack with 128 KiB to spare.
constexpr uint64_t kKernelStackSpare = 256 * kKiB;

constinit uint64_t* start_words = nullptr;
constinit uint64_t* start_auxv = nullptr;

// The name of the executable is the last thing on the kernel's stack.
uint64_t end_of_kernel_stack() {
  const uint64_t* entry = start_auxv;
  while (entry[0] != AT_EXECFN) entry += 2;
  const auto* name = reinterpret_cast<const char*>(entry[1]);
  while (*name != '\0') name++;
  return align_up(sys::word(name) + sizeof(char*), kPageSize);
}

bool is_mapped(uint64_t page) { return sys::call(SYS_msync, page, kPageSize, MS_ASYNC) == 0; }

// The vDSO finds the kernel's clocks in the pages before it, so those move with it. They are a few mappings,
// each of which moves only as a whole. Returns its new address, or the old one if the kernel has sealed it.
uint64_t move_vdso(uint64_t vdso) {
  uint64_t start = vdso;
  uint64_t end = vdso;
  // Before Linux 5.18 they can lie right above the stack.
  while (start != end_of_kernel_stack() && is_mapped(start - kPageSize)) start -= kPageSize;
  while (is_mapped(end)) end += kPageSize;
  uint64_t moved = start;
  for (uint64_t piece_end = start + kPageSize; piece_end <= end; piece_end += kPageSize) {
    const uint64_t size = piece_end - moved;
    const uint64_t target = own_memory::kVdso + (moved - start);
    if (!sys::failed(sys::call(SYS_mremap, moved, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, target)))
      moved = piece_end;
  }
  return moved == start ? vdso : own_memory::kVdso + (vdso - start);
}

// libc expects the addresses that the linker gave them, before rebase.cpp moved the file.
const Elf64_Phdr* segments_as_linked() {
  static constinit Elf64_Phdr segments[kMaxSegments]{};
  const uint64_t base = sys::word(&__ehdr_start);
  const auto* moved = reinterpret_cast<const Elf64_Phdr*>(base + __ehdr_start.e_phoff);
  for (size_t i = 0; i < __ehdr_start.e_phnum && i < kMaxSegments; i++) {
    segments[i] = moved[i];
    if (moved[i].p_vaddr >= base) segments[i].p_vaddr -= base;
  }
  return segments;
}

// Returns the stack pointer.
uint64_t* make_stack(size_t words) {
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_GROWSDOWN;
  const uint64_t start = own_memory::kStartStack - kFirstStackSize;
  if (sys::failed(own_memory::map_at(start, {kFirstStackSize, PROT_READ | PROT_WRITE, kFlags})))
    sys::call(SYS_exit_group, kOwnErrorStatus);
  return reinterpret_cast<uint64_t*>(align_down(own_memory::kStartStack - words * sizeof(uint64_t), 16));
}

uint64_t* prepare(uint64_t* kernel_stack) {
  start_words = kernel_stack;
  start_auxv = kernel_stack + kernel_stack[0] + 2;
  while (*start_auxv++ != 0) continue;
  size_t auxv_words = 0;
  while (start_auxv[auxv_words] != AT_NULL) auxv_words += 2;

  // No arguments and no environment are three words of zero.
  uint64_t* stack = make_stack(3 + auxv_words + 2);
  uint64_t* copy = stack + 3;
  for (size_t i = 0; i < auxv_words; i += 2) {
    copy[i] = start_auxv[i];
    copy[i + 1] = start_auxv[i + 1];
    if (copy[i] == AT_SYSINFO_EHDR) copy[i + 1] = move_vdso(copy[i + 1]);
    if (copy[i] == AT_PHDR) copy[i + 1] = sys::word(segments_as_linked());
  }
  own_memory::add_to_usage(static_cast<int64_t>(sys::word(__data_start) - sys::word(&__ehdr_start)),
                           own_memory::Sharing::Shared);
  own_memory::add_to_usage(_end - __data_start);
  return stack;
}

}  // namespace

std::span<char*> arguments() { return {reinterpret_cast<char**>(start_words + 1), start_words[0]}; }

std::span<char*> environment() {
  return {arguments().data() + arguments().size() + 1, reinterpret_cast<char**>(start_auxv - 1)};
}

const uint64_t* auxv() { return start_auxv; }

void release_kernel_stack() {
  const uint64_t start = align_down(sys::word(start_words), kPageSize) - kKernelStackSpare;
  sys::call(SYS_munmap, start, end_of_kernel_stack() - start);
}

}  // namespace skidless::startup

uint64_t* skidless_prepare_start(uint64_t* kernel_stack) { return skidless::startup::prepare(kernel_stack); }
