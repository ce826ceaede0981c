// SIGKILL gives its victim no turn in which to mark its robust mutexes, so the kernel does that. The killer
// keeps all who share memory from running until the victim is dead.
#include <poll.h>

#include <set>

#include "runtime/tools/record/exit_writes.h"
#include "runtime/tools/record/syscalls.h"

namespace skidless::record {
namespace {

using guest::Syscall;

// A victim can be stuck in the kernel, or wait for its killer.
constexpr timespec kLongestDeath{.tv_sec = 2};

// A pidfd is readable once all threads of its process have exited.
void await_death(int pidfd, timespec& time_left) {
  pollfd death{pidfd, POLLIN};
  while (pidfd >= 0 && sys::call(SYS_ppoll, &death, 1, &time_left, nullptr, 0) == -EINTR) continue;
}

void await_process(int pid, timespec& time_left) {
  await_death(Fd(sys::call(SYS_pidfd_open, pid, 0)).get(), time_left);
}

// The other processes of the run that kill(target) reaches, for a target that is not positive.
std::set<int> other_members(RunState& run, guest::Thread& killer, int target) {
  std::set<int> pids;
  for (const Presence& presence : std::span(run.presences).first(run.presences_used))
    pids.insert(presence.process.load().tid);
  {
    const Lock lock(killer.machine.mutex);
    for (const auto& [thread, owner] : killer.machine.threads()) pids.insert(thread->process->pid);
  }
  const long group = target == 0 ? sys::call(SYS_getpgrp) : -long{target};
  std::erase_if(pids, [&](int pid) {
    return pid <= 1 || pid == killer.process->pid || (target != -1 && sys::call(SYS_getpgid, pid) != group);
  });
  return pids;
}

// The kernel spares the first process of a pid namespace.
bool kills_caller(const guest::Thread& killer, const Syscall& call) {
  const auto target = static_cast<int>(call.args[0]);
  if (killer.process->pid == 1) return false;
  if (call.number == SYS_tgkill)
    return target == killer.process->pid && static_cast<int>(call.args[1]) == killer.tid;
  return call.number == SYS_kill && (target == killer.process->pid || target == 0 ||
                                     (target < -1 && -long{target} == sys::call(SYS_getpgrp)));
}

void kill_and_await(Recording& recording, Context& context, Syscall& call) {
  guest::Thread& thread = *context.thread;
  const auto target = static_cast<int>(call.args[0]);
  const std::set<int> members =
      call.number == SYS_kill && target <= 0 ? other_members(recording.run, thread, target) : std::set<int>();
  timespec time_left = kLongestDeath;
  if (kills_caller(thread, call)) {
    // Nobody would be left to wait for the others.
    for (const int pid : members) sys::call(SYS_kill, pid, SIGKILL);
    for (const int pid : members) await_process(pid, time_left);
    ExitWrites(context, recording.turns.threads > 1).for_process();
  }
  recording.kernel.perform(thread, call);
  if (call.result != 0) return;
  if (call.number == SYS_pidfd_send_signal) return await_death(target, time_left);
  if (target > 0) await_process(target, time_left);
  for (const int pid : members) await_process(pid, time_left);
}

}  // namespace

bool perform_sigkill(Recording& recording, Context& context, Syscall& call) {
  Turns& turns = recording.turns;
  if (guest::signal_sent_by(call) != SIGKILL ||
      (recording.run.shared_turns_taken == 0 && turns.processes == 1))
    return false;
  turns.insist_on_sharing(context, true);
  recording.views.remember();
  kill_and_await(recording, context, call);
  turns.record_outside_changes();
  turns.insist_on_sharing(context, false);
  return true;
}

}  // namespace skidless::record
