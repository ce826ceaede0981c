#include "runtime/tools/serve/tasks.h"

#include "base/fatal.h"
#include "runtime/tools/serve/events.h"
#include "runtime/tools/serve/output.h"
#include "runtime/tools/serve/poll_notifier.h"
#include "runtime/tools/serve/side_band.h"
#include "runtime/tools/serve/tables.h"

namespace skidless::serve {
namespace {

constexpr size_t kTasksBetweenSweeps = 64;

Task& add_task(World& world) {
  auto* task = new Task(shared_root().settings.pmu);
  task->serial = ++world.last_serial;
  world.tasks.insert(task->serial, task);
  return *task;
}

void forget_key(World& world, const Task& task) {
  if (world.living.find(task.key) == &task) world.living.erase(task.key);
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

void remove_task(World& world, Task& task) {
  world.tasks.erase(task.serial);
  delete &task;
}

// Returns the child, unless it has come and gone.
Task* stop_awaiting_child(World& world, Task& parent) {
  Task* child = std::exchange(parent.awaited_child.edit(), nullptr);
  if (child == nullptr) return nullptr;
  child->is_awaited = false;
  if (!child->is_gone) return child;
  remove_task(world, *child);
  return nullptr;
}

void end_task(Visit& visit, Task& task) {
  if (std::exchange(task.has_ended.edit(), true)) return;
  if (const Task* orphan = stop_awaiting_child(visit.world, task))
    orphan->for_each_counter([](const Counter& heir) { wake_pollers(*heir.event); });
  if (&task != &visit.own && !task.pmu().empty()) task.edit_pmu().count(visit.reading_of(task));
  if (task.tid() != 0) report_exit(task);
  end_counters(task, [](const Counter& /*counter*/) { return false; });
  forget_key(visit.world, task);
  leave(visit, task.mappings.load());
  leave(visit, task.fds.load());
  undo_log::edit(task.fds) = nullptr;
  undo_log::edit(task.mappings) = nullptr;
}

// For a task whose thread will never look at it again.
void bury(Visit& visit, Task& task) {
  end_task(visit, task);
  task.is_gone = true;
  if (!task.is_awaited) remove_task(visit.world, task);
}

template <typename Predicate>
std::vector<Task*> other_tasks(const Visit& visit, Predicate predicate) {
  std::vector<Task*> found;
  for (const auto& [serial, task] : visit.world.tasks) {
    if (task != &visit.own && !task->is_gone && predicate(*task)) found.push_back(task);
  }
  return found;
}

std::vector<Task*> siblings(const Visit& visit) {
  return other_tasks(visit, [&](const Task& task) {
    return task.pid == visit.own.pid && task.pid_space() == visit.own.pid_space();
  });
}

// The parent and the child both do this, and the first is the one that reports the fork.
void identify(Visit& visit, Task& task, TaskName key, int pid) {
  World& world = visit.world;
  const bool is_new = task.tid() == 0;
  forget_key(world, task);
  // An id is only reused once its thread is gone.
  if (Task* before = world.living.find(key)) bury(visit, *before);
  task.key = key;
  task.pid = pid;
  world.living.insert(key, &task);
  if (const Task* parent = world.tasks.find(task.parent); is_new && parent != nullptr)
    report_fork(*parent, task);
}

bool is_gone(const sched::Self& self, const Task& task) {
  if (task.lifeline == self.serial) return false;
  // Its id says more than its lifeline, which also ends if it starts a program that runs natively.
  if (task.pid_space() != self.pid_space)
    return task.lifeline != 0 && sched::has_ended(self, {task.lifeline});
  // A thread that is not the leader changes its id in an exec, and then goes on in the same slot.
  return sched::liveness_of(task.tid()) == sched::Liveness::Gone &&
         (task.tid() == task.pid || sched::liveness_of(task.pid) == sched::Liveness::Gone);
}

void drop_descriptors_closed_by_exec(Visit& visit) {
  FdTable* shared = undo_log::edit(visit.own.fds).exchange(copy_of(*visit.own.fds));
  leave(visit, shared);
  std::vector<int> closed;
  for (const auto& [fd, event] : visit.own.fds.load()->events) {
    if (visit.thread.own_fds->contains(fd) || sys::call(SYS_fcntl, fd, F_GETFD) < 0) closed.push_back(fd);
  }
  for (const int fd : closed) drop_descriptors(visit, fd, fd);
}

}  // namespace

Task& add_first_task(guest::Thread& thread, uint32_t pid_space) {
  if (!doorbell::create_bell(thread)) {
    exit_with({.what = "cannot serve events",
               .cause = "the program has no descriptor to spare",
               .remedy = "raise the limit on open files (ulimit -n)"});
  }
  shared_root().world = new World;
  Task& task = add_task(*shared_root().world);
  task.fds = new FdTable;
  task.mappings = new MappingTable;
  task.key = {pid_space};
  task.parent_id.pid = task.parent_id.tid = static_cast<uint32_t>(thread.call(SYS_getppid));
  undo_log::commit();
  return task;
}

Task* find_task_after_exec(const guest::Thread& thread, const sched::Self& self) {
  SharedRoot& root = shared_root();
  const sched::BriefTurn held(root.lock, self);
  undo_log::begin();
  const auto is_ours = [&](const Task* task) {
    return task != nullptr && !task->has_ended && task->slot.get() == thread.cpu.slot_index();
  };
  Task* found = root.world->living.find(TaskName{self.pid_space, thread.tid});
  // If it was not the leader, it has had another id until now.
  for (const auto* each = root.world->tasks.begin(); !is_ours(found) && each != root.world->tasks.end();
       ++each)
    found = each->value;
  return is_ours(found) ? found : nullptr;
}

Task& plan_child(Visit& visit, const guest::CloneRequest& request) {
  const Task& parent = visit.own;
  if (visit.world.tasks.size() >= visit.world.tasks_at_next_sweep) bury_all_that_are_gone(visit);
  Task& child = add_task(visit.world);
  child.parent = parent.serial;
  child.parent_id = parent.id();
  child.key = {parent.pid_space()};
  child.pid = request.has(CLONE_THREAD) ? parent.pid.get() : 0;
  child.is_awaited = true;
  visit.own.awaited_child = &child;
  if (request.has(CLONE_FILES)) parent.fds.load()->users.edit()++;
  child.fds = request.has(CLONE_FILES) ? parent.fds.load() : copy_of(*parent.fds);
  if (request.has(CLONE_VM)) parent.mappings.load()->users.edit()++;
  child.mappings = request.has(CLONE_VM) ? parent.mappings.load() : new MappingTable;
  inherit_counters(visit, parent, child, request.has(CLONE_THREAD));
  return child;
}

void child_was_made(Visit& visit, long result) {
  Task* made = stop_awaiting_child(visit.world, visit.own);
  if (made == nullptr) return;
  Task& child = *made;
  if (result < 0) return bury(visit, child);
  const auto tid = static_cast<int>(result);
  if (child.tid() == 0)
    identify(visit, child, {visit.own.pid_space(), tid}, child.pid != 0 ? child.pid.get() : tid);
}

void begin_running(Visit& visit) {
  identify(visit, visit.own, {visit.context.self.pid_space, visit.thread.tid}, visit.thread.process->pid);
  visit.own.slot = visit.thread.cpu.slot_index();
  visit.own.lifeline = visit.context.self.serial;
}

void begin_image(Visit& visit) {
  Task& own = visit.own;
  own.for_each_counter(
      [&](const Counter& counter) { visit.context.has_per_cpu_events |= counter.spec.cpu >= 0; });
  visit.context.cpu = own.pmu().last_reading().cpu;
  visit.catch_up(true);
  for (Task* sibling : siblings(visit)) bury(visit, *sibling);
  begin_running(visit);
  leave(visit, undo_log::edit(own.mappings).exchange(new MappingTable));
  drop_descriptors_closed_by_exec(visit);
  end_counters(own, [](const Counter& counter) { return !counter.event->attr.remove_on_exec; });
  pmu::Pmu& pmu = own.edit_pmu();
  own.for_each_counter([&](Counter& counter) {
    if (std::exchange(counter.enables_on_exec, false)) pmu.enable(counter);
  });
  report_name(visit, true);
}

void end_own_task(Visit& visit, bool whole_process) {
  visit.catch_up(true);
  // They are still there, and may yet look at their tasks.
  for (Task* sibling : whole_process ? siblings(visit) : std::vector<Task*>{}) end_task(visit, *sibling);
  bury(visit, visit.own);
  visit.context.task = nullptr;
}

bool bury_if_gone(Visit& visit, Task& task) {
  if (&task == &visit.own || task.tid() == 0 || !is_gone(visit.context.self, task)) return false;
  bury(visit, task);
  return true;
}

void bury_all_that_are_gone(Visit& visit) {
  for (Task* task : other_tasks(visit, [](const Task& /*task*/) { return true; })) bury_if_gone(visit, *task);
  visit.world.tasks_at_next_sweep = 2 * visit.world.tasks.size() + kTasksBetweenSweeps;
}

}  // namespace skidless::serve
