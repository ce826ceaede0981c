#include "runtime/guest/signals/cpu_timer.h"

#include <ctime>

#include "base/sys.h"
#include "common/abi/signal.h"

namespace skidless::guest {

long CpuTimer::start(uint64_t period_ns, Listener& listener) {
  listener_ = &listener;
  sigevent event{.sigev_value = {.sival_ptr = this}, .sigev_signo = SIGFPE, .sigev_notify = SIGEV_THREAD_ID};
  event._sigev_un._tid = static_cast<pid_t>(sys::call(SYS_gettid));
  int id = 0;
  if (const long error = sys::call(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &id); error < 0)
    return error;
  id_ = id;
  constexpr uint64_t kPerSecond = 1'000'000'000;
  const timespec period{static_cast<time_t>(period_ns / kPerSecond),
                        static_cast<long>(period_ns % kPerSecond)};
  const itimerspec setting{period, period};
  return sys::call(SYS_timer_settime, id, 0, &setting, nullptr);
}

void CpuTimer::stop() {
  if (id_) sys::call(SYS_timer_delete, *std::exchange(id_, std::nullopt));
}

bool CpuTimer::catches(const siginfo_t& info, ucontext_t& context, engine::Cpu& cpu,
                       const engine::CodeCache& cache) {
  if (info.si_signo != SIGFPE || info.si_code != SI_TIMER || info.si_value.sival_ptr != this) return false;
  if (has_ticked_) return true;
  const greg_t* saved = context.uc_mcontext.gregs;
  const HostAddr pc{static_cast<uint64_t>(saved[REG_RIP])};
  if (engine::CodeCache::contains(pc)) {
    tick_ = Tick::InTranslatedCode;
    if (const auto position = cache.position_at(pc); position && position->is_in_row) {
      x86::Registers registers{.pc = position->pc};
      registers[x86::Reg::Rsp] = saved[REG_RSP];
      registers[x86::Reg::Rbp] = saved[REG_RBP];
      // The listener may read guest memory that is not there.
      sys::call(SYS_rt_sigprocmask, SIG_UNBLOCK, &abi::kAccessFaults, nullptr, sizeof(abi::SigSet));
      listener_->ticked_at(registers);
    }
  } else {
    // Only the syscall instruction puts its own end in %rcx.
    tick_ = saved[REG_RCX] == saved[REG_RIP] ? Tick::InKernel : Tick::InRuntime;
  }
  has_ticked_ = true;
  cpu.interrupt_from_handler(context);
  return true;
}

std::optional<CpuTimer::Tick> CpuTimer::take_tick() {
  if (!has_ticked_) return std::nullopt;
  const Tick tick = tick_;
  has_ticked_ = false;
  return tick;
}

}  // namespace skidless::guest
