#include "runtime/guest/memory/areas.h"
#include "runtime/tools/inspect/requests.h"

namespace skidless::inspect {
namespace {

using x86::Reg;

constexpr uint64_t kSettableFlags = x86::flag::kArithmetic | x86::flag::kDirection;

Reg encoding_of(size_t number) {
  constexpr std::array kFirstEight{Reg::Rax, Reg::Rbx, Reg::Rcx, Reg::Rdx,
                                   Reg::Rsi, Reg::Rdi, Reg::Rbp, Reg::Rsp};
  return number < kFirstEight.size() ? kFirstEight[number] : static_cast<Reg>(number);
}

}  // namespace

uint64_t general_register(const x86::Registers& registers, size_t number) {
  if (number == replay_rpc::Rip) return registers.pc.raw;
  // That flag tells only how the replay came to a stop.
  if (number == replay_rpc::Flags) return registers.flags & ~x86::flag::kResume;
  return registers[encoding_of(number)];
}

replay_rpc::Registers registers_of(const engine::Cpu& cpu) {
  replay_rpc::Registers registers{.fs_base = cpu.registers.fs_base, .gs_base = cpu.registers.gs_base};
  for (size_t i = 0; i < replay_rpc::GeneralCount; i++)
    registers.general[i] = general_register(cpu.registers, i);
  x86::VectorState::Image image;
  const auto packed = cpu.vectors.pack(image);
  registers.vectors.assign(reinterpret_cast<const char*>(packed.data()), packed.size());
  return registers;
}

bool set_registers(engine::Cpu& cpu, const replay_rpc::Registers& wanted) {
  if (std::max(wanted.fs_base, wanted.gs_base) > guest::layout::kUserEnd.raw) return false;
  if (!cpu.vectors.unpack(std::as_bytes(std::span(wanted.vectors)))) return false;
  x86::Registers& registers = cpu.registers;
  for (size_t i = 0; i < replay_rpc::Rip; i++) registers[encoding_of(i)] = wanted.general[i];
  registers.pc = {wanted.general[replay_rpc::Rip]};
  registers.flags =
      (registers.flags & ~kSettableFlags) | (wanted.general[replay_rpc::Flags] & kSettableFlags);
  registers.fs_base = wanted.fs_base;
  registers.gs_base = wanted.gs_base;
  return true;
}

}  // namespace skidless::inspect
