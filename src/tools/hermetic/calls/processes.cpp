// Ids, signals between processes, and waiting for children.
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "guest/machine.h"
#include "tools/hermetic/baton.h"
#include "tools/hermetic/calls/descriptors.h"
#include "tools/hermetic/calls/groups.h"
#include "tools/hermetic/endings.h"
#include "tools/hermetic/scheduler.h"
#include "tools/hermetic/signals.h"
#include "x86/guest_memory.h"

namespace skidless::hermetic {
namespace {

// Bit i is set if argument i is the id of a process, a thread or a group.
uint8_t id_arguments(const Call& call) {
  switch (call.number) {
    case SYS_kill:
    case SYS_tkill:
    case SYS_rt_sigqueueinfo:
    case SYS_wait4:
    case SYS_getpgid:
    case SYS_getsid:
    case SYS_sched_setparam:
    case SYS_sched_getparam:
    case SYS_sched_setscheduler:
    case SYS_sched_getscheduler:
    case SYS_sched_rr_get_interval:
    case SYS_sched_setattr:
    case SYS_sched_getattr:
    case SYS_prlimit64:
    case SYS_pidfd_open:
    case SYS_process_vm_readv:
    case SYS_process_vm_writev:
    case SYS_get_robust_list:
    case SYS_migrate_pages:
    case SYS_move_pages: return 1;
    case SYS_waitid:
    case SYS_ptrace:
    case SYS_getpriority:
    case SYS_setpriority:
    case SYS_ioprio_get:
    case SYS_ioprio_set:
    case SYS_perf_event_open: return 2;
    case SYS_tgkill:
    case SYS_rt_tgsigqueueinfo:
    case SYS_setpgid:
    case SYS_kcmp: return 3;
    case SYS_prctl: return static_cast<int>(call.args[0]) == PR_SET_PTRACER ? 2 : 0;
    case SYS_fcntl: return static_cast<int>(call.args[1]) == F_SETOWN ? 4 : 0;
    default: return 0;
  }
}

// As kill has it: a process, the caller's group, everybody else, or a group.
bool is_addressed(const Caller& caller, const Task& task, int target) {
  if (target > 0) return task.pid == target;
  if (target == -1) return task.pid != caller.task.pid;
  return sys::call(SYS_getpgid, task.pid) == (target == 0 ? sys::call(SYS_getpgrp) : -target);
}

void pass_on(const Caller& caller, int target, bool is_for_thread, int signal) {
  World& world = caller.world;
  caller.task.blocked = caller.thread.signals.blocked();
  for (Task& task : world.tasks()) {
    if (!task.is_live() || !(is_for_thread ? task.tid == target : is_addressed(caller, task, target)))
      continue;
    if (signal == SIGKILL) {
      mark_process_dying(world, task.process);
    } else if (signal == SIGSTOP) {
      // The sender itself has been stopped and continued by now.
      if (!is_addressed(caller, caller.task, is_for_thread ? task.pid : target))
        note_stop(world, task.process);
    } else if (is_for_thread) {
      make_receiver(task, signal);
    } else {
      choose_receiver(world, task.process, signal);
    }
  }
}

// Otherwise they would come back to the schedule when they happened to wake.
void expect_to_continue(const Caller& caller, int target) {
  for (Task& task : caller.world.tasks()) {
    if (task.is_live() && task.is_stopped && is_addressed(caller, task, target))
      task.is_away = task.is_stopped = false;
  }
}

// The sender blocks all signals, so that it does not catch one that is meant for another of its threads.
long send_signal(const Caller& caller, const Call& call, uint64_t target, bool is_for_thread,
                 uint64_t number) {
  const auto signal = static_cast<int>(number);
  if (signal < 1 || signal > abi::kLastSignal) return caller.forward(call);
  const SignalsBlocked blocked;
  if (signal == SIGCONT) expect_to_continue(caller, static_cast<int>(target));
  const long result = caller.forward(call);
  if (result < 0) return result;
  if (!holds_baton(caller.world, caller.task)) take_turn(caller);
  pass_on(caller, static_cast<int>(target), is_for_thread, signal);
  caller.world.changes++;
  take_turn(caller);
  return result;
}

long send_to_descriptor(const Caller& caller, const Call& call) {
  const std::vector<int> pids = descriptor_facts(caller, static_cast<int>(call.args[0]), "Pid:");
  return pids.empty() || pids[0] <= 0 ? caller.forward(call)
                                      : send_signal(caller, call, pids[0], false, call.args[1]);
}

long await_signal(const Caller& caller, const sys::Args& args) {
  const auto awaited = x86::read_guest<abi::SigSet>({args[0]});
  if (!awaited) return -EFAULT;
  const auto timeout = read_timespec(args[2]);
  if (!timeout) return timeout.error();
  siginfo_t info{};
  const auto attempt = [&]() -> Answer {
    const timespec none{};
    const long result =
        caller.forward({SYS_rt_sigtimedwait, {args[0], sys::word(&info), sys::word(&none), args[3]}});
    return result == -EAGAIN || result == -EINTR ? std::nullopt : Answer{result};
  };
  const Answer first = attempt();
  const Wait wait{.until = later(caller.world.now, *timeout), .retries = true, .awaited = *awaited};
  const long result = first ? *first : wait_and_retry(caller, {wait, OnSignal::Fails, -EAGAIN}, attempt);
  if (result <= 0) return result;
  disguise(caller.world, caller.task, info);
  return store_if_asked(args[1], info) < 0 ? -EFAULT : result;
}

long await_child(const Caller& caller, bool may_wait, const Attempt& attempt) {
  if (const Answer answer = attempt()) return *answer;
  return may_wait ? wait_and_retry(caller, {{.retries = true}, OnSignal::MayRestart}, attempt) : 0;
}

long report_usage(const Caller& caller, int child, bool is_reaped, uint64_t address) {
  IdTable& ids = caller.world.ids;
  const Nanos used =
      IdTable::is_virtual(child) ? ids.entry(child).cpu_time + ids.entry(child).childrens_cpu_time : 0;
  if (is_reaped) ids.entry(caller.task.process).childrens_cpu_time += used;
  return store_if_asked(address, rusage{.ru_utime = timeval_of(used)});
}

long wait4(const Caller& caller, const sys::Args& args) {
  int status = 0;
  const long pid = await_child(caller, (args[2] & WNOHANG) == 0, [&]() -> Answer {
    const long result = caller.forward({SYS_wait4, {args[0], sys::word(&status), args[2] | WNOHANG}});
    return result != 0 ? Answer{result} : std::nullopt;
  });
  if (pid <= 0) return pid;
  const int child = caller.world.ids.shown(static_cast<int>(pid));
  const long error = report_usage(caller, child, WIFEXITED(status) || WIFSIGNALED(status), args[3]);
  return error < 0 || store_if_asked(args[1], status) < 0 ? -EFAULT : child;
}

long waitid(const Caller& caller, const sys::Args& args) {
  siginfo_t info{};
  const bool is_nonblocking =
      args[0] == P_PIDFD && (sys::call(SYS_fcntl, args[1], F_GETFL) & O_NONBLOCK) != 0;
  const bool may_wait = (args[3] & WNOHANG) == 0;
  const long result = await_child(caller, may_wait, [&]() -> Answer {
    const long tried = caller.forward({SYS_waitid, {args[0], args[1], sys::word(&info), args[3] | WNOHANG}});
    if (tried == 0 && info.si_pid == 0) return is_nonblocking && may_wait ? Answer{-EAGAIN} : std::nullopt;
    return tried;
  });
  if (result < 0) return result;
  if (info.si_pid != 0) {
    disguise(caller.world, caller.task, info);
    if (report_usage(caller, info.si_pid, (args[3] & WNOWAIT) == 0 && info.si_code <= CLD_DUMPED, args[4]) <
        0)
      return -EFAULT;
  }
  return args[2] == 0 ? 0 : store(args[2], &info, offsetof(siginfo_t, si_status) + sizeof info.si_status);
}

// For a call whose argument `index` points to a structure with an id at `offset`.
template <typename T>
long with_real_id(const Caller& caller, Call call, size_t index, size_t offset) {
  const uint64_t address = call.args[index];
  auto words = x86::read_guest<std::array<int, sizeof(T) / sizeof(int)>>({address});
  if (!words || !IdTable::is_virtual((*words)[offset / sizeof(int)])) return caller.forward(call);
  (*words)[offset / sizeof(int)] = caller.world.ids.real((*words)[offset / sizeof(int)]);
  call.args[index] = sys::word(words->data());
  return caller.forward(call);
}

long with_shown_id(const Caller& caller, const Call& call, uint64_t address,
                   int (IdTable::*shown)(int) const) {
  const long result = caller.forward(call);
  if (const auto id = result == 0 ? x86::read_guest<int>({address}) : std::nullopt)
    store(address, (caller.world.ids.*shown)(*id));
  return result;
}

// Calls that take or give an id in memory.
Answer indirect_id_call(const Caller& caller, const Call& call) {
  const sys::Args& args = call.args;
  const auto is = [&](long number, uint32_t command) {
    return call.number == number && static_cast<uint32_t>(args[1]) == command;
  };
  if (is(SYS_ioctl, TIOCSPGRP)) return with_real_id<int>(caller, call, 2, 0);
  if (is(SYS_ioctl, TIOCGPGRP)) return with_shown_id(caller, call, args[2], &IdTable::shown_group);
  if (is(SYS_ioctl, TIOCGSID)) return with_shown_id(caller, call, args[2], &IdTable::shown_session);
  if (is(SYS_fcntl, F_SETOWN_EX)) return with_real_id<f_owner_ex>(caller, call, 2, offsetof(f_owner_ex, pid));
  if (is(SYS_fcntl, F_GETOWN_EX))
    return with_shown_id(caller, call, args[2] + offsetof(f_owner_ex, pid), &IdTable::shown);
  if (is(SYS_fcntl, F_GETLK))
    return with_shown_id(caller, call, args[2] + offsetof(struct flock, l_pid), &IdTable::shown);
  if (is(SYS_getsockopt, SOL_SOCKET) && static_cast<int>(args[2]) == SO_PEERCRED)
    return with_shown_id(caller, call, args[3], &IdTable::shown);
  if (call.number == SYS_capget || call.number == SYS_capset)
    return with_real_id<__user_cap_header_struct>(caller, call, 0, offsetof(__user_cap_header_struct, pid));
  return std::nullopt;
}

long shown_result(const Caller& caller, const Call& call, int (IdTable::*shown)(int) const) {
  const long result = caller.forward(call);
  return result < 0 ? result : (caller.world.ids.*shown)(static_cast<int>(result));
}

}  // namespace

void reveal_ids(const World& world, Call& call) {
  uint8_t ids = id_arguments(call);
  for (size_t i = 0; ids != 0; i++, ids >>= 1) {
    if ((ids & 1) != 0) call.args[i] = sys::word(world.ids.real(static_cast<int>(call.args[i])));
  }
}

Answer process_call(const Caller& caller, const Call& call) {
  const sys::Args& args = call.args;
  switch (call.number) {
    case SYS_getppid: {
      // Whoever adopts an orphan goes by the name of init.
      const long parent = shown_result(caller, call, &IdTable::shown);
      return IdTable::is_virtual(static_cast<int>(parent)) ? parent : 1;
    }
    case SYS_set_tid_address: return shown_result(caller, call, &IdTable::shown);
    case SYS_getpgrp:
    case SYS_getpgid: return shown_result(caller, call, &IdTable::shown_group);
    case SYS_getsid:
    case SYS_setsid: return shown_result(caller, call, &IdTable::shown_session);
    case SYS_kill:
    case SYS_rt_sigqueueinfo: return send_signal(caller, call, args[0], false, args[1]);
    case SYS_tkill: return send_signal(caller, call, args[0], true, args[1]);
    case SYS_tgkill:
    case SYS_rt_tgsigqueueinfo: return send_signal(caller, call, args[1], true, args[2]);
    case SYS_pidfd_send_signal: return send_to_descriptor(caller, call);
    case SYS_rt_sigtimedwait: return await_signal(caller, args);
    case SYS_wait4: return wait4(caller, args);
    case SYS_waitid: return waitid(caller, args);
    case SYS_unshare:
      if ((args[0] & CLONE_NEWPID) == 0) return std::nullopt;
      caller.thread.machine.refuse("a new pid namespace", "a hermetic run keeps all of its ids in one table");
      return -EINVAL;
    default: return indirect_id_call(caller, call);
  }
}

}  // namespace skidless::hermetic
