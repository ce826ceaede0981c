#include "runtime/tools/hermetic/hermetic_tool.h"

#include <elf.h>
#include <sys/mman.h>

#include "common/run_shm/syscall_journal.h"
#include "runtime/guest/outside_results.h"
#include "runtime/tools/hermetic/files/virtual_files.h"
#include "runtime/tools/hermetic/lifetime.h"
#include "runtime/tools/hermetic/robust_futexes.h"
#include "runtime/tools/hermetic/scheduler.h"
#include "runtime/tools/hermetic/signals.h"
#include "runtime/tools/hermetic/syscalls/dispatch.h"
#include "runtime/tools/hermetic/syscalls/groups.h"
#include "runtime/tools/hermetic/token.h"

namespace skidless::hermetic {
namespace {

void show_ids(guest::Thread& thread, Task& task) {
  task.liveness_lock = thread.process->liveness_lock.serial;
  thread.cpu.slot().shown_pid = task.process;
  thread.cpu.slot().shown_tid = task.id;
}

}  // namespace

using x86::Reg;
using x86::TrapKind;

static_assert(sizeof(RunState) <= run_shm::Hermetic::kStateSize);

Result<> HermeticTool::install(guest::Machine& machine, int shm_fd) {
  auto memory = Mapping::shared(shm_fd, machine.shm.hermetic_memory_offset(),
                                machine.shm.settings().hermetic.memory_size());
  if (!memory) return memory.error();
  sys::call(SYS_madvise, memory->data(), memory->size(), MADV_DONTDUMP);
  auto* tool = new HermeticTool(machine, std::move(*memory));
  machine.kernel = tool;
  machine.tools.push_back(tool);
  machine.overlay_layers.push_back(tool);
  machine.space.cache().require({.trap_outside_results = true, .trap_pause = true});
  // A process that a signal ends must hand the token on.
  machine.catches_fatal_signals = true;
  // It is a copy of the host's, and what the dynamic loader does with it depends on the kernel.
  machine.has_vdso = false;
  return {};
}

HermeticTool::HermeticTool(guest::Machine& machine, Mapping memory)
    : inner_(*machine.kernel),
      index_(machine.tools.size()),
      settings_(machine.shm.settings().hermetic),
      memory_(std::move(memory)),
      run_(*reinterpret_cast<RunState*>(memory_.data())) {}

Context* HermeticTool::context_of(guest::Thread& thread) const {
  return index_ < thread.tool_data.size() ? static_cast<Context*>(thread.tool_data[index_].get()) : nullptr;
}

Caller HermeticTool::caller_for(guest::Thread& thread) {
  Context& context = *context_of(thread);
  return {thread, inner_, run_, context, *context.task, maps_text_, settings_};
}

Caller HermeticTool::enter(guest::Thread& thread) {
  const Caller caller = caller_for(thread);
  // It was taken while the thread was stopped.
  if (!holds_token(run_, caller.task)) take_turn(caller);
  account(caller);
  return caller;
}

long HermeticTool::vet_clone(guest::Thread& parent, const guest::CloneRequest& request) {
  return vet_child(enter(parent), request);
}

std::unique_ptr<guest::ToolData> HermeticTool::child_planned(guest::Thread& parent,
                                                             const guest::CloneRequest& request) {
  return plan_child(enter(parent), request);
}

void HermeticTool::child_made(guest::Thread& parent, long result) {
  finish_clone(caller_for(parent), result);
}

void HermeticTool::thread_started(guest::Thread& thread) {
  start_child(caller_for(thread));
  show_ids(thread, *context_of(thread)->task);
}

void HermeticTool::thread_ending(guest::Thread& thread, bool whole_process) {
  const Context* context = context_of(thread);
  if (context != nullptr && context->task != nullptr) end_thread(enter(thread), whole_process);
}

void HermeticTool::image_started(guest::Thread& thread, bool is_first) {
  Task& task = is_first ? start_world(run_, settings_) : resume_after_exec(run_, thread);
  thread.tool_data[index_] = std::make_unique<Context>(&task);
  show_ids(thread, task);
  context_of(thread)->accounted = thread.cpu.retired();
  plan(enter(thread));
}

void HermeticTool::image_loaded(guest::Thread& thread) {
  const std::vector<uint64_t>& auxv = thread.machine.image.auxv;
  constexpr size_t kRandomBytes = 16;
  for (size_t i = 0; i < auxv.size(); i += 2) {
    if (auxv[i] == AT_RANDOM) run_.fill_with_random({auxv[i + 1]}, kRandomBytes);
  }
}

void HermeticTool::stopped(guest::Thread& thread, const engine::Stop& stop) {
  Context& context = *context_of(thread);
  look_at_robust_list(*context.task);
  if (stop.reason == engine::Stop::Reason::Trap && stop.trap.kind == TrapKind::Syscall)
    context.call = thread.cpu.registers[Reg::Rax];
  if (stop.reason == engine::Stop::Reason::Interrupted) pass_outside_signal_to_leader(enter(thread));
}

void HermeticTool::stop_handled(guest::Thread& thread) {
  const Caller caller = enter(thread);
  if (const int child = std::exchange(caller.context.child_id, 0); child != 0)
    thread.cpu.registers[Reg::Rax] = child;
  if (const auto call = std::exchange(caller.context.call, {})) charge_syscall(caller, *call);
  if (std::exchange(caller.context.spins, false)) {
    yield(caller);
  } else if (run_.now >= caller.context.stop_at) {
    end_slice(caller);
  }
}

void HermeticTool::signal_due(guest::Thread& thread, siginfo_t& info) {
  virtualize(run_, enter(thread).task, info);
}

bool HermeticTool::supply_result(guest::Thread& thread, const x86::Trap& trap) {
  x86::Registers& registers = thread.cpu.registers;
  switch (trap.kind) {
    case TrapKind::Rdtscp: registers[Reg::Rcx] = current_cpu(caller_for(thread)); [[fallthrough]];
    case TrapKind::Rdtsc: {
      const Nanos time = enter(thread).run.read({Clock::Kind::Monotonic});
      registers[Reg::Rax] = time & UINT32_MAX;
      registers[Reg::Rdx] = time >> 32;
      return true;
    }
    case TrapKind::Pause: return context_of(thread)->spins = true;
    case TrapKind::Rdrand:
    case TrapKind::Rdseed:
      guest::store_random(registers, trap, enter(thread).run.next_random(), true);
      return true;
    default: return false;
  }
}

InsnCount HermeticTool::deadline(guest::Thread& thread) {
  const Context& context = *context_of(thread);
  return context.accounted + (context.stop_at > run_.now ? context.stop_at - run_.now : 0);
}

guest::VirtualFile HermeticTool::look_up(guest::Thread& thread, const guest::SystemPath& path) {
  const Context* context = context_of(thread);
  if (context == nullptr || context->task == nullptr) return {};
  return (path.pid != 0 ? task_file : machine_file)(enter(thread), path);
}

void HermeticTool::perform(guest::Thread& thread, Syscall& call) {
  const Context* context = context_of(thread);
  if (context == nullptr || context->task == nullptr || !needs_attention(call))
    return inner_.perform(thread, call);
  if (call.origin == Syscall::Origin::Guest && thread.signals.holding != 0) {
    call.result = guest::kNotStarted;
    return;
  }
  const Caller caller = enter(thread);
  if (!settings_.keeps_journal) {
    call.result = dispatch(caller, call);
    return;
  }
  auto& journal = *reinterpret_cast<run_shm::SyscallJournal*>(memory_.data() + run_shm::Hermetic::kStateSize);
  call.result = dispatch_and_note(journal, caller, call);
}

}  // namespace skidless::hermetic
