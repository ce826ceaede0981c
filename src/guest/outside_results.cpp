#include "guest/outside_results.h"

#include <x86intrin.h>

#include "guest/machine.h"

namespace skidless::guest {
namespace {

using x86::Reg;
using x86::TrapKind;

void store_random(x86::Registers& registers, const x86::Trap& trap) {
  uint64_t value = 0;
  bool valid = false;
  if (trap.kind == TrapKind::Rdrand) {
    asm volatile("rdrand %0" : "=r"(value), "=@ccc"(valid));
  } else {
    asm volatile("rdseed %0" : "=r"(value), "=@ccc"(valid));
  }
  uint64_t& target = registers[Reg{trap.operand}];
  if (trap.operand_size == 2) value = (target & ~uint64_t{UINT16_MAX}) | (value & UINT16_MAX);
  target = trap.operand_size == 4 ? value & UINT32_MAX : value;
  registers.flags = (registers.flags & ~x86::flag::kArithmetic) | (valid ? 1 : 0);
}

void store_time(x86::Registers& registers, uint64_t time) {
  registers[Reg::Rax] = time & UINT32_MAX;
  registers[Reg::Rdx] = time >> 32;
}

}  // namespace

bool supply_outside_result(Thread& thread, const x86::Trap& trap) {
  for (Tool* tool : thread.machine.tools) {
    if (tool->supply_result(thread, trap)) return true;
  }
  x86::Registers& registers = thread.cpu.registers;
  switch (trap.kind) {
    case TrapKind::Cpuid: {
      const auto result = x86::guest_cpuid(static_cast<uint32_t>(registers[Reg::Rax]),
                                           static_cast<uint32_t>(registers[Reg::Rcx]));
      registers[Reg::Rax] = result.eax;
      registers[Reg::Rbx] = result.ebx;
      registers[Reg::Rcx] = result.ecx;
      registers[Reg::Rdx] = result.edx;
      return true;
    }
    case TrapKind::Rdtsc: store_time(registers, __rdtsc()); return true;
    case TrapKind::Rdtscp: {
      unsigned processor = 0;
      store_time(registers, __rdtscp(&processor));
      registers[Reg::Rcx] = processor;
      return true;
    }
    case TrapKind::Rdrand:
    case TrapKind::Rdseed: store_random(registers, trap); return true;
    case TrapKind::Rdpid: asm volatile("rdpid %0" : "=r"(registers[Reg{trap.operand}])); return true;
    default: return false;
  }
}

}  // namespace skidless::guest
