#include "runtime/guest/image/loader.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <bit>

#include "base/lifted_limit.h"
#include "runtime/engine/cache/layout.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/image/program.h"
#include "runtime/guest/machine.h"

namespace skidless::guest {
namespace {

struct Extent {
  GuestRange range{{UINT64_MAX}, {}};
  uint64_t alignment = kPageSize;
};

Extent extent_of(const ElfFile& elf) {
  Extent extent;
  for (const Elf64_Phdr& segment : elf.segments) {
    if (segment.p_type != PT_LOAD) continue;
    if (std::has_single_bit(segment.p_align)) extent.alignment = std::max(extent.alignment, segment.p_align);
    extent.range.start = std::min(extent.range.start, GuestAddr{segment.p_vaddr}.page_down());
    extent.range.end = std::max(extent.range.end, GuestAddr{segment.p_vaddr + segment.p_memsz}.page_up());
  }
  return extent;
}

// What to add to the file's addresses.
uint64_t choose_bias(Thread& thread, const ElfFile& elf, bool is_program) {
  if (elf.header.e_type == ET_EXEC) return 0;
  const Extent extent = extent_of(elf);
  const GuestAddr first{align_down(extent.range.start.raw, extent.alignment)};
  const uint64_t size = extent.range.end - first;
  constexpr GuestRange kNear = engine::layout::kNear;
  if (is_program && size <= kNear.size() / 2) return kNear.start - first;
  return thread.machine.space.areas().place(size, extent.alignment, true) - first;
}

int protection_of(const Elf64_Phdr& segment) {
  return ((segment.p_flags & PF_R) != 0 ? PROT_READ : 0) | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
         ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
}

long map_segment(Thread& thread, int fd, const Elf64_Phdr& segment, uint64_t bias) {
  AddressSpace& space = thread.machine.space;
  const GuestAddr start{segment.p_vaddr + bias};
  const GuestAddr file_end = start + segment.p_filesz;
  const int protection = protection_of(segment);
  if (segment.p_filesz > segment.p_memsz) return -EINVAL;
  GuestAddr zeros = start.page_down();
  if (segment.p_filesz != 0) {
    zeros = file_end.page_up();
    const long result =
        space.map(thread, {start.page_down(), zeros - start.page_down(), protection, MAP_PRIVATE | MAP_FIXED,
                           fd, segment.p_offset - (start - start.page_down())});
    if (sys::failed(result)) return result;
    static constexpr std::array<char, kPageSize> kZeros{};
    const bool clears = segment.p_memsz > segment.p_filesz && (protection & PROT_WRITE) != 0;
    if (clears && !engine::write_guest(file_end, kZeros.data(), zeros - file_end)) return -EFAULT;
  }
  const GuestAddr end = (start + segment.p_memsz).page_up();
  if (end <= zeros || segment.p_memsz == 0) return 0;
  return space.map(thread, {zeros, end - zeros, protection | PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED});
}

struct Loaded {
  ElfFile elf;
  uint64_t bias;
};

Result<Loaded> load_file(Thread& thread, long fd, std::string_view path, bool is_program) {
  const auto failure = [&](long error) {
    return Error{.what = fmt::format("cannot load '{}'", path),
                 .cause = describe_errno(error),
                 .remedy = "check that the file is whole, and the memory limits (ulimit -v)"};
  };
  if (fd < 0) return failure(fd);
  auto elf = read_elf(thread, static_cast<int>(fd));
  if (!elf || extent_of(*elf).range.empty()) return failure(ENOEXEC);
  const uint64_t bias = choose_bias(thread, *elf, is_program);
  for (const Elf64_Phdr& segment : elf->segments) {
    const long result =
        segment.p_type == PT_LOAD ? map_segment(thread, static_cast<int>(fd), segment, bias) : 0;
    if (sys::failed(result)) return failure(result);
  }
  return Loaded{std::move(*elf), bias};
}

// The kernel needs no descriptor for it, so the guest may have none left.
ThreadFd open_interpreter(Thread& thread, const std::string& path) {
  const LiftedLimit spare(RLIMIT_NOFILE);
  return {thread, thread.syscall(SYS_open, path.c_str(), O_RDONLY | O_CLOEXEC)};
}

GuestAddr address_of_segment_table(const Loaded& program) {
  const uint64_t offset = program.elf.header.e_phoff;
  for (const Elf64_Phdr& segment : program.elf.segments) {
    if (segment.p_type == PT_LOAD && segment.p_offset <= offset &&
        offset < segment.p_offset + segment.p_filesz) {
      return {program.bias + segment.p_vaddr + offset - segment.p_offset};
    }
  }
  return {program.bias};
}

// So that /proc, and with it ps, shows the guest's command line and memory.
bool describe_to_kernel(Thread& thread, GuestRange program, GuestAddr first_break) {
  Image& image = thread.machine.image;
  const prctl_mm_map map{.start_code = program.start.raw,
                         .end_code = program.end.raw,
                         .start_data = program.end.raw,
                         .end_data = program.end.raw,
                         .start_brk = first_break.raw,
                         .brk = first_break.raw + kPageSize,
                         .start_stack = thread.cpu.registers[x86::Reg::Rsp],
                         .arg_start = image.arguments.start.raw,
                         .arg_end = image.arguments.end.raw,
                         .env_start = image.environment.start.raw,
                         .env_end = image.environment.end.raw,
                         .auxv = reinterpret_cast<__u64*>(image.auxv.data()),
                         .auxv_size = static_cast<uint32_t>(image.auxv.size() * sizeof(uint64_t)),
                         .exe_fd = UINT32_MAX};
  return thread.syscall(SYS_prctl, PR_SET_MM, PR_SET_MM_MAP, &map, sizeof map, 0) == 0;
}

}  // namespace

Result<> load_image(Thread& thread, const Handoff& handoff, const uint64_t* host_auxv) {
  Machine& machine = thread.machine;
  const auto program = load_file(thread, thread.own_fds->get(OwnFd::Program), handoff.path, true);
  if (!program) return program.error();
  const ElfFile& elf = program->elf;
  const Elf64_Phdr* stack_segment = elf.find(PT_GNU_STACK);
  if (auto mapped =
          map_stack(thread, handoff, stack_segment != nullptr && (stack_segment->p_flags & PF_X) != 0);
      !mapped) {
    return mapped;
  }
  ProgramFacts facts{.entry = {elf.header.e_entry + program->bias},
                     .segment_table = address_of_segment_table(*program),
                     .segment_count = elf.segments.size()};
  thread.cpu.registers.pc = facts.entry;
  if (!elf.interpreter.empty()) {
    const ThreadFd file = open_interpreter(thread, elf.interpreter);
    const auto interpreter = load_file(thread, file.get(), elf.interpreter, false);
    if (!interpreter) return interpreter.error();
    facts.interpreter = {interpreter->bias};
    thread.cpu.registers.pc = {interpreter->elf.header.e_entry + interpreter->bias};
  }
  if (machine.has_vdso) map_vdso(thread);
  fill_stack(thread, handoff, facts, host_auxv);

  const GuestRange extent = extent_of(elf).range;
  const GuestRange loaded{extent.start + program->bias, extent.end + program->bias};
  const GuestAddr first_break = elf.header.e_type == ET_EXEC ? loaded.end : layout::kPieBreak;
  machine.space.start_break(first_break);
  machine.image.known_to_kernel = describe_to_kernel(thread, loaded, first_break);
  return {};
}

}  // namespace skidless::guest
