#include "runtime/guest/ptrace/stopped_thread.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/number.h"
#include "base/text.h"
#include "runtime/engine/scratch.h"
#include "runtime/guest/memory/areas.h"
#include "runtime/guest/thread.h"

namespace skidless::guest {

long StoppedThread::transfer(long number) const {
  const auto piece = [](const auto& object) {
    return iovec{const_cast<void*>(static_cast<const void*>(&object)), sizeof object};
  };
  const std::array here{piece(stop), piece(registers)};
  const std::array there{piece(thread_->tracee.stop), piece(thread_->cpu.registers)};
  const long size = sys::call(number, tid_, here.data(), here.size(), there.data(), there.size(), 0);
  return size == sizeof stop + sizeof registers ? 0 : -ESRCH;
}

std::optional<StoppedThread> StoppedThread::read(int tid, const user_regs_struct& host) {
  if (!own_memory::kRange.contains(GuestAddr{host.gs_base})) return {};
  StoppedThread stopped;
  stopped.tid_ = tid;
  const uint64_t owner = host.gs_base + SCRATCH_BASE + offsetof(engine::Scratch, owner);
  if (sys::call(SYS_ptrace, PTRACE_PEEKDATA, tid, owner, &stopped.thread_) != 0 ||
      stopped.thread_ == nullptr || stopped.transfer(SYS_process_vm_readv) != 0)
    return {};
  return stopped;
}

std::optional<StoppedThread> StoppedThread::reported(int tid) {
  user_regs_struct host{};
  if (!may_trace(tid) || sys::call(SYS_ptrace, PTRACE_GETREGS, tid, 0, &host) != 0) return {};
  auto stopped = read(tid, host);
  const bool is_reported = stopped && (stopped->stop.phase == TraceStop::Phase::Reported ||
                                       stopped->stop.phase == TraceStop::Phase::ReportedByKernel);
  return is_reported ? stopped : std::nullopt;
}

bool StoppedThread::is_current_for(int tid) const {
  uint64_t unused = 0;
  return tid == tid_ && generation_ == generation && stop.phase != TraceStop::Phase::Resumed &&
         sys::call(SYS_ptrace, PTRACE_GETEVENTMSG, tid, 0, &unused) == 0;
}

long StoppedThread::write() const { return transfer(SYS_process_vm_writev); }

bool may_trace(int tid) {
  static constinit std::atomic<bool> has_met_a_tracee = false;
  // Without /proc, there is no telling.
  if (!has_met_a_tracee &&
      (status_field(tid, "\nTracerPid:") != 0 || sys::call(SYS_access, "/proc/self", F_OK) != 0))
    has_met_a_tracee = true;
  return has_met_a_tracee;
}

user_regs_struct as_user_regs(const x86::Registers& registers, uint64_t syscall) {
  using enum x86::Reg;
  const x86::Registers& r = registers;
  return {r[R15],    r[R14],   r[R13],
          r[R12],    r[Rbp],   r[Rbx],
          r[R11],    r[R10],   r[R9],
          r[R8],     r[Rax],   r[Rcx],
          r[Rdx],    r[Rsi],   r[Rdi],
          syscall,   r.pc.raw, abi::Sigcontext::kUserCode,
          r.flags,   r[Rsp],   abi::Sigcontext::kUserData,
          r.fs_base, r.gs_base};
}

int status_field(int tid, std::string_view key) {
  std::array<char, 32> path{};
  fmt::format_to_n(path.data(), path.size() - 1, "/proc/{}/status", tid);
  const Fd file(sys::call(SYS_open, path.data(), O_RDONLY | O_CLOEXEC));
  std::array<char, 512> head{};
  std::string_view text(head.data(), std::max(sys::call(SYS_read, file.get(), head.data(), head.size()), 0L));
  const size_t start = text.find(key);
  if (start == std::string_view::npos) return 0;
  text.remove_prefix(start + key.size());
  const std::string_view value = trimmed(take_until(text, '\n'));
  return parse_number<int>(value).value_or(value.empty() ? 0 : value.front());
}

}  // namespace skidless::guest
