#include "runtime/guest/outside_results.h"

#include <x86intrin.h>

#include "common/cpuid/cpuid.h"
#include "runtime/engine/emulation.h"
#include "runtime/guest/machine.h"
#include "runtime/x86/protection_keys.h"

namespace skidless::guest {
namespace {

using x86::Reg;
using x86::TrapKind;

// The host may lack the instruction that the portable CPU is asked for.
void store_host_random(x86::Registers& registers, const x86::Trap& trap) {
  uint64_t value = 0;
  const bool valid = sys::call(SYS_getrandom, &value, sizeof value, 0) == sizeof value;
  store_random(registers, trap, value, valid);
}

// In the form of rdpid. It goes through the machine's kernel, so it is what getcpu says.
uint32_t core_and_node(Thread& thread) {
  uint32_t core = 0;
  uint32_t node = 0;
  thread.syscall(SYS_getcpu, &core, &node, nullptr);
  return node << 12 | core;
}

// The portable CPU's decoder has turned away what that lacks.
bool cpu_has(const Machine& machine, TrapKind kind) {
  const x86::HostCpu& host = machine.host_cpu;
  const bool portable = machine.shm.settings().portable_cpu;
  switch (kind) {
    case TrapKind::Rdrand: return portable || host.has_rdrand;
    case TrapKind::Rdseed: return portable || host.has_rdseed;
    case TrapKind::Rdpid: return host.has_rdpid;
    case TrapKind::Rdpru: return host.has_rdpru;
    case TrapKind::TimedWait: return host.has_waitpkg;
    case TrapKind::Rdpkru:
    case TrapKind::Wrpkru: return host.pkru_offset != 0;
    default: return true;
  }
}

void store_halves(x86::Registers& registers, uint64_t value) {
  registers[Reg::Rax] = value & UINT32_MAX;
  registers[Reg::Rdx] = value >> 32;
}

engine::Performed exchange_key_rights(Thread& thread, bool writes) {
  x86::Registers& registers = thread.cpu.registers;
  if (static_cast<uint32_t>(registers[Reg::Rcx] | (writes ? registers[Reg::Rdx] : 0)) != 0)
    return x86::kGeneralProtectionFault;
  if (!writes) {
    store_halves(registers, x86::read_pkru());
    return {};
  }
  constexpr uint32_t kRightsOfDefaultKey = 3;
  if ((registers[Reg::Rax] & kRightsOfDefaultKey) != 0) {
    thread.machine.refuse("closing protection key 0",
                          "skidless's own memory has that key, so wrpkru gets SIGSEGV");
    return x86::kGeneralProtectionFault;
  }
  x86::write_pkru(static_cast<uint32_t>(registers[Reg::Rax]));
  return {};
}

void store_processor_register(x86::Registers& registers) {
  bool valid = false;
  asm volatile("rdpru"
               : "=a"(registers[Reg::Rax]), "=d"(registers[Reg::Rdx]), "=@ccc"(valid)
               : "c"(registers[Reg::Rcx]));
  registers.flags = (registers.flags & ~x86::flag::kArithmetic) | (valid ? 1 : 0);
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

engine::Performed supply_outside_result(Thread& thread, const x86::Trap& trap) {
  if (!cpu_has(thread.machine, trap.kind)) return x86::invalid_opcode_at(thread.cpu.registers.pc);
  if (thread.rdtsc_faults && (trap.kind == TrapKind::Rdtsc || trap.kind == TrapKind::Rdtscp))
    return x86::kGeneralProtectionFault;
  if (thread.cpuid_faults && trap.kind == TrapKind::Cpuid) return x86::kGeneralProtectionFault;
  for (Tool* tool : thread.machine.tools) {
    if (tool->supply_result(thread, trap)) return {};
  }
  x86::Registers& registers = thread.cpu.registers;
  const bool portable = thread.machine.shm.settings().portable_cpu;
  switch (trap.kind) {
    case TrapKind::Xgetbv:
      return store_control_register(thread, portable) ? engine::Performed() : x86::kGeneralProtectionFault;
    case TrapKind::Fxsave:
    case TrapKind::Xsave: return engine::save_portable_state(trap, thread.cpu);
    case TrapKind::Cpuid: {
      const auto cpuid = portable ? x86::portable_cpuid : x86::guest_cpuid;
      const auto result =
          cpuid(static_cast<uint32_t>(registers[Reg::Rax]), static_cast<uint32_t>(registers[Reg::Rcx]));
      registers[Reg::Rax] = result.eax;
      registers[Reg::Rbx] = result.ebx;
      registers[Reg::Rcx] = result.ecx;
      registers[Reg::Rdx] = result.edx;
      return {};
    }
    case TrapKind::Rdtsc: store_halves(registers, __rdtsc()); return {};
    case TrapKind::Rdtscp: {
      unsigned processor = 0;
      store_halves(registers, __rdtscp(&processor));
      registers[Reg::Rcx] = processor;
      return {};
    }
    case TrapKind::Rdrand:
    case TrapKind::Rdseed: store_host_random(registers, trap); return {};
    case TrapKind::Rdpid: registers[Reg{trap.operand}] = core_and_node(thread); return {};
    case TrapKind::SegmentLimit: return engine::load_segment_limit(thread.cpu, core_and_node(thread));
    case TrapKind::SystemRegister: return engine::store_system_register(thread.cpu);
    case TrapKind::Rdpkru:
    case TrapKind::Wrpkru: return exchange_key_rights(thread, trap.kind == TrapKind::Wrpkru);
    case TrapKind::Rdpru: store_processor_register(registers); return {};
    // The CPU may end such a wait at any time.
    case TrapKind::TimedWait: registers.flags &= ~x86::flag::kArithmetic; return {};
    default: return x86::kGeneralProtectionFault;
  }
}

}  // namespace skidless::guest
