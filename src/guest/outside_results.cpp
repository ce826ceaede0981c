#include "guest/outside_results.h"

#include <x86intrin.h>

#include "guest/machine.h"
#include "x86/portable_cpu.h"
#include "x86/portable_state.h"

namespace skidless::guest {
namespace {

using x86::Reg;
using x86::TrapKind;

void store_host_random(x86::Registers& registers, const x86::Trap& trap) {
  uint64_t value = 0;
  bool valid = false;
  if (trap.kind == TrapKind::Rdrand) {
    asm volatile("rdrand %0" : "=r"(value), "=@ccc"(valid));
  } else {
    asm volatile("rdseed %0" : "=r"(value), "=@ccc"(valid));
  }
  store_random(registers, trap, value, valid);
}

void store_halves(x86::Registers& registers, uint64_t value) {
  registers[Reg::Rax] = value & UINT32_MAX;
  registers[Reg::Rdx] = value >> 32;
}

bool store_control_register(Thread& thread, bool portable) {
  x86::Registers& registers = thread.cpu.registers;
  const auto number = static_cast<uint32_t>(registers[Reg::Rcx]);
  // Number 1 names the components in use. A CPU may always say that they all are.
  constexpr uint32_t kHasNumber1 = 4;
  if (number > 1 || (number == 1 && (portable || (x86::host_cpuid(0xd, 1).eax & kHasNumber1) == 0)))
    return false;
  if (portable) {
    store_halves(registers, x86::kPortableComponents);
  } else {
    asm("xgetbv" : "=a"(registers[Reg::Rax]), "=d"(registers[Reg::Rdx]) : "c"(0));
  }
  return true;
}

}  // namespace

void store_random(x86::Registers& registers, const x86::Trap& trap, uint64_t value, bool valid) {
  uint64_t& target = registers[Reg{trap.operand}];
  if (trap.operand_size == 2) value = (target & ~uint64_t{UINT16_MAX}) | (value & UINT16_MAX);
  target = trap.operand_size == 4 ? value & UINT32_MAX : value;
  registers.flags = (registers.flags & ~x86::flag::kArithmetic) | (valid ? 1 : 0);
}

bool supply_outside_result(Thread& thread, const x86::Trap& trap) {
  for (Tool* tool : thread.machine.tools) {
    if (tool->supply_result(thread, trap)) return true;
  }
  x86::Registers& registers = thread.cpu.registers;
  const bool portable = thread.machine.ledger.settings().portable_cpu;
  switch (trap.kind) {
    case TrapKind::Xgetbv: return store_control_register(thread, portable);
    case TrapKind::Fxsave:
    case TrapKind::Xsave: return x86::save_portable_state(trap, registers, thread.cpu.vectors);
    case TrapKind::Cpuid: {
      const auto cpuid = portable ? x86::portable_cpuid : x86::guest_cpuid;
      const auto result =
          cpuid(static_cast<uint32_t>(registers[Reg::Rax]), static_cast<uint32_t>(registers[Reg::Rcx]));
      registers[Reg::Rax] = result.eax;
      registers[Reg::Rbx] = result.ebx;
      registers[Reg::Rcx] = result.ecx;
      registers[Reg::Rdx] = result.edx;
      return true;
    }
    case TrapKind::Rdtsc: store_halves(registers, __rdtsc()); return true;
    case TrapKind::Rdtscp: {
      unsigned processor = 0;
      store_halves(registers, __rdtscp(&processor));
      registers[Reg::Rcx] = processor;
      return true;
    }
    case TrapKind::Rdrand:
    case TrapKind::Rdseed: store_host_random(registers, trap); return true;
    case TrapKind::Rdpid: asm volatile("rdpid %0" : "=r"(registers[Reg{trap.operand}])); return true;
    default: return false;
  }
}

}  // namespace skidless::guest
