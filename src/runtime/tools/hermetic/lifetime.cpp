#include "runtime/tools/hermetic/lifetime.h"

#include <fcntl.h>

#include "base/fatal.h"
#include "runtime/guest/signals/faults_allowed.h"
#include "runtime/guest/signals/state.h"
#include "runtime/tools/hermetic/endings.h"
#include "runtime/tools/hermetic/robust_futexes.h"
#include "runtime/tools/hermetic/scheduler.h"
#include "runtime/tools/hermetic/syscalls/timer_descriptors.h"
#include "runtime/tools/hermetic/token.h"

namespace skidless::hermetic {
namespace {

using State = Task::State;

// The caller's other descriptors are rarely this high.
constexpr int kInheritedDescriptors = 256;

// Around a clone, an exec and a thread's end, the runtime may block even the signals that faults raise.
template <typename Step>
void with_access_to_guest(const Step& step) {
  const guest::FaultsAllowed faults(true);
  step();
}

// The kernel has put the real id there.
void correct_id(GuestAddr address, int id) {
  if (address.raw != 0) with_access_to_guest([&] { store(address.raw, id); });
}

void bind(RunState& run, Task& task, int tid) {
  task.tid = tid;
  if (task.id == task.process) task.pid = tid;
  run.ids.bind(task.id, tid);
}

}  // namespace

Task& start_world(RunState& run, const run_shm::Hermetic& settings) {
  run.random_state = settings.seed;
  run.host.start();
  run.files.start();
  for (int fd = 0; fd < kInheritedDescriptors; fd++) {
    if (struct stat file{}; sys::call(SYS_fstat, fd, &file) == 0 && !S_ISREG(file.st_mode))
      run.files.note_inherited(file);
  }
  run.ids.bind(IdTable::kCaller, sys::call(SYS_getppid));
  run.ids.entry(IdTable::kCallersGroup).real = sys::call(SYS_getpgrp);
  run.ids.entry(IdTable::kCallersSession).real = sys::call(SYS_getsid, 0);
  Task& first = run.add_task();
  first.process = first.space = first.id;
  bind(run, first, sys::call(SYS_getpid));
  return first;
}

long vet_child(const Caller& parent, const guest::CloneRequest& request) {
  if (request.has(CLONE_NEWPID)) return refuse_pid_namespace(parent);
  if (request.args.set_tid_size != 0)
    return parent.refuse("a chosen id for a child", "a hermetic run gives ids out in order", EPERM);
  if (!parent.run.has_room_for_task())
    return parent.refuse("a new thread", "a hermetic run has room for 16384 at a time", EAGAIN);
  return 0;
}

long refuse_pid_namespace(const Caller& caller) {
  return caller.refuse("another pid namespace", "a hermetic run keeps all of its ids in one table", EINVAL);
}

std::unique_ptr<Context> plan_child(const Caller& parent, const guest::CloneRequest& request) {
  Task* child = &parent.run.add_task();
  child->process = request.has(CLONE_THREAD) ? parent.task.process : child->id;
  child->pid = parent.task.pid;
  child->space = request.has(CLONE_VM) ? parent.task.space : child->id;
  child->blocked = parent.task.blocked = parent.thread.signals.mask;
  parent.run.ids.entry(child->id).parent =
      request.has(CLONE_PARENT) ? parent.run.ids.entry(parent.task.process).parent : parent.task.process;
  parent.run.barred_cpus(*child) = parent.run.barred_cpus(parent.task);
  child->fd_table = parent.task.fd_table;
  if (!request.has(CLONE_FILES)) unshare_timer_descriptors(parent.run, parent.thread, *child);
  // The scheduler expects a child to end with SIGCHLD.
  if (!request.has(CLONE_THREAD) && request.args.exit_signal != SIGCHLD && request.args.exit_signal != 0)
    parent.run.kernel_sends_signals = true;
  if (request.has(CLONE_VFORK)) {
    child->vfork_parent = parent.task.id;
    parent.task.state = State::Vforking;
    parent.task.ticket = ++parent.run.last_ticket;
  }
  parent.context.child = child;
  parent.context.child_id = child->id;
  parent.context.child_id_for_parent = {request.has(CLONE_PARENT_SETTID) ? request.args.parent_tid : 0};
  auto context = std::make_unique<Context>(child);
  // A vfork child's context is freed outside of any turn.
  if (!request.has(CLONE_VFORK)) context->listings = parent.context.listings.for_child(request);
  context->own_id_at = {request.has(CLONE_CHILD_SETTID) ? request.args.child_tid : 0};
  // The kernel holds a vfork's parent back, so the child takes the token from it.
  context->inherits_token = request.has(CLONE_VFORK);
  parent.context.lent_token = request.has(CLONE_VFORK);
  return context;
}

void finish_clone(const Caller& parent, long result) {
  Context& context = parent.context;
  if (sys::failed(result)) {
    free_task(parent.run, *context.child);
    context.child_id = 0;
    parent.task.state = State::Ready;
    return;
  }
  if (context.lent_token) {
    take_turn(parent);
  } else {
    bind(parent.run, *context.child, static_cast<int>(result));
    plan(parent);
  }
  correct_id(context.child_id_for_parent, context.child_id);
}

void start_child(const Caller& child) {
  if (child.context.inherits_token) {
    bind(child.run, child.task, child.thread.tid);
    child.run.runner = child.run.index_of(child.task);
  }
  child.context.accounted = child.thread.cpu.retired();
  take_turn(child);
  correct_id(child.context.own_id_at, child.task.id);
}

long sys_exec(const Caller& caller, Syscall call) {
  Task& task = caller.task;
  const bool stays_translated =
      call.number == SYS_execveat &&
      static_cast<int>(call.args[0]) == caller.thread.own_fds->get(guest::OwnFd::Runtime);
  std::vector<AbandonedFutex> abandoned;
  with_access_to_guest([&] { abandoned = abandon_robust_futexes(caller, true); });
  if (!stays_translated) {
    // The parent runs again when the kernel lets it.
    if (Task* parent = task.vfork_parent != 0 ? caller.run.task(task.vfork_parent) : nullptr)
      parent->is_away = true;
    release_vfork_parent(caller.run, task);
    caller.run.endings++;
    go_away(caller);
  }
  task.is_in_exec = stays_translated;
  caller.inner.perform(caller.thread, call);
  task.is_in_exec = false;
  with_access_to_guest([&] {
    for (const AbandonedFutex& futex : abandoned) store(futex.address.raw, futex.word);
  });
  return call.result;
}

Task& resume_after_exec(RunState& run, const guest::Thread& thread) {
  const auto pid = static_cast<int>(sys::call(SYS_getpid));
  const auto found =
      std::ranges::find_if(run.tasks(), [&](const Task& task) { return task.is_in_exec && task.pid == pid; });
  if (found == run.tasks().end()) internal_error("a thread lost its place in the schedule in its exec");
  Task& self = *found;
  await_token(run, self, thread);
  for (Task& other : run.tasks()) {
    if (&other != &self && other.is_live() && other.process == self.process) free_task(run, other);
  }
  for (Timer& timer : run.timers()) {
    if (timer.process == self.process && timer.kind == Timer::Kind::Posix) timer = {};
  }
  drop_timer_descriptors_closed_by_exec(run, thread, self);
  self.tid = pid;
  self.is_in_exec = false;
  self.robust_list = {};
  self.id = self.process;
  // Any number that no other address space has.
  self.space = -static_cast<int>(++run.last_ticket % INT32_MAX);
  release_vfork_parent(run, self);
  run.changes++;
  run.endings++;
  return self;
}

void end_thread(const Caller& caller, bool whole_process) {
  with_access_to_guest([&] { abandon_robust_futexes(caller, whole_process); });
  caller.context.listings = {};
  if (whole_process) mark_process_dying(caller.run, caller.task.process);
  caller.task.state = State::Dying;
  caller.context.task = nullptr;
  give_turn_away(caller.run);
}

}  // namespace skidless::hermetic
