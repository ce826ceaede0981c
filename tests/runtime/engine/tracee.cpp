#include "tracee.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "require.h"
#include "runtime/x86/instruction.h"
#include "runtime/x86/vector_state.h"

namespace skidless::engine::test {
namespace {

using Raw = user_regs_struct;

constexpr std::array kGeneral{&Raw::rax, &Raw::rcx, &Raw::rdx, &Raw::rbx, &Raw::rsp, &Raw::rbp,
                              &Raw::rsi, &Raw::rdi, &Raw::r8,  &Raw::r9,  &Raw::r10, &Raw::r11,
                              &Raw::r12, &Raw::r13, &Raw::r14, &Raw::r15};

Raw raw_registers(pid_t pid) {
  Raw raw{};
  require(ptrace(PTRACE_GETREGS, pid, nullptr, &raw) == 0, "PTRACE_GETREGS");
  return raw;
}

// A step is cheaper if it need not wake another CPU.
void stay_on_this_cpu() {
  cpu_set_t cpus{};
  CPU_SET(sched_getcpu(), &cpus);
  sched_setaffinity(0, sizeof cpus, &cpus);
}

}  // namespace

Tracee::Tracee(const std::function<void()>& start) {
  require(sched_getaffinity(0, sizeof former_cpus_, &former_cpus_) == 0, "sched_getaffinity");
  stay_on_this_cpu();
  pid_ = fork();
  require(pid_ >= 0, "fork");
  if (pid_ == 0) {
    if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0) start();
    _exit(1);
  }
  wait();
  require(ptrace(PTRACE_SETOPTIONS, pid_, nullptr, PTRACE_O_EXITKILL) == 0, "PTRACE_SETOPTIONS");
  memory_ = Fd(open(fmt::format("/proc/{}/mem", pid_).c_str(), O_RDWR | O_CLOEXEC));
  require(static_cast<bool>(memory_), "opening the child's memory");
}

Tracee::~Tracee() {
  if (pid_ != 0) {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  sched_setaffinity(0, sizeof former_cpus_, &former_cpus_);
}

// Returns the signal that stopped it.
int Tracee::wait() {
  int status = 0;
  require(waitpid(pid_, &status, 0) == pid_, "waitpid");
  if (!WIFSTOPPED(status)) {
    pid_ = 0;
    throw std::runtime_error(fmt::format("the traced child has ended, with status {:#x}", status));
  }
  const Raw raw = raw_registers(pid_);
  for (size_t i = 0; i < kGeneral.size(); i++) registers_.general[i] = raw.*kGeneral[i];
  registers_.flags = raw.eflags & ~flag::kResume;
  registers_.fs_base = raw.fs_base;
  registers_.gs_base = raw.gs_base;
  registers_.pc = {raw.rip};
  fault_.reset();
  return WSTOPSIG(status);
}

void Tracee::note_fault() {
  siginfo_t info{};
  require(ptrace(PTRACE_GETSIGINFO, pid_, nullptr, &info) == 0, "PTRACE_GETSIGINFO");
  fault_ = Fault{info.si_signo, info.si_code, {reinterpret_cast<uint64_t>(info.si_addr)}};
}

void Tracee::set_registers(const Registers& registers) {
  Raw raw = raw_registers(pid_);
  for (size_t i = 0; i < kGeneral.size(); i++) raw.*kGeneral[i] = registers.general[i];
  raw.eflags = registers.flags;
  raw.fs_base = registers.fs_base;
  raw.gs_base = registers.gs_base;
  raw.rip = registers.pc.raw;
  require(ptrace(PTRACE_SETREGS, pid_, nullptr, &raw) == 0, "PTRACE_SETREGS");
  registers_ = registers;
}

std::vector<std::byte> Tracee::read(GuestRange range) const {
  std::vector<std::byte> bytes(range.size());
  const ssize_t got = pread(memory_.get(), bytes.data(), bytes.size(), static_cast<off_t>(range.start.raw));
  bytes.resize(static_cast<size_t>(std::max<ssize_t>(got, 0)));
  return bytes;
}

std::vector<std::byte> Tracee::vector_registers() const {
  std::vector<std::byte> area(VectorState::kMaxSize);
  iovec buffer{area.data(), area.size()};
  require(ptrace(PTRACE_GETREGSET, pid_, NT_X86_XSTATE, &buffer) == 0, "PTRACE_GETREGSET");
  return area;
}

Snapshot Tracee::snapshot() const {
  return {.registers = registers_,
          .counts = counts_,
          .vector_digest = vector_digest(vector_registers()),
          .fault = fault_};
}

Classified Tracee::next_instruction() const {
  const auto bytes = read(GuestRange::sized(registers_.pc, kLongestInstruction));
  return classify({reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()}, registers_);
}

void Tracee::step() {
  const Classified instruction = next_instruction();
  const GuestAddr pc = registers_.pc;
  do {
    require(ptrace(PTRACE_SINGLESTEP, pid_, nullptr, nullptr) == 0, "PTRACE_SINGLESTEP");
    const int signal = wait();
    registers_.flags &= ~flag::kTrap;
    if (signal != SIGTRAP) return note_fault();
  } while (instruction.repeats && registers_.pc == pc);
  counts_ += instruction.events;

  // The kernel steps by the trap flag, and cannot hide that from pushf.
  if (instruction.pushes_flags) {
    const GuestAddr second_byte{registers_[Reg::Rsp] + 1};
    const std::byte cleared = read(GuestRange::sized(second_byte, 1)).at(0) & ~std::byte{flag::kTrap >> 8};
    require(pwrite(memory_.get(), &cleared, 1, static_cast<off_t>(second_byte.raw)) == 1, "pwrite");
  }
}

void Tracee::run_until_signal() {
  require(ptrace(PTRACE_CONT, pid_, nullptr, nullptr) == 0, "PTRACE_CONT");
  wait();
  note_fault();
}

}  // namespace skidless::engine::test
