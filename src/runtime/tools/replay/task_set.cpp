#include "runtime/tools/replay/task_set.h"

#include "runtime/guest/lifetime.h"
#include "runtime/guest/signals/catcher.h"

namespace skidless::replay {
namespace {

std::span<std::byte, guest::kSignalStackSize> as_stack(const Mapping& mapping) {
  return std::span<std::byte, guest::kSignalStackSize>(mapping.data(), mapping.size());
}

Result<run_shm::MappedSlot> private_slot(const run_shm::Settings& settings) {
  auto mapping = Mapping::anonymous(settings.private_size() + kPageSize);
  if (!mapping) return mapping.error();
  auto* slot = reinterpret_cast<counts::Slot*>(mapping->data() + settings.private_size());
  return run_shm::MappedSlot{std::move(*mapping), slot};
}

}  // namespace

Result<ReplayTaskSet> ReplayTaskSet::create(guest::Machine& machine, int shm_fd) {
  auto stack = Mapping::anonymous(guest::kSignalStackSize);
  if (!stack) return stack.error();
  machine.space.cache().require({.trap_outside_results = true, .trap_rdpmc = true});
  machine.space.make_exec_imply_read();
  return ReplayTaskSet(machine, shm_fd, std::move(*stack));
}

void ReplayTaskSet::catch_faults(guest::Thread& thread) {
  if (std::exchange(catches_faults_, true)) return;
  guest::catch_signals_for(thread, as_stack(signal_stack_));
  for (const int signal : guest::kFaultSignalList) {
    const abi::Sigaction action = guest::host_action(thread, signal, {});
    sys::call(SYS_rt_sigaction, signal, &action, nullptr, sizeof(abi::SigSet));
  }
  sys::call(SYS_rt_sigprocmask, SIG_UNBLOCK, &guest::kFaultSignals, nullptr, sizeof(abi::SigSet));
}

ReplayTask* ReplayTaskSet::switch_to(uint32_t tid) {
  const auto found = tasks_.find(tid);
  if (found == tasks_.end()) return nullptr;
  guest::hand_signals_to(*found->second.thread, as_stack(signal_stack_));
  return &found->second;
}

void ReplayTaskSet::plan(ReplayTask& parent, const trace::Clone& clone) {
  Plan plan{{.args = {.flags = clone.flags}, .stack_top = clone.stack_top}, {}, parent.thread->process};
  plan.tool_data.resize(machine_.tools.size());
  for (size_t i = machine_.tools.size(); i-- > 0;)
    plan.tool_data[i] = machine_.tools[i]->child_planned(*parent.thread, plan.request);
  plans_[key_of(clone)] = std::move(plan);
}

std::vector<trace::Clone> ReplayTaskSet::unborn_of(const guest::Process& process) const {
  std::vector<trace::Clone> clones;
  for (const auto& [serial, plan] : plans_) {
    if (plan.process.get() == &process)
      clones.push_back({plan.request.args.flags, plan.request.stack_top, serial});
  }
  return clones;
}

void ReplayTaskSet::keep_only_plan(const trace::Clone& clone) {
  std::erase_if(plans_, [&](const auto& entry) { return entry.first != key_of(clone); });
  // Their slots are the parent's.
  for (const auto& [tid, task] : tasks_) machine_.remove_thread(*task.thread);
  tasks_.clear();
}

Result<ReplayTask*> ReplayTaskSet::start(const trace::Start& start, bool is_first) {
  auto slot =
      shm_fd_ == kNoShm ? private_slot(machine_.shm.settings()) : guest::take_slot(machine_.shm, shm_fd_);
  if (!slot) return slot.error();
  // A thread that was killed leaves no End, and its id can come again.
  if (const auto old = tasks_.find(start.tid); old != tasks_.end()) remove(old->second);
  guest::Thread& thread = machine_.add_thread(std::move(*slot));
  auto plan = plans_.extract(start.serial);
  if (plan && plan.mapped().request.has(CLONE_THREAD)) {
    thread.process = plan.mapped().process;
  } else {
    thread.process = std::make_shared<guest::Process>();
    thread.process->pid = static_cast<int>(start.pid);
    thread.process->first_slot = thread.cpu.slot_index();
  }
  guest::OwnFds::Numbers own_fds{};
  own_fds.fill(-1);
  own_fds[static_cast<size_t>(guest::OwnFd::RunShm)] = shm_fd_;
  thread.own_fds = std::make_shared<guest::OwnFds>(own_fds);
  guest::open_slot(thread, start.name, static_cast<int>(start.tid));
  catch_faults(thread);
  tasks_.emplace(start.tid, ReplayTask{&thread, thread.cpu.retired(), thread.cpu.retired()});
  ReplayTask* task = switch_to(start.tid);

  if (plan) {
    thread.tool_data = std::move(plan.mapped().tool_data);
    for (guest::Tool* tool : machine_.tools) tool->thread_started(thread);
  } else {
    thread.tool_data.resize(machine_.tools.size());
    for (guest::Tool* tool : machine_.tools) tool->image_started(thread, is_first);
  }
  return task;
}

void ReplayTaskSet::remove(ReplayTask& task) {
  guest::Thread& thread = *task.thread;
  thread.cpu.slot().state = counts::Slot::State::Ended;
  if (shm_fd_ != kNoShm) machine_.shm.give_back(thread.cpu.slot_index());
  tasks_.erase(thread.tid);
  machine_.remove_thread(thread);
  // The handler of a fault in our own access to the guest's memory needs a thread.
  if (!tasks_.empty()) switch_to(tasks_.begin()->first);
}

void ReplayTaskSet::end(ReplayTask& task, const trace::End& end) {
  guest::Thread& thread = *task.thread;
  thread.ending = {static_cast<int>(end.status), static_cast<int>(end.signal)};
  for (guest::Tool* tool : machine_.tools_unwinding()) tool->thread_ending(thread, end.whole_process);
  end.whole_process ? remove_process(thread.process->pid) : remove(task);
}

void ReplayTaskSet::remove_process(uint32_t pid) {
  for (auto next = tasks_.begin(); next != tasks_.end();) {
    ReplayTask& task = (next++)->second;
    if (static_cast<uint32_t>(task.thread->process->pid) == pid) remove(task);
  }
}

}  // namespace skidless::replay
