#include "runtime/tools/serve/tasks.h"

#include "base/fatal.h"
#include "runtime/guest/syscalls/fd_table.h"
#include "runtime/tools/serve/events.h"
#include "runtime/tools/serve/output.h"
#include "runtime/tools/serve/pmu_identity.h"
#include "runtime/tools/serve/poll_notifier.h"
#include "runtime/tools/serve/side_band.h"
#include "runtime/tools/serve/tables.h"

namespace skidless::serve {
namespace {

constexpr size_t kTasksBetweenSweeps = 64;

Task& add_task(RunState& run) {
  auto* task = new Task(shared_root().settings.pmu);
  task->serial = ++run.last_serial;
  run.tasks.insert(task->serial, task);
  return *task;
}

void forget_key(RunState& run, const Task& task) {
  if (run.living.find(task.key) == &task) run.living.erase(task.key);
}

template <typename Keep>
void end_counters(Task& task, Keep keep) {
  std::vector<Counter*> ending;
  task.for_each_counter([&](Counter& counter) {
    if (!keep(counter)) ending.push_back(&counter);
  });
  // Siblings first, or each would become a group of its own on the way.
  std::for_each(ending.rbegin(), ending.rend(), [](Counter* counter) { end_counter(*counter); });
}

void remove_task(RunState& run, Task& task) {
  run.tasks.erase(task.serial);
  delete &task;
}

// Returns the child, unless it has come and gone.
Task* stop_awaiting_child(RunState& run, Task& parent) {
  Task* child = std::exchange(parent.awaited_child.edit(), nullptr);
  if (child == nullptr) return nullptr;
  child->is_awaited = false;
  if (!child->is_gone) return child;
  remove_task(run, *child);
  return nullptr;
}

void end_task(LockedCaller& locked, Task& task) {
  if (std::exchange(task.has_ended.edit(), true)) return;
  if (const Task* orphan = stop_awaiting_child(locked.run, task))
    orphan->for_each_counter([](const Counter& heir) { wake_pollers(*heir.event); });
  if (&task != &locked.own && !task.pmu().empty()) task.edit_pmu().count(locked.reading_of(task));
  if (task.tid() != 0) report_exit(task);
  end_counters(task, [](const Counter& /*counter*/) { return false; });
  forget_key(locked.run, task);
  leave(locked, task.mappings.load());
  leave(locked, task.fds.load());
  undo_log::edit(task.fds) = nullptr;
  undo_log::edit(task.mappings) = nullptr;
}

// For a task whose thread will never look at it again.
void remove_task(LockedCaller& locked, Task& task) {
  end_task(locked, task);
  task.is_gone = true;
  if (!task.is_awaited) remove_task(locked.run, task);
}

template <typename Predicate>
std::vector<Task*> other_tasks(const LockedCaller& locked, Predicate predicate) {
  std::vector<Task*> found;
  for (const auto& [serial, task] : locked.run.tasks) {
    if (task != &locked.own && !task->is_gone && predicate(*task)) found.push_back(task);
  }
  return found;
}

std::vector<Task*> siblings(const LockedCaller& locked) {
  return other_tasks(locked, [&](const Task& task) {
    return task.pid == locked.own.pid && task.pid_space() == locked.own.pid_space();
  });
}

// The parent and the child both do this, and the first is the one that reports the fork.
void identify(LockedCaller& locked, Task& task, TaskName key, int pid) {
  RunState& run = locked.run;
  const bool is_new = task.tid() == 0;
  forget_key(run, task);
  // An id is only reused once its thread is gone.
  if (Task* before = run.living.find(key)) remove_task(locked, *before);
  task.key = key;
  task.pid = pid;
  run.living.insert(key, &task);
  if (const Task* parent = run.tasks.find(task.parent); is_new && parent != nullptr)
    report_fork(*parent, task);
}

bool is_gone(const sync::Self& self, const Task& task) {
  if (task.liveness_lock == self.serial) return false;
  // Its id says more than its liveness lock, which also ends if it starts a program that runs natively.
  if (task.pid_space() != self.pid_space)
    return task.liveness_lock != 0 && sync::has_ended(self, {task.liveness_lock});
  // A thread that is not the leader changes its id in an exec, and then goes on in the same slot.
  return sync::liveness_of(task.tid()) == sync::Liveness::Gone &&
         (task.tid() == task.pid || sync::liveness_of(task.pid) == sync::Liveness::Gone);
}

void drop_descriptors_closed_by_exec(LockedCaller& locked) {
  unshare_descriptors(locked);
  std::vector<int> closed;
  for (const auto& [fd, event] : locked.own.fds.load()->events) {
    if (!guest::survived_exec(locked.thread, fd)) closed.push_back(fd);
  }
  for (const int fd : closed) drop_descriptors(locked, fd, fd);
}

}  // namespace

Task& add_first_task(guest::Thread& thread, uint32_t pid_space) {
  if (!poll_notifier::create_eventfd(thread)) {
    exit_with({.what = "cannot serve events",
               .cause = "the program has no descriptor to spare",
               .remedy = "raise the limit on open files (ulimit -n)"});
  }
  shared_root().run = new RunState;
  Task& task = add_task(*shared_root().run);
  task.fds = new FdTable;
  task.mappings = new MappingTable;
  task.key = {pid_space};
  task.parent_id.pid = task.parent_id.tid = static_cast<uint32_t>(thread.syscall(SYS_getppid));
  undo_log::commit();
  return task;
}

Task* find_task_after_exec(const guest::Thread& thread, const sync::Self& self) {
  SharedRoot& root = shared_root();
  const sync::RobustLockGuard held(root.lock, self);
  undo_log::begin();
  const auto is_ours = [&](const Task* task) {
    return task != nullptr && !task->has_ended && task->slot.get() == thread.cpu.slot_index();
  };
  Task* found = root.run->living.find(TaskName{self.pid_space, thread.tid});
  // If it was not the leader, it has had another id until now.
  for (const auto* each = root.run->tasks.begin(); !is_ours(found) && each != root.run->tasks.end(); ++each)
    found = each->value;
  return is_ours(found) ? found : nullptr;
}

Task& plan_child(LockedCaller& locked, const guest::CloneRequest& request) {
  const Task& parent = locked.own;
  if (locked.run.tasks.size() >= locked.run.tasks_at_next_sweep) remove_dead_tasks(locked);
  Task& child = add_task(locked.run);
  child.parent = parent.serial;
  child.parent_id = parent.id();
  child.key = {parent.pid_space()};
  child.pid = request.has(CLONE_THREAD) ? parent.pid.get() : 0;
  child.is_awaited = true;
  child.is_under_rr = parent.is_under_rr.get();
  locked.own.awaited_child = &child;
  if (request.has(CLONE_FILES)) parent.fds.load()->users.edit()++;
  child.fds = request.has(CLONE_FILES) ? parent.fds.load() : copy_of(*parent.fds);
  if (request.has(CLONE_VM)) parent.mappings.load()->users.edit()++;
  child.mappings = request.has(CLONE_VM) ? parent.mappings.load() : new MappingTable;
  inherit_counters(locked, parent, child, request.has(CLONE_THREAD));
  return child;
}

void child_was_made(LockedCaller& locked, long result) {
  Task* made = stop_awaiting_child(locked.run, locked.own);
  if (made == nullptr) return;
  Task& child = *made;
  if (result < 0) return remove_task(locked, child);
  const auto tid = static_cast<int>(result);
  if (child.tid() == 0)
    identify(locked, child, {locked.own.pid_space(), tid}, child.pid != 0 ? child.pid.get() : tid);
}

void begin_running(LockedCaller& locked) {
  identify(locked, locked.own, {locked.context.self.pid_space, locked.thread.tid},
           locked.thread.process->pid);
  locked.own.slot = locked.thread.cpu.slot_index();
  locked.own.liveness_lock = locked.context.self.serial;
}

void begin_image(LockedCaller& locked) {
  Task& own = locked.own;
  own.for_each_counter(
      [&](const Counter& counter) { locked.context.has_per_cpu_events |= counter.spec.cpu >= 0; });
  locked.context.cpu = own.pmu().last_reading().cpu;
  locked.catch_up(true);
  for (Task* sibling : siblings(locked)) remove_task(locked, *sibling);
  begin_running(locked);
  if (is_rr(locked.thread)) own.is_under_rr = true;
  leave(locked, undo_log::edit(own.mappings).exchange(new MappingTable));
  drop_descriptors_closed_by_exec(locked);
  end_counters(own, [](const Counter& counter) { return !counter.event->attr.remove_on_exec; });
  pmu::Pmu& pmu = own.edit_pmu();
  own.for_each_counter([&](Counter& counter) {
    if (std::exchange(counter.enables_on_exec, false)) pmu.enable(counter);
  });
  report_name(locked, true);
}

void end_own_task(LockedCaller& locked, bool whole_process) {
  locked.catch_up(true);
  // They are still there, and may yet look at their tasks.
  for (Task* sibling : whole_process ? siblings(locked) : std::vector<Task*>{}) end_task(locked, *sibling);
  remove_task(locked, locked.own);
  locked.context.task = nullptr;
}

bool remove_if_dead(LockedCaller& locked, Task& task) {
  if (&task == &locked.own || task.tid() == 0 || !is_gone(locked.context.self, task)) return false;
  remove_task(locked, task);
  return true;
}

void remove_dead_tasks(LockedCaller& locked) {
  for (Task* task : other_tasks(locked, [](const Task& /*task*/) { return true; }))
    remove_if_dead(locked, *task);
  locked.run.tasks_at_next_sweep = 2 * locked.run.tasks.size() + kTasksBetweenSweeps;
}

}  // namespace skidless::serve
