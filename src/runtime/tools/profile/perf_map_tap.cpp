#include "runtime/tools/profile/perf_map_tap.h"

#include <fcntl.h>
#include <fmt/core.h>

#include "runtime/engine/guest_memory.h"
#include "runtime/guest/syscalls/arguments.h"

namespace skidless::profile {
namespace {

bool opens_own_map(const guest::Thread& thread, uint64_t path, uint64_t flags) {
  if ((flags & O_ACCMODE) == O_RDONLY) return false;
  const std::string wanted = fmt::format("/tmp/perf-{}.map", thread.cpu.slot().shown_pid);
  return engine::read_guest_string({path}, wanted.size() + 1) == wanted;
}

void append_from_guest(std::string& text, GuestAddr from, size_t size) {
  const size_t start = text.size();
  text.resize(start + size);
  text.resize(start + engine::read_guest_prefix(from, &text[start], size));
}

}  // namespace

std::optional<PerfMapTap::Call> PerfMapTap::watch(const guest::Thread& thread, const engine::Stop& stop,
                                                  samples::ImageId image) {
  using x86::Reg;
  if (stop.reason != engine::Stop::Reason::Trap || stop.trap.kind != x86::TrapKind::Syscall)
    return std::nullopt;
  const x86::Registers& r = thread.cpu.registers;
  const Call call{{static_cast<int32_t>(r[Reg::Rax]), {r[Reg::Rdi], r[Reg::Rsi], r[Reg::Rdx]}},
                  r.pc + stop.trap.length};
  const sys::Args& args = call.syscall.args;
  const OpenMap open = open_;
  const bool is_open = open.fd >= 0 && open.image == image;
  const auto fd = static_cast<uint32_t>(open.fd);
  const auto call_if = [&](bool is_of_map) { return is_of_map ? std::optional(call) : std::nullopt; };
  switch (call.syscall.number) {
    case SYS_open: return call_if(opens_own_map(thread, args[0], args[1]));
    case SYS_openat: return call_if(opens_own_map(thread, args[1], args[2]));
    case SYS_creat: return call_if(opens_own_map(thread, args[0], O_WRONLY));
    case SYS_write:
    case SYS_pwrite64:
    case SYS_writev: return call_if(is_open && static_cast<uint32_t>(args[0]) == fd);
    default: break;
  }
  if (!is_open) return std::nullopt;
  const guest::DescriptorChange change = guest::descriptor_change(call.syscall);
  const bool replaces = (call.syscall.number == SYS_dup2 || call.syscall.number == SYS_dup3) && args[1] == fd;
  if (replaces || (change.first_closed <= fd && fd <= change.last_closed)) open_ = OpenMap{};
  return std::nullopt;
}

std::string PerfMapTap::finish(const guest::Thread& thread, const Call& call, samples::ImageId image) {
  std::string text;
  const uint64_t result = thread.cpu.registers[x86::Reg::Rax];
  if (thread.cpu.registers.pc != call.next_pc || sys::failed(static_cast<long>(result))) return text;
  const sys::Args& args = call.syscall.args;
  if (call.syscall.number == SYS_write || call.syscall.number == SYS_pwrite64) {
    append_from_guest(text, {args[1]}, std::min(result, args[2]));
  } else if (call.syscall.number == SYS_writev) {
    using Piece = std::array<uint64_t, 2>;
    for (uint64_t index = 0; index < args[2] && text.size() < result; index++) {
      const auto [start, size] =
          engine::read_guest<Piece>({args[1] + index * sizeof(Piece)}).value_or(Piece{});
      append_from_guest(text, {start}, std::min(size, result - text.size()));
    }
  } else {
    open_ = OpenMap{image, static_cast<int>(result)};
  }
  return text;
}

}  // namespace skidless::profile
