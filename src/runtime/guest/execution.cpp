#include "runtime/guest/execution.h"

#include "runtime/engine/instruction_refusal.h"
#include "runtime/guest/lifetime.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/memory/outside_writes.h"
#include "runtime/guest/outside_results.h"
#include "runtime/guest/ptrace/debug_registers.h"
#include "runtime/guest/ptrace/tracee.h"
#include "runtime/guest/signals/delivery.h"
#include "runtime/guest/syscalls/dispatch.h"

namespace skidless::guest {
namespace {

using engine::Stop;
using x86::Reg;

// A tracer may use an instruction of the vDSO for calls of its own.
bool is_call_of_vdso(const Thread& thread, long number) {
  return thread.machine.image.vdso.contains(thread.cpu.registers.pc) &&
         (number == SYS_clock_gettime || number == SYS_gettimeofday || number == SYS_time ||
          number == SYS_getcpu || number == SYS_clock_getres);
}

// The instruction and the call are charged first, since the call may never return.
void enter_kernel(Thread& thread, const Stop& stop, const Entrance& entrance) {
  engine::Cpu& cpu = thread.cpu;
  x86::Registers& registers = cpu.registers;
  TraceStop& traced = thread.tracee.stop;
  Syscall call = syscall_in(registers, registers[Reg::Rax], entrance);
  if (is_call_of_vdso(thread, call.number)) call.origin = Syscall::Origin::Vdso;
  const uint64_t rcx = registers[Reg::Rcx];
  const uint64_t r11 = registers[Reg::R11];
  const uint64_t counted = call.origin == Syscall::Origin::Vdso ? 0 : 1;
  cpu.retire(stop);
  cpu.slot().syscalls += counted;
  if (!entrance.is_i386) {
    registers[Reg::Rcx] = registers.pc.raw;
    registers[Reg::R11] = registers.flags;
  }
  traced.syscall = registers[Reg::Rax];
  traced.is_i386 = entrance.is_i386;
  if (thread.tracee.is_traced() && (counted != 0 || traced.controls.steps()))
    return perform_traced_syscall(thread, call, entrance);
  const std::optional<long> result = dispatch(thread, call, entrance);
  if (!result || result == kNotStarted || result == kRestart || counted == 0) traced.syscall = UINT64_MAX;
  if (result == kNotStarted) {
    cpu.unretire(stop);
    cpu.slot().syscalls -= counted;
    registers[Reg::Rcx] = rcx;
    registers[Reg::R11] = r11;
  } else if (result == kRestart) {
    registers.pc = registers.pc - 2;
  } else if (result) {
    registers[Reg::Rax] = static_cast<uint64_t>(*result);
  }
  if (!thread.exit_status) finish_syscall(thread);
}

void perform_interrupt(Thread& thread, const Stop& stop) {
  const x86::Registers& r = thread.cpu.registers;
  const uint64_t vector = stop.trap.operand;
  if (vector > x86::exception::kOverflow) return enter_kernel(thread, stop, {.is_i386 = true});
  thread.cpu.retire(stop);
  x86::Fault fault{
      .signal = vector == x86::exception::kOverflow ? SIGSEGV : SIGTRAP, .code = SI_KERNEL, .vector = vector};
  if (vector == x86::exception::kDebug) {
    fault.code = TRAP_BRKPT;
    fault.address = r.pc;
  }
  deliver_fault(thread, fault);
}

void perform_trap(Thread& thread, const Stop& stop) {
  switch (stop.trap.kind) {
    case x86::TrapKind::Syscall: return enter_kernel(thread, stop, {});
    case x86::TrapKind::Interrupt: return perform_interrupt(thread, stop);
    case x86::TrapKind::Marker: return thread.cpu.retire(stop);
    case x86::TrapKind::FarBranch:
      thread.machine.refuse("a far branch, iret or sysenter",
                            "it could leave 64-bit mode, so it gets SIGILL");
      return deliver_fault(thread, x86::invalid_opcode_at(thread.cpu.registers.pc));
    default: {
      const engine::Performed performed = supply_outside_result(thread, stop.trap);
      if (performed) return thread.cpu.retire(stop);
      if (!thread.machine.space.code_protection().lift_for(performed.error()))
        deliver_fault(thread, performed.error());
    }
  }
}

void raise_fault(Thread& thread, const x86::Fault& fault) {
  Machine& machine = thread.machine;
  if (fault.signal == SIGILL) {
    if (const auto refusal = engine::refusal_at(thread.cpu.registers.pc, machine.shm.settings().portable_cpu))
      machine.refuse(refusal->what, refusal->reason);
  }
  deliver_fault(thread, fault);
}

void warn_of_instruction_from_host(Machine& machine, const Stop& stop) {
  const std::optional<GuestAddr> pc = machine.space.cache().take_instruction_from_host();
  if (!pc || (stop.reason == Stop::Reason::Fault && stop.fault.signal == SIGILL)) return;
  machine.shm.add_note(run_shm::NoteKind::Warning, engine::describe_instruction_at(*pc),
                       "the portable CPU lacks it, so the program runs only on hosts that have it");
}

Stop run_past_debug_checks(Thread& thread, InsnCount limit) {
  DebugRegisters& debug = thread.tracee.stop.debug;
  thread.cpu.heeds_every_check = debug.any_is_enabled();
  const Stop stop = run_to_stop(thread, limit);
  if (stop.reason == Stop::Reason::DebugCheck && thread.machine.debug_checks)
    return step_past_debug_check(thread);
  if (stop.reason == Stop::Reason::Fault && stop.fault.vector == x86::exception::kDebug)
    debug.status = DebugRegisters::kStepped;
  return stop;
}

Stop run_in_turn(Thread& thread) {
  if (thread.rseq.area.raw == 0) return run_past_debug_checks(thread, InsnCount::never());
  const RseqTurn turn(thread);
  if (!turn.deadline) return {.reason = Stop::Reason::Fault, .fault = x86::kGeneralProtectionFault};
  return run_past_debug_checks(thread, *turn.deadline);
}

}  // namespace

Stop run_to_stop(Thread& thread, InsnCount limit) {
  Machine& machine = thread.machine;
  Stop stop;
  do {
    InsnCount wanted = InsnCount::never();
    for (Tool* tool : machine.tools_unwinding()) wanted = std::min(wanted, tool->deadline(thread));
    stop = wanted < limit ? thread.cpu.run_toward(wanted) : thread.cpu.run_until(limit);
  } while (stop.reason == Stop::Reason::Fault && machine.space.code_protection().lift_for(stop.fault));
  for (Tool* tool : machine.tools) tool->stopped(thread, stop);
  if (stop.reason == Stop::Reason::Interrupted) thread.cpu.take_interrupt();
  return stop;
}

void finish_syscall(Thread& thread) {
  if (thread.tracee.is_involved()) return_to_guest(thread);
  thread.tracee.stop.syscall = UINT64_MAX;
}

void advance(Thread& thread) {
  Machine& machine = thread.machine;
  if (machine.makes_direct_syscalls)
    thread.cpu.direct_syscalls = thread.tracee.is_traced() || thread.rseq.area.raw != 0
                                     ? engine::DirectPolicy{}
                                     : direct_policy(thread);
  const Stop stop = run_in_turn(thread);
  warn_of_instruction_from_host(machine, stop);
  switch (stop.reason) {
    case Stop::Reason::Deadline:
    case Stop::Reason::DebugCheck: break;
    case Stop::Reason::Trap: perform_trap(thread, stop); break;
    case Stop::Reason::Fault: raise_fault(thread, stop.fault); break;
    case Stop::Reason::Interrupted:
      wait_while_parked(thread);
      heed_announced_writes(thread);
      if (thread.tracee.is_involved()) return_to_guest(thread);
      if (thread.signals.holds_signal()) deliver_held_signal(thread);
      break;
  }
  if (thread.exit_status) return;
  for (Tool* tool : machine.tools_unwinding()) tool->stop_handled(thread);
}

}  // namespace skidless::guest
