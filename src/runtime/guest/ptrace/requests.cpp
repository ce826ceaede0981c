// A tracer's requests. Those for memory and for vector registers go to the kernel as they are.
#include <asm/prctl.h>
#include <elf.h>
#include <linux/audit.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <cstring>

#include "runtime/engine/guest_memory.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/memory/outside_writes.h"
#include "runtime/guest/ptrace/stopped_thread.h"
#include "runtime/guest/ptrace/tracer.h"
#include "runtime/guest/syscalls/dispatch.h"
#include "runtime/guest/syscalls/proc_files.h"

namespace skidless::guest {
namespace {

using Mode = TraceControls::Mode;

constexpr uint64_t kSettableFlags = x86::flag::kArithmetic | x86::flag::kTrap | x86::flag::kDirection |
                                    x86::flag::kResume | x86::flag::kAlignmentCheck;
constexpr uint64_t kDebugStatusAtRest = 0xffff'0ff0;
constexpr size_t kDebugRegistersOffset = offsetof(user, u_debugreg);

bool are_valid(const DebugRegisters& debug) {
  for (size_t index = 0; index < DebugRegisters::kCount; index++) {
    const GuestRange range = debug.range(index);
    if (range.start >= layout::kUserEnd) return false;
    if (!debug.is_enabled(index)) continue;
    if (debug.access(index) == DebugRegisters::Access::Port || range.start.raw % range.size() != 0 ||
        (debug.access(index) == DebugRegisters::Access::Execute && range.size() != 1))
      return false;
  }
  return true;
}

class Request {
 public:
  Request(Thread& tracer, const Syscall& call, StoppedThread& tracee)
      : tracer_(tracer), call_(call), address_(call.args[2]), data_{call.args[3]}, tracee_(tracee) {}

  long serve() {
    switch (call_.args[0]) {
      case PTRACE_GETREGS: return give(registers());
      case PTRACE_SETREGS: return set_registers(data_, sizeof(user_regs_struct));
      case PTRACE_GETREGSET:
      case PTRACE_SETREGSET:
        return static_cast<uint32_t>(address_) == NT_PRSTATUS ? register_set() : pass_on();
      case PTRACE_PEEKUSER: return peek_user();
      case PTRACE_POKEUSER: return poke_user();
      case PTRACE_ARCH_PRCTL: return segment_base();
      case PTRACE_GETSIGINFO:
      case PTRACE_SETSIGINFO: return signal_info();
      case PTRACE_GETEVENTMSG: return is_kernels() ? pass_on() : give(stop().message);
      case PTRACE_GETSIGMASK: return address_ == sizeof(abi::SigSet) ? give(stop().mask) : -EINVAL;
      case PTRACE_SETSIGMASK: return set_signal_mask();
      case PTRACE_GET_SYSCALL_INFO: return syscall_info();
      case PTRACE_SETOPTIONS: return set_options();
      case PTRACE_CONT:
      case PTRACE_DETACH: return resume(Mode::Continue);
      case PTRACE_SYSCALL: return resume(Mode::Syscall);
      case PTRACE_SINGLESTEP: return resume(Mode::Step);
      case PTRACE_SYSEMU: return resume(Mode::Emulate);
      case PTRACE_SYSEMU_SINGLESTEP: return resume(Mode::EmulateStep);
      case PTRACE_SINGLEBLOCK: return refuse("PTRACE_SINGLEBLOCK", "a tracee steps by instructions");
      case kSetSyscallInfo: return refuse("PTRACE_SET_SYSCALL_INFO", "set the registers instead");
      default: return pass_on();
    }
  }

 private:
  static constexpr uint64_t kSetSyscallInfo = 0x4212;

  TraceStop& stop() { return tracee_.stop; }
  bool is_kernels() const { return tracee_.stop.phase == TraceStop::Phase::ReportedByKernel; }
  int tid() const { return static_cast<int>(call_.args[1]); }
  user_regs_struct registers() const { return as_user_regs(tracee_.registers, tracee_.stop.syscall); }
  long pass_on() { return tracer_.perform(call_); }

  template <typename T>
  long give(const T& value) const {
    return engine::write_guest(data_, value) ? 0 : -EFAULT;
  }

  long refuse(std::string_view what, std::string_view reason) {
    tracer_.machine.refuse(what, reason);
    return -EIO;
  }

  long set_registers(const user_regs_struct& r) {
    if (r.fs_base >= layout::kUserEnd.raw || r.gs_base >= layout::kUserEnd.raw) return -EIO;
    if (static_cast<uint16_t>(r.cs) != abi::Sigcontext::kUserCode)
      return refuse("another code segment for a tracee", "skidless runs 64-bit code only");
    const uint64_t flags = (tracee_.registers.flags & ~kSettableFlags) | (r.eflags & kSettableFlags);
    tracee_.registers = {{r.rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi, r.r8, r.r9, r.r10, r.r11,
                          r.r12, r.r13, r.r14, r.r15},
                         flags,
                         r.fs_base,
                         r.gs_base,
                         {r.rip}};
    stop().syscall = r.orig_rax;
    return tracee_.write();
  }

