#include <cstring>

#include "base/fatal.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/lifetime.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/ptrace/tracee.h"
#include "runtime/guest/signals/settings.h"

namespace skidless::guest {
namespace {

using x86::Reg;
using AllToolData = std::vector<std::unique_ptr<ToolData>>;

Result<CloneRequest, long> read_clone3(GuestAddr address, uint64_t size) {
  if (size < CLONE_ARGS_SIZE_VER0) return long{-EINVAL};
  if (size > kPageSize) return long{-E2BIG};
  std::array<char, kPageSize> bytes{};
  if (!engine::read_guest(address, bytes.data(), size)) return long{-EFAULT};
  CloneRequest request{.is_clone3 = true};
  if (std::any_of(bytes.begin() + sizeof request.args, bytes.end(), [](char byte) { return byte != 0; })) {
    return long{-E2BIG};
  }
  std::memcpy(&request.args, bytes.data(), sizeof request.args);
  if ((request.args.stack == 0) != (request.args.stack_size == 0)) return long{-EINVAL};
  request.stack_top = request.args.stack + request.args.stack_size;
  return request;
}

Result<CloneRequest, long> read_request(const Syscall& call) {
  const sys::Args& args = call.args;
  switch (call.number) {
    case SYS_fork: return CloneRequest{.args = {.exit_signal = SIGCHLD}};
    case SYS_vfork: return CloneRequest{.args = {.flags = CLONE_VM | CLONE_VFORK, .exit_signal = SIGCHLD}};
    case SYS_clone3: return read_clone3({args[0]}, args[1]);
    default:
      return CloneRequest{.args = {.flags = args[0] & UINT32_MAX & ~uint64_t{CSIGNAL},
                                   .child_tid = args[3],
                                   .parent_tid = args[2],
                                   .exit_signal = args[0] & CSIGNAL,
                                   .tls = args[4]},
                          .stack_top = args[1]};
  }
}

template <typename T>
std::shared_ptr<T> shared_or_copied(const std::shared_ptr<T>& original, bool shared) {
  return shared ? original : std::make_shared<T>(*original);
}

std::shared_ptr<Process> new_process(const Thread& first, const Process& parent) {
  auto process = std::make_shared<Process>();
  process->first_slot = first.cpu.slot_index();
  process->limits = parent.limits;
  process->may_dump_core = parent.may_dump_core;
  return process;
}

Thread& add_child(Thread& parent, const CloneRequest& request, run_shm::MappedSlot slot) {
  const Lock lock(parent.machine.mutex);
  Thread& child = parent.machine.add_thread(std::move(slot));
  child.process = request.has(CLONE_THREAD) ? parent.process : new_process(child, *parent.process);
  child.actions = shared_or_copied(parent.actions, request.has(CLONE_SIGHAND));
  child.own_fds = shared_or_copied(parent.own_fds, request.has(CLONE_FILES));
  child.cpu.registers = parent.cpu.registers;
  child.cpu.vectors = parent.cpu.vectors;
  child.cpu.slot().name = parent.cpu.slot().name;
  child.signals.mask = parent.signals.mask;
  if (request.has(CLONE_VFORK)) child.signals.stack = parent.signals.stack;
  child.rdtsc_faults = parent.rdtsc_faults;
  child.cpuid_faults = parent.cpuid_faults;
  child.tracee.stop = parent.tracee.stop;
  child.seccomp = parent.seccomp.load();
  // So that it looks whether the process was parked before it joined.
  child.cpu.interrupt();
  return child;
}

long spawn(Thread& parent, const CloneRequest& request, AllToolData tool_data) {
  Machine& machine = parent.machine;
  auto slot = take_slot(machine.shm, parent.own_fds->get(OwnFd::RunShm));
  if (!slot) {
    machine.refuse("a new thread", slot.error().cause);
    return -EAGAIN;
  }
  Thread& child = add_child(parent, request, std::move(*slot));
  child.tool_data = std::move(tool_data);
  const long result = machine.driver.spawn(child, request);
  if (sys::failed(result)) {
    const Lock lock(machine.mutex);
    machine.shm.give_back(child.cpu.slot_index());
    machine.remove_thread(child);
  }
  return result;
}

// In the child, `thread` goes on as the only one.
void become_forked_child(Thread& thread) {
  Machine& machine = thread.machine;
  std::vector<const Thread*> others;
  for (const auto& [other, owner] : machine.threads()) {
    if (other != &thread) others.push_back(other);
  }
  for (const Thread* other : others) machine.remove_thread(*other);
  auto slot = take_slot(machine.shm, thread.own_fds->get(OwnFd::RunShm));
  if (!slot) exit_with(slot.error());
  machine.space.stop_locking();
  machine.rseq_cpus = std::make_unique<RseqCpus>();
  thread.cpu.replace_slot(std::move(*slot));
  thread.process = new_process(thread, *thread.process);
}

long fork(Thread& thread, const CloneRequest& request, AllToolData tool_data) {
  Machine& machine = thread.machine;
  // The parent may be gone, and its slot reused, by the time that the child looks.
  const auto name = thread.cpu.slot().name;
  const bool was_first = thread.process->pid == 1;
  long result = 0;
  {
    const Lock threads(machine.mutex);
    const std::lock_guard memory(machine.space);
    const Lock cpus(machine.rseq_cpus->mutex);
    result = machine.driver.fork(thread, request);
  }
  if (result != 0) return result;
  become_forked_child(thread);
  thread.cpu.slot().name = name;
  thread.tool_data = std::move(tool_data);
  begin_child(thread, request);
  // The actions of a pid namespace's first process differ from all others'.
  if (was_first || thread.process->pid == 1) catch_fatal_signals(thread);
  return 0;
}

}  // namespace

long sys_clone(Thread& parent, const Syscall& call) {
  const auto request = read_request(call);
  if (!request) return request.error();
  const std::vector<Tool*>& tools = parent.machine.tools;
  for (Tool* tool : tools) {
    if (const long error = tool->vet_clone(parent, *request); error < 0) return error;
  }
  for (const uint64_t word : {request->args.child_tid, request->args.parent_tid, request->args.pidfd})
    parent.machine.space.code_protection().pin(GuestRange::sized({word}, sizeof(int)));
  if (!request->has(CLONE_VM)) parent.machine.space.cache().reload_modules();
  if (!block_all_signals(parent)) return kNotStarted;
  AllToolData tool_data(tools.size());
  for (size_t i = tools.size(); i-- > 0;) tool_data[i] = tools[i]->child_planned(parent, *request);
  const long result = (request->has(CLONE_VM) ? spawn : fork)(parent, *request, std::move(tool_data));
  if (result == 0) return 0;
  for (Tool* tool : tools) tool->child_made(parent, result);
  mirror_mask(parent);
  return result;
}

void begin_child(Thread& child, const CloneRequest& request) {
  x86::Registers& registers = child.cpu.registers;
  registers[Reg::Rax] = 0;
  if (request.stack_top != 0) registers[Reg::Rsp] = request.stack_top;
  if (request.has(CLONE_SETTLS)) registers.fs_base = request.args.tls;
  const auto name = child.cpu.slot().name;
  begin_tracee(child);
  open_slot(child, name.data());
  hold_liveness_lock(child);
  for (Tool* tool : child.machine.tools) tool->thread_started(child);
  if (!request.has(CLONE_CLEAR_SIGHAND)) {
    mirror_mask(child);
    return;
  }
  for (std::optional<abi::Sigaction>& action : *child.actions) {
    if (action)
      action = abi::Sigaction{.handler = action->has_handler() ? abi::Sigaction::kDefault : action->handler};
  }
  catch_fatal_signals(child);
  catch_faults(child);
}

}  // namespace skidless::guest
