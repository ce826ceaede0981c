// Ids, signals between processes, and waiting for children.
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "runtime/engine/guest_memory.h"
#include "runtime/guest/overlay/resolver.h"
#include "runtime/guest/syscalls/arguments.h"
#include "runtime/tools/hermetic/endings.h"
#include "runtime/tools/hermetic/robust_futexes.h"
#include "runtime/tools/hermetic/scheduler.h"
#include "runtime/tools/hermetic/signals.h"
#include "runtime/tools/hermetic/syscalls/descriptors.h"
#include "runtime/tools/hermetic/syscalls/groups.h"
#include "runtime/tools/hermetic/token.h"

namespace skidless::hermetic {
namespace {

// As kill has it: a process, by any of its threads; the caller's group; everybody else; or a group.
bool is_addressed(const Caller& caller, const Task& task, int target) {
  if (target > 0) {
    const Task* named = caller.run.task(caller.run.ids.shown(target));
    return task.pid == (named != nullptr ? named->pid : target);
  }
  if (target == -1) return task.pid != caller.task.pid;
  return sys::call(SYS_getpgid, task.pid) == (target == 0 ? sys::call(SYS_getpgrp) : -target);
}

// Only SIGKILL ends a thread without giving it a turn first.
void prepare_victims(const Caller& caller, int target) {
  for (Task& task : caller.run.tasks()) {
    if (task.is_live() && task.holds_robust_futex && is_addressed(caller, task, target) &&
        sys::call(SYS_kill, task.pid, 0) == 0)
      abandon_robust_futexes_of(caller, task);
  }
}

void pass_on(const Caller& caller, int target, bool is_for_thread, int signal) {
  RunState& run = caller.run;
  caller.task.blocked = caller.thread.signals.blocked();
  for (Task& task : run.tasks()) {
    if (!task.is_live() || !(is_for_thread ? task.tid == target : is_addressed(caller, task, target)))
      continue;
    if (signal == SIGKILL) {
      mark_process_dying(run, task.process);
    } else if (signal == SIGSTOP) {
      // The sender itself has been stopped and continued by now.
      if (!is_addressed(caller, caller.task, is_for_thread ? task.pid : target)) note_stop(run, task.process);
    } else if (is_for_thread) {
      make_receiver(task, signal);
    } else {
      choose_receiver(run, task.process, signal);
    }
  }
}

// Otherwise they would come back to the schedule when they happened to wake.
void expect_to_continue(const Caller& caller, int target) {
  for (Task& task : caller.run.tasks()) {
    if (task.is_live() && task.is_stopped && is_addressed(caller, task, target))
      task.is_away = task.is_stopped = false;
  }
}

// The sender blocks all signals, so that it does not catch one that is meant for another of its threads.
long send_signal(const Caller& caller, const Syscall& call, uint64_t target, bool is_for_thread,
                 uint64_t number) {
  const auto signal = static_cast<int>(number);
  if (signal < 1 || signal > abi::kLastSignal) return caller.forward(call);
  if (signal == SIGKILL) prepare_victims(caller, static_cast<int>(target));
  const SignalsBlocked blocked;
  if (signal == SIGCONT) expect_to_continue(caller, static_cast<int>(target));
  const long result = caller.forward(call);
  if (result < 0) return result;
  if (!holds_token(caller.run, caller.task)) take_turn(caller);
  pass_on(caller, static_cast<int>(target), is_for_thread, signal);
  caller.run.changes++;
  take_turn(caller);
  return result;
}

long send_to_descriptor(const Caller& caller, const Syscall& call) {
  const auto fd = static_cast<int>(call.args[0]);
  const std::vector<int> pids = descriptor_facts(caller, fd, "Pid:");
  // A process's directory in /proc serves too.
  const int pid = !pids.empty() ? pids[0] : guest::resolve(caller.thread, fd, "", false).place.pid;
  return pid <= 0 ? caller.forward(call) : send_signal(caller, call, pid, false, call.args[1]);
}

long await_signal(const Caller& caller, const sys::Args& args) {
  const auto awaited = engine::read_guest<abi::SigSet>({args[0]});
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
  const Wait wait{.until = later(caller.run.now, *timeout), .retries = true, .awaited = *awaited};
  const long result = first ? *first : wait_and_retry(caller, {wait, OnSignal::Fails, -EAGAIN}, attempt);
  if (result <= 0) return result;
  virtualize(caller.run, caller.task, info);
  return store_if_asked(args[1], info) < 0 ? -EFAULT : result;
}

long await_child(const Caller& caller, bool may_wait, const Attempt& attempt) {
  if (const Answer answer = attempt()) return *answer;
  return may_wait ? wait_and_retry(caller, {{.retries = true}, OnSignal::MayRestart}, attempt) : 0;
}

long report_usage(const Caller& caller, int child, bool is_reaped, uint64_t address) {
  IdTable& ids = caller.run.ids;
  const Nanos used =
      IdTable::is_virtual(child) ? ids.entry(child).cpu_time + ids.entry(child).childrens_cpu_time : 0;
  if (is_reaped) ids.entry(caller.task.process).childrens_cpu_time += used;
  return store_if_asked(address, usage_of(used));
}

long wait4(const Caller& caller, const sys::Args& args) {
  int status = 0;
  const long pid = await_child(caller, (args[2] & WNOHANG) == 0, [&]() -> Answer {
    const long result = caller.forward({SYS_wait4, {args[0], sys::word(&status), args[2] | WNOHANG}});
    return result != 0 ? Answer{result} : std::nullopt;
  });
  if (pid <= 0) return pid;
  const int child = caller.run.ids.shown(static_cast<int>(pid));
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
    virtualize(caller.run, caller.task, info);
    if (report_usage(caller, info.si_pid, (args[3] & WNOWAIT) == 0 && info.si_code <= CLD_DUMPED, args[4]) <
        0)
      return -EFAULT;
  }
  return args[2] == 0 ? 0 : store(args[2], &info, offsetof(siginfo_t, si_status) + sizeof info.si_status);
}

// For a call whose argument `index` points to a structure with an id at `offset`.
template <typename T>
long with_real_id(const Caller& caller, Syscall call, size_t index, size_t offset) {
  const uint64_t address = call.args[index];
  auto words = engine::read_guest<std::array<int, sizeof(T) / sizeof(int)>>({address});
  if (!words) return caller.forward(call);
  int& id = (*words)[offset / sizeof(int)];
  if (const int real = caller.run.ids.real(id); std::exchange(id, real) == real) return caller.forward(call);
  call.args[index] = sys::word(words->data());
  return caller.forward(call);
}

long with_shown_id(const Caller& caller, const Syscall& call, uint64_t address,
                   int (IdTable::*shown)(int) const) {
  const long result = caller.forward(call);
  if (const auto id = result == 0 ? engine::read_guest<int>({address}) : std::nullopt)
    store(address, (caller.run.ids.*shown)(*id));
  return result;
}

// The kernel's struct pidfd_info begins so.
long process_info(const Caller& caller, const Syscall& call) {
  struct Start {
    uint64_t mask;
    uint64_t control_group;
    std::array<int, 3> ids;
    uint32_t user;
  };
  constexpr uint64_t kHasControlGroup = 4;
  const long result = caller.forward(call);
  auto info = result == 0 ? engine::read_guest<Start>({call.args[2]}) : std::nullopt;
  if (!info) return result;
  info->mask &= ~kHasControlGroup;
  info->control_group = 0;
  for (int& id : info->ids) id = caller.run.ids.shown(id);
  return store(call.args[2], *info);
}

// F_GETOWN cannot tell an error from a group.
long owner_of(const Caller& caller, uint64_t fd) {
  f_owner_ex owner{};
  if (const long error = caller.forward({SYS_fcntl, {fd, F_GETOWN_EX, sys::word(&owner)}}); error < 0)
    return error;
  return owner.type == F_OWNER_PGRP ? -caller.run.ids.shown_group(owner.pid)
                                    : caller.run.ids.shown(owner.pid);
}

// Calls that take or give an id in memory.
Answer indirect_id_syscall(const Caller& caller, const Syscall& call) {
  const sys::Args& args = call.args;
  const auto is = [&](long number, uint32_t command) {
    return call.number == number && static_cast<uint32_t>(args[1]) == command;
  };
  // PIDFD_GET_INFO, with any size.
  constexpr uint32_t kGetProcessInfo = _IOC(_IOC_READ | _IOC_WRITE, 0xff, 11, 0);
  if (call.number == SYS_ioctl && (static_cast<uint32_t>(args[1]) & ~IOCSIZE_MASK) == kGetProcessInfo)
    return process_info(caller, call);
  if (is(SYS_fcntl, F_GETOWN)) return owner_of(caller, args[0]);
  if (is(SYS_ioctl, FIOGETOWN) || is(SYS_ioctl, SIOCGPGRP)) {
    const long result = caller.forward(call);
    return result == 0 ? store(args[2], static_cast<int>(owner_of(caller, args[0]))) : result;
  }
  if (is(SYS_ioctl, TIOCSPGRP) || is(SYS_ioctl, FIOSETOWN) || is(SYS_ioctl, SIOCSPGRP))
    return with_real_id<int>(caller, call, 2, 0);
  if (is(SYS_ioctl, TIOCGPGRP)) return with_shown_id(caller, call, args[2], &IdTable::shown_group);
  if (is(SYS_ioctl, TIOCGSID)) return with_shown_id(caller, call, args[2], &IdTable::shown_session);
  if (is(SYS_fcntl, F_SETOWN_EX)) return with_real_id<f_owner_ex>(caller, call, 2, offsetof(f_owner_ex, pid));
  if (is(SYS_fcntl, F_GETOWN_EX))
    return with_shown_id(caller, call, args[2] + offsetof(f_owner_ex, pid), &IdTable::shown);
  if (is(SYS_fcntl, F_GETLK) || is(SYS_fcntl, F_OFD_GETLK))
    return with_shown_id(caller, call, args[2] + offsetof(struct flock, l_pid), &IdTable::shown);
  if (is(SYS_getsockopt, SOL_SOCKET) && static_cast<int>(args[2]) == SO_PEERCRED)
    return with_shown_id(caller, call, args[3], &IdTable::shown);
  if (call.number == SYS_capget || call.number == SYS_capset)
    return with_real_id<__user_cap_header_struct>(caller, call, 0, offsetof(__user_cap_header_struct, pid));
  return std::nullopt;
}

long shown_result(const Caller& caller, const Syscall& call, int (IdTable::*shown)(int) const) {
  const long result = caller.forward(call);
  return result < 0 ? result : (caller.run.ids.*shown)(static_cast<int>(result));
}

}  // namespace

void reveal_ids(const RunState& run, Syscall& call) {
  uint8_t ids = guest::pid_arguments(call);
  for (size_t i = 0; ids != 0; i++, ids >>= 1) {
    if ((ids & 1) != 0) call.args[i] = sys::word(run.ids.real(static_cast<int>(call.args[i])));
  }
}

Answer process_syscall(const Caller& caller, const Syscall& call) {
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
    default: return indirect_id_syscall(caller, call);
  }
}

}  // namespace skidless::hermetic
