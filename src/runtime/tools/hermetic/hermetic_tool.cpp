#include "runtime/tools/hermetic/hermetic_tool.h"

#include <elf.h>
#include <sys/mman.h>

#include "common/run_shm/syscall_journal.h"
#include "runtime/guest/outside_results.h"
#include "runtime/tools/hermetic/files/virtual_files.h"
#include "runtime/tools/hermetic/journal.h"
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
  task.lifeline = thread.process->lifeline.serial;
  thread.cpu.slot().shown_pid = task.process;
  thread.cpu.slot().shown_tid = task.id;
}

}  // namespace

using x86::Reg;
using x86::TrapKind;

static_assert(sizeof(World) <= counts::Hermetic::kWorldSize);

Result<> Hermit::install(guest::Machine& machine, int ledger_fd) {
  auto memory = Mapping::shared(ledger_fd, machine.ledger.hermetic_memory_offset(),
                                machine.ledger.settings().hermetic.memory_size());
  if (!memory) return memory.error();
  sys::call(SYS_madvise, memory->data(), memory->size(), MADV_DONTDUMP);
  auto* hermit = new Hermit(machine, std::move(*memory));
  machine.kernel = hermit;
  machine.tools.push_back(hermit);
  machine.overlay_layers.push_back(hermit);
  // A process that a signal ends must hand the baton on.
  machine.catches_fatal_signals = true;
  // It is a copy of the host's, and what the dynamic loader does with it depends on the kernel.
  machine.has_vdso = false;
  return {};
}

Hermit::Hermit(guest::Machine& machine, Mapping memory)
    : inner_(*machine.kernel),
      index_(machine.tools.size()),
      settings_(machine.ledger.settings().hermetic),
      memory_(std::move(memory)),
      world_(*reinterpret_cast<World*>(memory_.data())) {}

Context* Hermit::context_of(guest::Thread& thread) const {
  return index_ < thread.tool_data.size() ? static_cast<Context*>(thread.tool_data[index_].get()) : nullptr;
}

Caller Hermit::caller_for(guest::Thread& thread) {
  Context& context = *context_of(thread);
  return {thread, inner_, world_, context, *context.task, caches_, settings_};
}

Caller Hermit::visit(guest::Thread& thread) {
  const Caller caller = caller_for(thread);
  // It was taken while the thread was stopped.
  if (!holds_baton(world_, caller.task)) take_turn(caller);
  account(caller);
  return caller;
}

long Hermit::vet_clone(guest::Thread& parent, const guest::CloneRequest& request) {
  return vet_child(visit(parent), request);
}

std::unique_ptr<guest::ToolData> Hermit::child_planned(guest::Thread& parent,
                                                       const guest::CloneRequest& request) {
  return plan_child(visit(parent), request);
}

void Hermit::child_made(guest::Thread& parent, long result) { finish_clone(caller_for(parent), result); }

void Hermit::thread_started(guest::Thread& thread) {
  start_child(caller_for(thread));
  show_ids(thread, *context_of(thread)->task);
}

void Hermit::thread_ending(guest::Thread& thread, bool whole_process) {
  const Context* context = context_of(thread);
  if (context != nullptr && context->task != nullptr) end_thread(visit(thread), whole_process);
}

void Hermit::image_started(guest::Thread& thread, bool is_first) {
  Task& task = is_first ? start_world(world_, settings_) : resume_after_exec(world_, thread);
  thread.tool_data[index_] = std::make_unique<Context>(&task);
  show_ids(thread, task);
  context_of(thread)->accounted = thread.cpu.retired();
  plan(visit(thread));
}

void Hermit::image_loaded(guest::Thread& thread) {
  const std::vector<uint64_t>& auxv = thread.machine.image.auxv;
  constexpr size_t kRandomBytes = 16;
  for (size_t i = 0; i < auxv.size(); i += 2) {
    if (auxv[i] == AT_RANDOM) world_.fill_with_random({auxv[i + 1]}, kRandomBytes);
  }
}

void Hermit::stopped(guest::Thread& thread, const x86::Stop& stop) {
  Context& context = *context_of(thread);
  look_at_robust_list(*context.task);
  if (stop.reason == x86::Stop::Reason::Trap && stop.trap.kind == TrapKind::Syscall)
    context.call = thread.cpu.registers[Reg::Rax];
  if (stop.reason == x86::Stop::Reason::Interrupted) pass_outside_signal_to_leader(visit(thread));
}

void Hermit::stop_handled(guest::Thread& thread) {
  const Caller caller = visit(thread);
  if (const int child = std::exchange(caller.context.child_id, 0); child != 0)
    thread.cpu.registers[Reg::Rax] = child;
  if (const auto call = std::exchange(caller.context.call, {})) charge_call(caller, *call);
  if (std::exchange(caller.context.spins, false)) {
    yield(caller);
  } else if (world_.now >= caller.context.stop_at) {
    end_slice(caller);
  }
}

void Hermit::signal_due(guest::Thread& thread, siginfo_t& info) {
  disguise(world_, visit(thread).task, info);
}

bool Hermit::supply_result(guest::Thread& thread, const x86::Trap& trap) {
  x86::Registers& registers = thread.cpu.registers;
  switch (trap.kind) {
    case TrapKind::Rdtscp: registers[Reg::Rcx] = current_cpu(caller_for(thread)); [[fallthrough]];
    case TrapKind::Rdtsc: {
      const Nanos time = visit(thread).world.read({Clock::Kind::Monotonic});
      registers[Reg::Rax] = time & UINT32_MAX;
      registers[Reg::Rdx] = time >> 32;
      return true;
    }
    case TrapKind::Pause: return context_of(thread)->spins = true;
    case TrapKind::Rdrand:
    case TrapKind::Rdseed:
      guest::store_random(registers, trap, visit(thread).world.next_random(), true);
      return true;
    default: return false;
  }
}

InsnCount Hermit::deadline(guest::Thread& thread) {
  const Context& context = *context_of(thread);
  return context.accounted + (context.stop_at > world_.now ? context.stop_at - world_.now : 0);
}

guest::VirtualFile Hermit::look_up(guest::Thread& thread, const guest::SystemPath& path) {
  const Context* context = context_of(thread);
  if (context == nullptr || context->task == nullptr) return {};
  return (path.pid != 0 ? task_file : machine_file)(visit(thread), path);
}

void Hermit::perform(guest::Thread& thread, Call& call) {
  const Context* context = context_of(thread);
  if (context == nullptr || context->task == nullptr || !needs_attention(call))
    return inner_.perform(thread, call);
  if (call.origin == Call::Origin::Guest && thread.signals.holding != 0) {
    call.result = guest::kNotStarted;
    return;
  }
  const Caller caller = visit(thread);
  if (!settings_.keeps_journal) {
    call.result = dispatch(caller, call);
    return;
  }
  auto& journal = *reinterpret_cast<counts::CallJournal*>(memory_.data() + counts::Hermetic::kWorldSize);
  call.result = dispatch_and_note(journal, caller, call);
}

}  // namespace skidless::hermetic
