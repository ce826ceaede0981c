// Runs a thread off the timeline, as a function that the debugger calls does. Nothing that it does
// reaches beyond the process.
#include <fmt/core.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "runtime/engine/guest_memory.h"
#include "runtime/guest/execution.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/outside_results.h"
#include "runtime/tools/inspect/requests.h"
#include "runtime/tools/inspect/slice.h"

namespace skidless::inspect {
namespace {

using engine::Stop;
using replay_rpc::Hit;
using x86::Reg;

constexpr uint64_t kLongestWrite = 64 * kKiB;

class Diversion {
 public:
  Diversion(guest::Thread& thread, const Points& points)
      : thread_(thread), cpu_(thread.cpu), points_(points) {}

  void go_on(bool steps);
  replay_rpc::Ran& ran() { return ran_; }

 private:
  void stop(Hit::Kind kind, int signal = 0, GuestAddr address = {}) {
    ran_.hit = {kind, 0, static_cast<uint32_t>(thread_.tid), signal};
    ran_.hit.signal_arguments[0] = address.raw;
    ran_.is_over = true;
  }
  std::nullopt_t give_up(std::string_view why) {
    ran_.output += fmt::format("skidless: the throwaway copy cannot go on: it {}\n", why);
    stop(Hit::Kind::Signal, SIGSTOP);
    return std::nullopt;
  }
  void perform(const Stop& trap);
  // Nothing if the thread must stop before it.
  std::optional<long> system_call(long number, const sys::Args& args);
  long print(uint64_t fd, GuestAddr from, uint64_t size);
  long print_pieces(const sys::Args& args);
  long change_memory(long number, const sys::Args& args);

  guest::Thread& thread_;
  engine::Cpu& cpu_;
  const Points& points_;
  replay_rpc::Ran ran_;
  bool is_at_check_ = false;
};

long Diversion::print(uint64_t fd, GuestAddr from, uint64_t size) {
  if (fd != STDOUT_FILENO && fd != STDERR_FILENO) return -EBADF;
  const std::string bytes = readable_bytes(GuestRange::sized(from, std::min(size, kLongestWrite)));
  ran_.output += bytes;
  return bytes.empty() && size != 0 ? -EFAULT : static_cast<long>(bytes.size());
}

long Diversion::print_pieces(const sys::Args& args) {
  long total = 0;
  for (uint64_t i = 0; i < std::min<uint64_t>(args[2], UIO_MAXIOV); i++) {
    const auto piece = engine::read_guest<iovec>({args[1] + i * sizeof(iovec)});
    if (!piece) return total > 0 ? total : -EFAULT;
    const long printed = print(args[0], {sys::word(piece->iov_base)}, piece->iov_len);
    if (printed < 0) return total > 0 ? total : printed;
    total += printed;
    if (static_cast<size_t>(printed) != piece->iov_len) break;
  }
  return total;
}

long Diversion::change_memory(long number, const sys::Args& args) {
  guest::AddressSpace& space = thread_.machine.space;
  if (number == SYS_munmap) return space.unmap(thread_, {args[0]}, args[1]);
  if (number == SYS_mprotect) return space.protect(thread_, {number, args, guest::Syscall::Origin::Runtime});
  if ((args[3] & MAP_ANONYMOUS) == 0) return -ENODEV;
  return space.map(thread_, {{args[0]}, args[1], static_cast<int>(args[2]), static_cast<int>(args[3])});
}

std::optional<long> Diversion::system_call(long number, const sys::Args& args) {
  switch (number) {
    case SYS_write: return print(args[0], {args[1]}, args[2]);
    case SYS_writev: return print_pieces(args);
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mprotect: return change_memory(number, args);
    case SYS_brk:  // it fails, and malloc turns to mmap
    case SYS_rt_sigprocmask: return 0;
    case SYS_getpid: return thread_.process->pid;
    case SYS_gettid: return thread_.tid;
    case SYS_clock_gettime:
    case SYS_gettimeofday:
    case SYS_time: return sys::invoke(number, args);
    case SYS_futex: {
      const uint64_t command = args[1] & FUTEX_CMD_MASK;
      if (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET && command != FUTEX_LOCK_PI) return 0;
      return give_up("waits for another thread");
    }
    case SYS_kill:
    case SYS_tkill:
    case SYS_tgkill: return give_up("sends a signal");
    case SYS_exit:
    case SYS_exit_group: return give_up("exits");
    default: return -ENOSYS;
  }
}

void Diversion::perform(const Stop& trap) {
  x86::Registers& r = cpu_.registers;
  if (trap.trap.kind == x86::TrapKind::Syscall) {
    const auto result = system_call(static_cast<int32_t>(r[Reg::Rax]), {r[Reg::Rdi], r[Reg::Rsi], r[Reg::Rdx],
                                                                        r[Reg::R10], r[Reg::R8], r[Reg::R9]});
    if (!result) return;
    r[Reg::Rax] = *result;
  } else if (!guest::supply_outside_result(thread_, trap.trap)) {
    return stop(Hit::Kind::Signal, trap.trap.kind == x86::TrapKind::Interrupt ? SIGTRAP : SIGSEGV);
  }
  cpu_.retire(trap);
}

void Diversion::go_on(bool steps) {
  const Stop stopped =
      guest::run_to_stop(thread_, cpu_.retired() + (steps || is_at_check_ ? 1 : Slice::kInstructions));
  is_at_check_ = stopped.reason == Stop::Reason::DebugCheck;
  if (stopped.reason == Stop::Reason::Trap) perform(stopped);
  if (ran_.is_over) return;
  // gdb has a called function return to a breakpoint on the stack, where fetching faults.
  if (points_.breaks_at(cpu_.registers) && !steps) return stop(Hit::Kind::Breakpoint);
  if (stopped.reason == Stop::Reason::Fault)
    return stop(Hit::Kind::Signal, stopped.fault.signal, stopped.fault.address);
  if (steps) stop(Hit::Kind::Step);
}

}  // namespace

replay_rpc::Ran run_diversion(guest::Thread& thread, const Points& points, bool steps) {
  const Slice slice;
  Diversion diversion(thread, points);
  do {
    diversion.go_on(steps);
  } while (!diversion.ran().is_over && !slice.is_over());
  return std::move(diversion.ran());
}

}  // namespace skidless::inspect
