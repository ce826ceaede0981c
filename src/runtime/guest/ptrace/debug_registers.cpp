#include "runtime/guest/ptrace/debug_registers.h"

#include "runtime/engine/data_address.h"
#include "runtime/guest/execution.h"
#include "runtime/guest/machine.h"
#include "runtime/x86/memory_operands.h"

namespace skidless::guest {
namespace {

using Access = DebugRegisters::Access;

constexpr uint32_t kMaxNeedlessStops = 2000;

void add_once(std::vector<GuestRange>& ranges, GuestRange range) {
  if (std::ranges::find(ranges, range) == ranges.end()) ranges.push_back(range);
}

// The caller holds the machine's lock.
void update_checks(Machine& machine, bool drops_old_ones) {
  engine::CodeCache& cache = machine.space.cache();
  const bool is_first = !machine.debug_checks;
  if (is_first) machine.debug_checks = std::make_unique<DebugRegisterChecks>();
  DebugRegisterChecks& shared = *machine.debug_checks;
  std::set<GuestAddr> code = shared.checks.code;
  if (drops_old_ones) code = {}, shared.written = shared.read = {};
  for (const auto& [thread, owner] : machine.threads()) {
    const DebugRegisters& registers = thread->tracee.stop.debug;
    for (size_t index = 0; index < DebugRegisters::kCount; index++) {
      if (!registers.is_enabled(index)) continue;
      const Access access = registers.access(index);
      if (access == Access::Execute) code.insert(registers.range(index).start);
      if (access != Access::Execute) add_once(shared.written, registers.range(index));
      if (access == Access::Any) add_once(shared.read, registers.range(index));
    }
  }
  std::vector<GuestAddr> changed;
  std::ranges::set_symmetric_difference(code, shared.checks.code, std::back_inserter(changed));
  std::unique_lock lock(cache);
  shared.checks.code = std::move(code);
  const bool watches_others = shared.checks.watch(shared.written, shared.read);
  lock.unlock();
  if (is_first || watches_others) return cache.add(shared.checks);
  for (const GuestAddr address : changed) cache.invalidate(GuestRange::sized(address, 1));
}

// As the low bits of DR6.
template <typename IsHit>
uint64_t hits_of(const DebugRegisters& registers, IsHit is_hit) {
  uint64_t hits = 0;
  for (size_t index = 0; index < DebugRegisters::kCount; index++) {
    if (registers.is_enabled(index) && is_hit(registers.access(index), registers.range(index)))
      hits |= 1 << index;
  }
  return hits;
}

uint64_t data_hits(const DebugRegisters& registers, std::span<const x86::MemoryOperand> operands,
                   const x86::Registers& before, uint64_t rcx_after) {
  return hits_of(registers, [&](Access access, GuestRange watched) {
    return std::ranges::any_of(operands, [&](const x86::MemoryOperand& operand) {
      return access != Access::Execute && (operand.writes || access == Access::Any) && !operand.is_hint &&
             operand.reach != x86::MemoryOperand::Reach::Unknown &&
             operand.range(before, rcx_after).overlaps(watched);
    });
  });
}

engine::Stop debug_exception(Thread& thread, uint64_t status) {
  thread.tracee.stop.debug.status = status;
  const int code = (status & DebugRegisters::kStepped) != 0 ? TRAP_TRACE : TRAP_HWBKPT;
  return {.reason = engine::Stop::Reason::Fault,
          .fault = {SIGTRAP, code, thread.cpu.registers.pc, x86::exception::kDebug}};
}

void note_needless_stop(Machine& machine) {
  const Lock lock(machine.mutex);
  if (++machine.debug_checks->needless_stops % kMaxNeedlessStops == 0) update_checks(machine, true);
}

}  // namespace

void watch_debug_registers(Thread& thread) {
  if (!thread.tracee.stop.debug.any_is_enabled()) return;
  const Lock lock(thread.machine.mutex);
  update_checks(thread.machine, false);
}

engine::Stop step_past_debug_check(Thread& thread) {
  engine::Cpu& cpu = thread.cpu;
  const DebugRegisters& registers = thread.tracee.stop.debug;
  const x86::Registers before = cpu.registers;
  const InsnCount retired = cpu.retired();
  if (std::exchange(thread.tracee.resumed_at, {retired, before.pc}) != std::pair(retired, before.pc)) {
    const uint64_t hits = hits_of(registers, [&](Access access, GuestRange range) {
      return access == Access::Execute && range.start == before.pc;
    });
    if (hits != 0) {
      cpu.registers.flags |= x86::flag::kResume;
      thread.tracee.resumed_at = {};
      return debug_exception(thread, hits);
    }
  }
  const auto decoded = engine::decode_at(before.pc);
  const auto operands = decoded
                            ? x86::memory_operands(decoded->instruction, decoded->operands.data(), before.pc)
                            : std::vector<x86::MemoryOperand>();
  // The trap flag stops a rep after each repetition, and so after the one that hits.
  const bool is_stepped = (before.flags & x86::flag::kTrap) != 0;
  const bool may_hit = data_hits(registers, operands, before, 0) != 0;
  if (!may_hit) note_needless_stop(thread.machine);
  const bool borrows_trap_flag =
      may_hit && !is_stepped && operands.front().reach == x86::MemoryOperand::Reach::Repeated;
  if (borrows_trap_flag) cpu.registers.flags |= x86::flag::kTrap;
  cpu.heeds_every_check = false;
  engine::Stop stop = run_to_stop(thread, retired + 1);
  if (borrows_trap_flag) cpu.registers.flags &= ~x86::flag::kTrap;

  const bool has_trapped = stop.reason == engine::Stop::Reason::Fault && stop.fault.code == TRAP_TRACE &&
                           stop.fault.signal == SIGTRAP;
  if (has_trapped && !is_stepped) stop = {.reason = engine::Stop::Reason::Deadline};
  if (!has_trapped && cpu.retired() == retired) return stop;
  const uint64_t hits = data_hits(registers, operands, before, cpu.registers[x86::Reg::Rcx]);
  if (has_trapped && is_stepped) return debug_exception(thread, hits | DebugRegisters::kStepped);
  return hits != 0 ? debug_exception(thread, hits) : stop;
}

}  // namespace skidless::guest