  long set_registers(GuestAddr from, size_t size) {
    user_regs_struct wanted = registers();
    return engine::read_guest(from, &wanted, size) ? set_registers(wanted) : -EFAULT;
  }

  long register_set() {
    const auto vector = engine::read_guest<iovec>(data_);
    if (!vector) return -EFAULT;
    if (vector->iov_len % sizeof(uint64_t) != 0) return -EINVAL;
    const GuestAddr place{sys::word(vector->iov_base)};
    const size_t size = std::min(vector->iov_len, sizeof(user_regs_struct));
    if (!engine::write_guest(data_ + offsetof(iovec, iov_len), size)) return -EFAULT;
    if (call_.args[0] == PTRACE_SETREGSET) return set_registers(place, size);
    const user_regs_struct shown = registers();
    return engine::write_guest(place, &shown, size) ? 0 : -EFAULT;
  }

  using Words = std::array<uint64_t, sizeof(user_regs_struct) / sizeof(uint64_t)>;

  long peek_user() {
    if (address_ % sizeof(uint64_t) != 0 || address_ >= sizeof(user)) return -EIO;
    if (address_ < sizeof(Words)) return give(std::bit_cast<Words>(registers())[address_ / sizeof(uint64_t)]);
    const DebugRegisters& debug = stop().debug;
    const uint64_t number = (address_ - kDebugRegistersOffset) / sizeof(uint64_t);
    if (number < DebugRegisters::kCount) return give(debug.addresses[number]);
    if (number == 6) return give(debug.status ^ kDebugStatusAtRest);
    return give(number == 7 ? debug.control : 0);
  }

  long poke_user() {
    if (address_ % sizeof(uint64_t) != 0) return -EIO;
    if (address_ < sizeof(Words)) {
      auto words = std::bit_cast<Words>(registers());
      words[address_ / sizeof(uint64_t)] = data_.raw;
      return set_registers(std::bit_cast<user_regs_struct>(words));
    }
    DebugRegisters& debug = stop().debug;
    const uint64_t number = (address_ - kDebugRegistersOffset) / sizeof(uint64_t);
    if (number < DebugRegisters::kCount) {
      debug.addresses[number] = data_.raw;
    } else if (number == 6) {
      debug.status = data_.raw ^ kDebugStatusAtRest;
    } else if (number == 7) {
      debug.control = data_.raw;
    } else {
      return -EIO;
    }
    return are_valid(debug) ? tracee_.write() : -EINVAL;
  }

  long segment_base() {
    const auto code = static_cast<int>(data_.raw);
    uint64_t& base =
        code == ARCH_SET_FS || code == ARCH_GET_FS ? tracee_.registers.fs_base : tracee_.registers.gs_base;
    if (code == ARCH_GET_FS || code == ARCH_GET_GS)
      return engine::write_guest({address_}, base) ? 0 : -EFAULT;
    if (code != ARCH_SET_FS && code != ARCH_SET_GS) return -EINVAL;
    if (address_ >= layout::kUserEnd.raw) return -EPERM;
    base = address_;
    return tracee_.write();
  }

  long signal_info() {
    if (is_kernels()) return pass_on();
    if (stop().kind == TraceStop::Kind::Group) return -EINVAL;
    if (call_.args[0] == PTRACE_GETSIGINFO) return give(stop().info);
    // The kernel keeps no more of it.
    constexpr size_t kKeptSize = 48;
    stop().info = {};
    return engine::read_guest(data_, &stop().info, kKeptSize) ? tracee_.write() : -EFAULT;
  }

  long set_signal_mask() {
    if (address_ != sizeof(abi::SigSet)) return -EINVAL;
    const auto mask = engine::read_guest<abi::SigSet>(data_);
    if (!mask) return -EFAULT;
    stop().blocked = stop().mask = mask->without(abi::kUnblockable);
    stop().mask_is_new = true;
    // Until the thread has taken it over, no signal may come by the old one.
    const abi::SigSet meanwhile = abi::SigSet::all().without(kFaultSignals);
    sys::call(SYS_ptrace, PTRACE_SETSIGMASK, tid(), sizeof meanwhile, &meanwhile);
    return tracee_.write();
  }

