// What a tracer's runtime does with each stop that the kernel reports.
#include <linux/futex.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/host_kernel.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/ptrace/stopped_thread.h"
#include "runtime/guest/ptrace/tracee.h"
#include "runtime/guest/ptrace/tracer.h"
#include "runtime/guest/signals/catcher.h"

namespace skidless::guest {
namespace {

using Phase = TraceStop::Phase;

// A thread may be on its way to a stop for long, as when it waits for a vfork's child.
constexpr uint64_t kSettlingNs = 200'000'000;
constexpr int kYieldsBeforeNaps = 50;
constexpr timespec kSettlingNap{.tv_nsec = 100'000};

struct Examined {
  enum class Outcome : uint8_t {
    ForGuest,
    Resumed,
    ResumedToStop,  // the guest's own stop will follow at once
    ResumedSeized,
    NotOurs,  // the calling thread is not its tracer
  };

  Outcome outcome;
  int code = 0;  // for the guest
};
using Outcome = Examined::Outcome;

long real_ptrace(int request, int tid, uint64_t address, const void* data) {
  return sys::call(SYS_ptrace, request, tid, address, data);
}

class KernelStop {
 public:
  KernelStop(int tid, int code) : tid_(tid), code_(code) {}

  Examined examine() {
    StoppedThread::outdate_all();
    if (real_ptrace(PTRACE_GETREGS, tid_, 0, &host_) != 0) return {Outcome::NotOurs, code_};
    if (!layout::is_runtimes({host_.rip}) || code_ == (SIGTRAP | 0x80)) return outside_runtime();
    switch (code_ >> 8) {
      case 0: return at_signal();
      case PTRACE_EVENT_STOP: return at_event_stop();
      case PTRACE_EVENT_FORK:
      case PTRACE_EVENT_CLONE:
      case PTRACE_EVENT_VFORK_DONE: return at_clone();
      case PTRACE_EVENT_EXEC: return resume(0, Outcome::ResumedToStop);
      default: return report_by_kernel();
    }
  }

 private:
  bool is_at_stop_routine() const { return host_.rip == sys::word(skidless_ptrace_stopped); }
  bool is_in_interrupted_call() const {
    const auto result = static_cast<long>(host_.rax);
    return HostKernel::is_end_of_guests_call({host_.rip}) && static_cast<int>(host_.orig_rax) != -1 &&
           (is_restart_code(result) || result == -EINTR);
  }

  Examined resume(int signal, Outcome outcome) const {
    sys::call(SYS_ptrace, PTRACE_CONT, tid_, 0, signal);
    return {outcome};
  }

  // The program runs natively, or is about to dump its core.
  Examined outside_runtime() const {
    siginfo_t info{};
    real_ptrace(PTRACE_GETSIGINFO, tid_, 0, &info);
    const auto notice = Notice::in(info);
    return notice && notice->kind == Notice::Kind::Injected ? resume(code_, Outcome::ResumedToStop)
                                                            : Examined{Outcome::ForGuest, code_};
  }

  // A vfork's parent cannot stop later, nor a thread that dies. Both have the guest's registers at hand.
  Examined report_by_kernel() const {
    if (auto stopped = StoppedThread::read(tid_, host_)) {
      stopped->stop.phase = Phase::ReportedByKernel;
      stopped->stop.kind = TraceStop::Kind::Trap;
      stopped->write();
    }
    return {Outcome::ForGuest, code_};
  }

  // The runtime holds its locks there.
  Examined at_clone() const {
    if (auto stopped = StoppedThread::read(tid_, host_)) {
      stopped->stop.clone_event = code_ >> 8;
      real_ptrace(PTRACE_GETEVENTMSG, tid_, 0, &stopped->stop.message);
      stopped->write();
    }
    return resume(0, Outcome::ResumedToStop);
  }

  // A call like sigsuspend may have them blocked. This also ends that call's mask.
  void open_carriers() const {
    abi::SigSet mask;
    if (!is_in_interrupted_call() || real_ptrace(PTRACE_GETSIGMASK, tid_, sizeof mask, &mask) != 0) return;
    mask = mask.without(Notice::kCarriers);
    real_ptrace(PTRACE_SETSIGMASK, tid_, sizeof mask, &mask);
  }

  // Such a stop cannot inject a signal.
  Examined notify_of_stop(Notice::Kind kind) const {
    const Notice notice{kind, static_cast<uint8_t>(code_)};
    if (send_notice(tid_, tid_, notice) != 0 && send_notice(status_field(tid_, "\nTgid:"), tid_, notice) != 0)
      return report_by_kernel();
    open_carriers();
    return resume(0, Outcome::ResumedToStop);
  }

  Examined at_event_stop() const {
    const auto stopped = is_at_stop_routine() ? StoppedThread::read(tid_, host_) : std::nullopt;
    if (stopped && stopped->stop.phase == Phase::ReportedByKernel) return {Outcome::ForGuest, code_};
    return notify_of_stop(Notice::Kind::EventStop);
  }

  Examined at_guests_stop(StoppedThread& stopped) const {
    const bool is_event_stop = stopped.stop.code >> 8 == PTRACE_EVENT_STOP;
    stopped.stop.phase = is_event_stop ? Phase::ReportedByKernel : Phase::Reported;
    stopped.write();
    if (!is_event_stop) return {Outcome::ForGuest, stopped.stop.code};
    // PTRACE_LISTEN needs a real one, which the thread makes without moving.
    real_ptrace(PTRACE_INTERRUPT, tid_, 0, nullptr);
    return resume(0, Outcome::ResumedToStop);
  }

  Examined pass_notice(Notice notice, const siginfo_t& info) const {
    const bool is_ours_alone = notice.kind >= Notice::Kind::Attached;
    if (is_in_interrupted_call()) {
      open_carriers();
      const auto result = static_cast<long>(host_.rax);
      // Nothing would have interrupted the call when the thread was seized.
      if (result != -EINTR || notice.kind == Notice::Kind::Seized)
        notice.set_restart_code(result != -EINTR ? result : kRestartNoHand);
      sys::call(SYS_ptrace, PTRACE_POKEUSER, tid_, offsetof(user_regs_struct, rax), -EINTR);
    }
    const siginfo_t marked = notice.put_in(info);
    real_ptrace(PTRACE_SETSIGINFO, tid_, 0, &marked);
    if (notice.kind == Notice::Kind::Seized) return resume(marked.si_signo, Outcome::ResumedSeized);
    return resume(marked.si_signo, is_ours_alone && notice.kind != Notice::Kind::Attached
                                       ? Outcome::Resumed
                                       : Outcome::ResumedToStop);
  }

  Examined at_signal() const {
    if (code_ == SIGTRAP && is_at_stop_routine()) {
      auto stopped = StoppedThread::read(tid_, host_);
      if (stopped && (stopped->stop.phase == Phase::Stopping || stopped->stop.phase == Phase::Reported))
        return at_guests_stop(*stopped);
      if (!stopped) return {Outcome::ForGuest, code_};
    }
    siginfo_t info{};
    if (real_ptrace(PTRACE_GETSIGINFO, tid_, 0, &info) != 0) return notify_of_stop(Notice::Kind::GroupStop);
    if (const auto notice = Notice::in(info)) {
      if (notice->kind == Notice::Kind::Injected) return resume(code_, Outcome::ResumedToStop);
      return notice->kind == Notice::Kind::Forward ? resume(code_, Outcome::Resumed)
                                                   : pass_notice(*notice, info);
    }
    if (is_own_timer(info))
      return code_ == SIGBUS ? pass_notice({Notice::Kind::Wake}, info) : resume(code_, Outcome::Resumed);
    // The runtime will tell the guest's faults from its own. An exception ends no call.
    if (is_exception(info, host_.rip, host_.rcx) && !is_at_stop_routine())
      return resume(code_,
                    engine::CodeCache::contains({host_.rip}) ? Outcome::ResumedToStop : Outcome::Resumed);
    return pass_notice({Notice::Kind::Signal, static_cast<uint8_t>(code_)}, info);
  }

  int tid_;
  int code_;
  user_regs_struct host_{};
};

// Any thread of a process may wait for a tracee, but only one may make requests.
struct Forwarding {
  std::atomic<int> waiter = 0;
  std::atomic<int> is_asked = 0;
  int tid = 0;
  int code = 0;
  Examined answer{};
};
constinit Forwarding forwarding;

Examined ask_tracer(Thread& thread, int tracer, int tid, int code) {
  for (int none = 0; !forwarding.waiter.compare_exchange_strong(none, thread.tid); none = 0)
    sys::call(SYS_sched_yield);
  forwarding.tid = tid;
  forwarding.code = code;
  forwarding.answer = {Outcome::NotOurs, code};
  forwarding.is_asked = 1;
  // It may have ended, or have the notice blocked for a while.
  constexpr timespec kPatience{.tv_nsec = 20'000'000};
  while (forwarding.is_asked != 0 && send_notice(thread.process->pid, tracer, {Notice::Kind::Forward}) == 0)
    sys::call(SYS_futex, &forwarding.is_asked, FUTEX_WAIT, 1, &kPatience);
  forwarding.is_asked = 0;
  const Examined answer = forwarding.answer;
  forwarding.waiter = 0;
  return answer;
}

Examined examine_stop(Thread& thread, int tid, int code) {
  if (!may_trace(tid)) return {Outcome::NotOurs, code};
  const Examined examined = KernelStop(tid, code).examine();
  if (examined.outcome != Outcome::NotOurs) return examined;
  const int tracer = status_field(tid, "\nTracerPid:");
  return tracer != 0 && tracer != thread.tid ? ask_tracer(thread, tracer, tid, code) : examined;
}

bool is_for_guest(Outcome outcome) { return outcome == Outcome::ForGuest || outcome == Outcome::NotOurs; }

// It leaves the guest's stop for the guest's own wait.
void settle(Thread& thread, int tid, bool expects_stop, Outcome enough) {
  const uint64_t end = monotonic_time() + kSettlingNs;
  for (int tries = 0; monotonic_time() < end; tries++) {
    siginfo_t info{};
    if (sys::call(SYS_waitid, P_PID, tid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL, nullptr) !=
        0)
      return;
    if (info.si_pid != 0) {
      if (info.si_code != CLD_TRAPPED) return;
      const Outcome outcome = examine_stop(thread, tid, info.si_status).outcome;
      if (is_for_guest(outcome) || outcome == enough) return;
      expects_stop |= outcome == Outcome::ResumedToStop;
    } else if (!expects_stop) {
      return;
    } else {
      tries < kYieldsBeforeNaps ? sys::call(SYS_sched_yield)
                                : sys::call(SYS_nanosleep, &kSettlingNap, nullptr);
    }
  }
}

// Returns the code for the guest, or nothing if it must wait again.
std::optional<int> filter_stop(Thread& thread, int tid, int code, uint64_t options) {
  const Examined examined = examine_stop(thread, tid, code);
  if (is_for_guest(examined.outcome)) return examined.code;
  // A SIGCHLD has promised the guest a stop.
  if ((options & WNOHANG) != 0 && examined.outcome == Outcome::ResumedToStop)
    settle(thread, tid, true, Outcome::ForGuest);
  return {};
}

long wait_for_status(Thread& thread, Syscall call) {
  int status = 0;
  const GuestAddr to{std::exchange(call.args[1], sys::word(&status))};
  while (true) {
    const long result = thread.perform(call);
    if (result <= 0) return result;
    if (WIFSTOPPED(status)) {
      const auto code = filter_stop(thread, static_cast<int>(result), status >> 8, call.args[2]);
      if (!code) continue;
      status = W_STOPCODE(*code);
    }
    return to.raw == 0 || engine::write_guest(to, status) ? result : -EFAULT;
  }
}

long wait_for_info(Thread& thread, Syscall call) {
  siginfo_t own{};
  if (call.args[2] == 0) call.args[2] = sys::word(&own);
  while (true) {
    if (const long result = thread.perform(call); result != 0) return result;
    siginfo_t info{};
    constexpr size_t kStatus = offsetof(siginfo_t, si_status);
    if (!engine::read_guest({call.args[2]}, &info, kStatus + sizeof(int)) || info.si_code != CLD_TRAPPED)
      return 0;
    if (const auto code = filter_stop(thread, info.si_pid, info.si_status, call.args[3]))
      return engine::write_guest({call.args[2] + kStatus}, *code) ? 0 : -EFAULT;
  }
}

}  // namespace

long sys_wait(Thread& thread, const Syscall& call) {
  if (!thread.machine.is_scheduled_by_kernel) return thread.perform(call);
  return call.number == SYS_wait4 ? wait_for_status(thread, call) : wait_for_info(thread, call);
}

void settle_tracee(Thread& thread, int tid) { settle(thread, tid, false, Outcome::ForGuest); }

void settle_seized(Thread& thread, int tid) { settle(thread, tid, true, Outcome::ResumedSeized); }

bool take_forwarded_stop(const siginfo_t& info) {
  const auto notice = Notice::in(info);
  if (!notice || notice->kind != Notice::Kind::Forward) return false;
  if (forwarding.is_asked == 0) return true;
  forwarding.answer = KernelStop(forwarding.tid, forwarding.code).examine();
  forwarding.is_asked = 0;
  sys::call(SYS_futex, &forwarding.is_asked, FUTEX_WAKE, 1);
  return true;
}

}  // namespace skidless::guest
