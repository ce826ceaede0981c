#include "runtime/guest/host_kernel.h"

#include <sched.h>
#include <sys/time.h>

#include <ctime>

#include "runtime/engine/guest_memory.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/syscalls/handlers.h"

namespace skidless::guest {

extern "C" {
long skidless_guarded_syscall(long number, const uint64_t* args, const std::atomic<uint32_t>* holding);
extern const std::byte skidless_guarded_syscall_check[];
extern const std::byte skidless_guarded_syscall_done[];
}

namespace {

template <typename T>
bool store_unless_null(uint64_t address, const T& value) {
  return address == 0 || engine::write_guest(GuestAddr{address}, value);
}

// Goes through the host's vDSO. Whatever that cannot do is left to the real call.
std::optional<long> without_syscall(const Syscall& call) {
  const sys::Args& args = call.args;
  switch (call.number) {
    case SYS_clock_gettime: {
      timespec now{};
      if (clock_gettime(static_cast<clockid_t>(args[0]), &now) == 0 &&
          engine::write_guest(GuestAddr{args[1]}, now))
        return 0;
      break;
    }
    case SYS_gettimeofday: {
      timeval now{};
      if (args[1] == 0 && gettimeofday(&now, nullptr) == 0 && store_unless_null(args[0], now)) return 0;
      break;
    }
    case SYS_time:
      if (const time_t now = time(nullptr); store_unless_null(args[0], now)) return now;
      break;
    case SYS_getcpu: {
      unsigned cpu = 0;
      unsigned node = 0;
      if (getcpu(&cpu, &node) == 0 && store_unless_null(args[0], cpu) && store_unless_null(args[1], node))
        return 0;
      break;
    }
    default: break;
  }
  return std::nullopt;
}

void cancel_between(ucontext_t& context, const std::byte* check, const std::byte* end) {
  greg_t* saved = context.uc_mcontext.gregs;
  const auto done = reinterpret_cast<greg_t>(end);
  if (saved[REG_RIP] < reinterpret_cast<greg_t>(check) || saved[REG_RIP] >= done) return;
  // Only the syscall instruction puts its own end in %rcx.
  saved[REG_RAX] = saved[REG_RCX] == done ? kRestart : kNotStarted;
  saved[REG_RIP] = done;
}

}  // namespace

void HostKernel::perform(Thread& thread, Syscall& call) {
  if (call.number == SYS_ptrace && !thread.machine.is_scheduled_by_kernel) {
    call.result = perform_ptrace(thread, call);
    return;
  }
  const MemoryLimitsInForce limits(thread, call.number);
  if (call.origin == Syscall::Origin::Guest) {
    call.result = skidless_guarded_syscall(call.number, call.args.data(), &thread.signals.holding);
    return;
  }
  const auto result = call.origin == Syscall::Origin::Vdso ? without_syscall(call) : std::nullopt;
  call.result = result ? *result : sys::invoke(call.number, call.args);
}

std::optional<uint64_t> HostKernel::direct_call_in(const ucontext_t& context) {
  const greg_t* saved = context.uc_mcontext.gregs;
  if (sys::word(saved[REG_RIP]) != sys::word(engine::skidless_direct_syscall_done) ||
      saved[REG_RAX] == kNotStarted || saved[REG_RAX] == kRestart)
    return {};
  return *reinterpret_cast<const uint64_t*>(saved[REG_RSP]);
}

bool HostKernel::is_end_of_guests_call(HostAddr pc) {
  return pc.raw == sys::word(skidless_guarded_syscall_done) ||
         pc.raw == sys::word(engine::skidless_direct_syscall_done);
}

void HostKernel::cancel_call(ucontext_t& context) {
  cancel_between(context, skidless_guarded_syscall_check, skidless_guarded_syscall_done);
  cancel_between(context, engine::skidless_direct_syscall_check, engine::skidless_direct_syscall_done);
}

}  // namespace skidless::guest
