// The stack that a program starts on: its arguments, environment and auxiliary vector.
#include <asm/hwcap2.h>
#include <elf.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cstring>

#include "common/cpuid/cpuid.h"
#include "runtime/guest/image/loader.h"
#include "runtime/guest/machine.h"

namespace skidless::guest {
namespace {

constexpr uint64_t kFirstSpace = 128 * kKiB;
// The stack grows into this much, however low its limit is at the start.
constexpr uint64_t kMinRoom = 128 * kMiB;
constexpr uint64_t kMaxRoom = 64 * kGiB;
constexpr uint64_t kGuardGap = 2 * kMiB;
constexpr size_t kRandomBytes = 16;

uint64_t space_for(const std::vector<std::string_view>& strings) {
  uint64_t size = 0;
  for (const std::string_view text : strings) size += text.size() + 1 + sizeof(char*);
  return size;
}

// Writes downwards, into memory that is mapped and zero.
class StackWriter {
 public:
  explicit StackWriter(GuestAddr top) : top_(top) {}

  GuestAddr top() const { return top_; }
  void skip(uint64_t size) { top_ = top_ - size; }
  void align() { top_.raw = align_down(top_.raw, 16); }
  GuestAddr push(const void* bytes, size_t size) {
    skip(size);
    std::memcpy(reinterpret_cast<void*>(top_.raw), bytes, size);
    return top_;
  }
  GuestAddr push(std::string_view text) {
    skip(1);
    return push(text.data(), text.size());
  }
  // Returns where each is, and a null pointer after them.
  std::vector<uint64_t> push(const std::vector<std::string_view>& strings, GuestRange& range) {
    std::vector<uint64_t> pointers(strings.size() + 1);
    range.end = top_;
    for (size_t i = strings.size(); i-- > 0;) pointers[i] = push(strings[i]).raw;
    range.start = top_;
    return pointers;
  }
  void push(const std::vector<uint64_t>& words) { push(words.data(), words.size() * sizeof(uint64_t)); }

 private:
  GuestAddr top_;
};

// The entries of Linux 5.14, whichever the host has, and nothing of the host's CPU.
std::vector<uint64_t> portable_auxv(const uint64_t* host) {
  // What Linux says where AVX is the last component.
  constexpr uint64_t kMinSignalStack = 1776;
  std::vector<uint64_t> auxv;
  for (const uint64_t type :
       {AT_SYSINFO_EHDR, AT_MINSIGSTKSZ, AT_HWCAP,  AT_PAGESZ, AT_CLKTCK, AT_PHDR,     AT_PHENT,
        AT_PHNUM,        AT_BASE,        AT_FLAGS,  AT_ENTRY,  AT_UID,    AT_EUID,     AT_GID,
        AT_EGID,         AT_SECURE,      AT_RANDOM, AT_HWCAP2, AT_EXECFN, AT_PLATFORM, AT_NULL}) {
    const uint64_t* entry = host;
    while (entry[0] != type && entry[0] != AT_NULL) entry += 2;
    uint64_t value = entry[1];
    if (type == AT_MINSIGSTKSZ) value = kMinSignalStack;
    if (type == AT_HWCAP) value = x86::portable_cpuid(1, 0).edx;
    if (type == AT_HWCAP2) value = HWCAP2_FSGSBASE;
    auxv.insert(auxv.end(), {type, value});
  }
  return auxv;
}

// The kernel's own entries in its own order, with the guest's values where they differ.
std::vector<uint64_t> guest_auxv(const uint64_t* host, const ProgramFacts& facts, GuestAddr vdso,
                                 GuestAddr path, StackWriter& stack) {
  const GuestAddr platform = stack.push(std::string_view("x86_64"));
  std::vector<uint64_t> auxv;
  for (; host[0] != AT_NULL; host += 2) {
    uint64_t value = host[1];
    switch (host[0]) {
      case AT_PHDR: value = facts.segment_table.raw; break;
      case AT_PHNUM: value = facts.segment_count; break;
      case AT_BASE: value = facts.interpreter.raw; break;
      case AT_ENTRY: value = facts.entry.raw; break;
      case AT_EXECFN: value = path.raw; break;
      case AT_PLATFORM: value = platform.raw; break;
      case AT_RANDOM: value = stack.push(reinterpret_cast<const void*>(value), kRandomBytes).raw; break;
      case AT_SYSINFO_EHDR:
        if (vdso.raw == 0) continue;
        value = vdso.raw;
        break;
      default: break;
    }
    auxv.insert(auxv.end(), {host[0], value});
  }
  auxv.insert(auxv.end(), {AT_NULL, 0});
  return auxv;
}

}  // namespace

Result<> map_stack(Thread& thread, const Handoff& handoff, bool executable) {
  Machine& machine = thread.machine;
  rlimit limit{};
  thread.syscall(SYS_getrlimit, RLIMIT_STACK, &limit);
  const uint64_t contents = align_up(
      space_for(handoff.arguments) + space_for(handoff.environment) + handoff.path.size() + kPageSize,
      kPageSize);
  const uint64_t size =
      std::max(contents, std::min(contents + kFirstSpace, align_down(limit.rlim_cur, kPageSize)));
  const int protection = PROT_READ | PROT_WRITE | (executable ? PROT_EXEC : 0);
  const long start = machine.space.map(
      thread, {layout::kStackTop - size, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_GROWSDOWN});
  if (sys::failed(start)) {
    return Error{.what = "cannot map the program's stack",
                 .cause = describe_errno(start),
                 .remedy = "raise the memory limit (ulimit -v)"};
  }
  const GuestAddr top{sys::word(start) + size};
  const uint64_t room =
      align_up(std::clamp<uint64_t>(limit.rlim_cur, kMinRoom, kMaxRoom), kHugePageSize) + kGuardGap;
  machine.image.stack = {top - room, top};
  machine.space.areas().set(machine.image.stack, {protection});
  machine.space.areas().place_below(machine.image.stack.start);
  return {};
}

void fill_stack(Thread& thread, const Handoff& handoff, const ProgramFacts& facts,
                const uint64_t* host_auxv) {
  Image& image = thread.machine.image;
  StackWriter stack(image.stack.end - sizeof(char*));
  const GuestAddr path = stack.push(handoff.path);
  const std::vector<uint64_t> environment = stack.push(handoff.environment, image.environment);
  const std::vector<uint64_t> arguments = stack.push(handoff.arguments, image.arguments);
  stack.align();
  const auto portable =
      thread.machine.shm.settings().portable_cpu ? portable_auxv(host_auxv) : std::vector<uint64_t>{};
  image.auxv =
      guest_auxv(portable.empty() ? host_auxv : portable.data(), facts, image.vdso.start, path, stack);

  std::vector<uint64_t> words{handoff.arguments.size()};
  for (const auto* part : {&arguments, &environment, &std::as_const(image.auxv)})
    words.insert(words.end(), part->begin(), part->end());
  stack.skip((stack.top().raw - words.size() * sizeof(uint64_t)) % 16);
  stack.push(words);
  thread.cpu.registers[x86::Reg::Rsp] = stack.top().raw;
}

}  // namespace skidless::guest