  long syscall_info() {
    const x86::Registers& r = tracee_.registers;
    __ptrace_syscall_info info{.arch = stop().is_i386 ? AUDIT_ARCH_I386 : AUDIT_ARCH_X86_64,
                               .instruction_pointer = r.pc.raw,
                               .stack_pointer = r[x86::Reg::Rsp]};
    size_t size = offsetof(__ptrace_syscall_info, entry);
    const bool is_seccomp = stop().kind == TraceStop::Kind::Seccomp;
    const bool is_marked = (stop().code & 0x80) != 0;
    if (is_seccomp || (is_marked && stop().kind == TraceStop::Kind::Entry)) {
      const Syscall call = syscall_in(r, stop().syscall, {stop().is_i386});
      info.op = is_seccomp ? PTRACE_SYSCALL_INFO_SECCOMP : PTRACE_SYSCALL_INFO_ENTRY;
      info.seccomp = {.nr = static_cast<uint64_t>(call.number),
                      .ret_data = static_cast<uint32_t>(stop().message)};
      std::ranges::copy(call.args, info.seccomp.args);
      size += sizeof info.entry + (is_seccomp ? sizeof info.seccomp.ret_data : 0);
    } else if (is_marked && stop().kind == TraceStop::Kind::Exit) {
      const auto result = static_cast<long>(r[x86::Reg::Rax]);
      info.op = PTRACE_SYSCALL_INFO_EXIT;
      info.exit = {result, static_cast<uint8_t>(sys::failed(result))};
      size += sizeof info.exit.rval + sizeof info.exit.is_error;
    }
    return engine::write_guest(data_, &info, std::min(size, address_)) ? static_cast<long>(size) : -EFAULT;
  }

  long set_options() {
    if (const long error = pass_on(); error != 0) return error;
    stop().controls.options = static_cast<uint32_t>(data_.raw);
    return tracee_.write();
  }

  long resume(Mode mode) {
    if (data_.raw > abi::kLastSignal) return -EIO;
    TraceStop& state = stop();
    const bool detaches = call_.args[0] == PTRACE_DETACH;
    state.injected = static_cast<int>(data_.raw);
    if (state.injected != 0 && state.injected != state.info.si_signo) {
      state.info = {};
      state.info.si_signo = state.injected;
      state.info.si_pid = tracer_.tid;
      state.info.si_uid = static_cast<uid_t>(sys::call(SYS_getuid));
    }
    // The guest has had the stop that the kernel is about to make.
    if (!is_kernels() && state.code >> 8 == PTRACE_EVENT_EXIT)
      sys::call(SYS_ptrace, PTRACE_SETOPTIONS, tid(), 0, state.controls.options & ~PTRACE_O_TRACEEXIT);
    state.controls.is_traced = true;
    state.controls.mode = mode;
    if (detaches) state.controls = {};
    state.phase = TraceStop::Phase::Resumed;
    // A thread that is dying may have no memory left.
    tracee_.write();
    return sys::call(SYS_ptrace, detaches ? PTRACE_DETACH : PTRACE_CONT, tid(), 0, 0);
  }

  Thread& tracer_;
  const Syscall& call_;
  uint64_t address_;
  GuestAddr data_;
  StoppedThread& tracee_;
};

long attach(Thread& thread, const Syscall& call) {
  const auto tid = static_cast<int>(call.args[1]);
  const long result = thread.perform(call);
  if (result != 0 || !runs_runtime(thread, tid)) return result;
  const bool seizes = call.args[0] == PTRACE_SEIZE;
  send_notice(status_field(tid, "\nTgid:"), tid, {seizes ? Notice::Kind::Seized : Notice::Kind::Attached},
              seizes ? static_cast<uint32_t>(call.args[3]) : 0);
  // The guest expects no stop, so it may not wait for this one.
  if (seizes) settle_seized(thread, tid);
  return 0;
}

long trace_me(Thread& thread, const Syscall& call) {
  const long result = thread.perform(call);
  if (result == 0 && runs_runtime(thread, static_cast<int>(sys::call(SYS_getppid))))
    thread.tracee.controls() = {.is_traced = true};
  return result;
}

}  // namespace

long serve_ptrace(Thread& thread, const Syscall& call) {
  const auto tid = static_cast<int>(call.args[1]);
  switch (call.args[0]) {
    case PTRACE_TRACEME: return trace_me(thread, call);
    case PTRACE_ATTACH:
    case PTRACE_SEIZE: return attach(thread, call);
    case PTRACE_KILL:
    case PTRACE_INTERRUPT: return thread.perform(call);
    default: break;
  }
  std::unique_ptr<StoppedThread>& tracee = thread.last_tracee;
  if (!tracee || !tracee->is_current_for(tid)) {
    auto found = StoppedThread::reported(tid);
    if (!found) {
      settle_tracee(thread, tid);
      found = StoppedThread::reported(tid);
    }
    // It is not stopped, or it runs natively.
    if (!found) return thread.perform(call);
    tracee = std::make_unique<StoppedThread>(*found);
  }
  if (call.args[0] == PTRACE_POKETEXT || call.args[0] == PTRACE_POKEDATA) announce_writes_to(tid, false);
  const long result = Request(thread, call, *tracee).serve();
  // The copy may have half of the change.
  if (result < 0) tracee.reset();
  return result;
}

}  // namespace skidless::guest
