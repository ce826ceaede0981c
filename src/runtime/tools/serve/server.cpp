#include "runtime/tools/serve/server.h"

#include "base/fatal.h"
#include "runtime/guest/signals/faults_allowed.h"
#include "runtime/tools/serve/pacing.h"
#include "runtime/tools/serve/pmu_identity.h"
#include "runtime/tools/serve/side_band.h"
#include "runtime/tools/serve/syscalls.h"
#include "runtime/tools/serve/tasks.h"

namespace skidless::serve {
namespace {

// If /proc does not name the pid namespace, it is still the task's, or else one that gets a number of ours.
sync::Self self_of(const guest::Thread& thread, const Task* task) {
  sync::Self self = sync::self_of(thread);
  if (self.pid_space == 0) self.pid_space = task != nullptr ? task->pid_space() : self.serial;
  return self;
}

}  // namespace

Result<> Server::install(guest::Machine& machine, int shm_fd) {
  if (auto mapped = map_shared_memory(shm_fd); !mapped) return mapped;
  auto* server = new Server(*machine.kernel, machine.tools.size());
  machine.kernel = server;
  machine.tools.push_back(server);
  machine.space.cache().require({.trap_rdpmc = true});
  show_pmu_files(machine);
  return {};
}

Caller Server::caller_for(guest::Thread& thread) const {
  return {thread, static_cast<Context&>(*thread.tool_data[index_]), inner_};
}

std::unique_ptr<guest::ToolData> Server::child_planned(guest::Thread& parent,
                                                       const guest::CloneRequest& request) {
  LockedCaller locked(caller_for(parent));
  const guest::FaultsAllowed for_a_sample(!locked.own.pmu().empty());
  locked.catch_up(true);
  auto context = std::make_unique<Context>(plan_child(locked, request));
  // A child on its parent's stack is in the same calls.
  if (request.stack_top == 0) context->branch_stacks = locked.context.branch_stacks;
  return context;
}

void Server::child_made(guest::Thread& parent, long result) {
  LockedCaller locked(caller_for(parent));
  child_was_made(locked, result);
}

void Server::thread_started(guest::Thread& thread) {
  const Caller caller = caller_for(thread);
  // Only a new process can be in another namespace, and there its parent has no id.
  const bool has_moved = thread.tid == thread.process->pid && sys::call(SYS_getppid) == 0;
  caller.context.self = self_of(thread, has_moved ? nullptr : caller.context.task);
  thread.cpu.set_reader(engine::branch_log(), &caller.context);
  LockedCaller locked(caller);
  begin_running(locked);
}

void Server::thread_ending(guest::Thread& thread, bool whole_process) {
  LockedCaller locked(caller_for(thread));
  const guest::FaultsAllowed for_a_sample(!locked.own.pmu().empty());
  end_own_task(locked, whole_process);
}

void Server::image_started(guest::Thread& thread, bool is_first) {
  const sync::Self self = self_of(thread, nullptr);
  Task* task = is_first ? &add_first_task(thread, self.pid_space) : find_task_after_exec(thread, self);
  if (task == nullptr) internal_error("a thread's events were lost in its exec");
  auto context = std::make_unique<Context>(*task);
  context->self = self_of(thread, task);
  thread.cpu.set_reader(engine::branch_log(), context.get());
  thread.tool_data[index_] = std::move(context);
  LockedCaller locked(caller_for(thread));
  begin_image(locked);
}

void Server::mapping_changed(guest::Thread& thread, const guest::MappingChange& change) {
  const Caller caller = caller_for(thread);
  if (change.kind != guest::MappingChange::Kind::Unmapped && caller.context.has_counters)
    report_mapping(LockedCaller(caller), change);
}

// That spares a tracer that reads the thread's events a look at its counts and its clock.
void Server::stopping_for_tracer(guest::Thread& thread) {
  const Caller caller = caller_for(thread);
  if (caller.context.has_counters) LockedCaller(caller).catch_up(false);
}

void Server::signal_due(guest::Thread& /*thread*/, siginfo_t& info) { decode_si_code(info); }

bool Server::supply_result(guest::Thread& thread, const x86::Trap& trap) {
  if (trap.kind == x86::TrapKind::Rdpmc) return read_counter_instruction(caller_for(thread));
  return trap.kind == x86::TrapKind::Cpuid &&
         show_cpu_model(model_shown_to(*caller_for(thread).context.task), thread.cpu.registers);
}

InsnCount Server::deadline(guest::Thread& thread) { return next_deadline(caller_for(thread)); }

void Server::perform(guest::Thread& thread, guest::Syscall& call) {
  const bool has_task = index_ < thread.tool_data.size() && thread.tool_data[index_] &&
                        caller_for(thread).context.task != nullptr;
  if (!has_task) return inner_.perform(thread, call);
  const Caller caller = caller_for(thread);
  caller.context.task->is_in_guest_code.store(false, std::memory_order_relaxed);
  call.result = serve(caller, call);
}

}  // namespace skidless::serve
