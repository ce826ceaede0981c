// What the runtime keeps for a thread that another guest traces.
#pragma once

#include <array>
#include <atomic>

#include "runtime/guest/ptrace/notice.h"
#include "runtime/x86/registers.h"

namespace skidless::guest {

// What the tracer has asked for. An exec keeps it.
struct TraceControls {
  enum class Mode : uint8_t { Continue, Syscall, Step, Emulate, EmulateStep };

  bool is_traced = false;
  bool is_seized = false;
  Mode mode = Mode::Continue;
  uint32_t options = 0;

  bool steps() const { return is_traced && (mode == Mode::Step || mode == Mode::EmulateStep); }
  bool emulates() const { return is_traced && mode >= Mode::Emulate; }
  bool has(uint32_t option) const { return is_traced && (options & option) != 0; }
};

struct DebugRegisters {
  static constexpr size_t kCount = 4;
  static constexpr uint64_t kStepped = 1 << 14;

  std::array<uint64_t, kCount> addresses{};
  uint64_t status = 0;  // DR6, with every bit set that differs from its value at rest
  uint64_t control = 0;

  enum class Access : uint8_t { Execute, Write, Port, Any };

  bool is_enabled(size_t index) const { return (control >> 2 * index & 3) != 0; }
  bool any_is_enabled() const { return (control & 0xff) != 0; }
  Access access(size_t index) const { return static_cast<Access>(control >> (16 + 4 * index) & 3); }
  GuestRange range(size_t index) const {
    return GuestRange::sized({addresses[index]}, std::array{1, 2, 8, 4}[control >> (18 + 4 * index) & 3]);
  }
};

// The tracer's runtime reads and writes this, and the thread's registers, while the thread is stopped.
struct TraceStop {
  enum class Phase : uint8_t {
    Running,
    Stopping,  // at skidless_ptrace_stop
    Reported,
    // The kernel's own stop stands for it, and has the right status, siginfo and message.
    ReportedByKernel,
    Resumed,
  };
  enum class Kind : uint8_t { Signal, Group, Entry, Exit, Seccomp, Trap };

  Phase phase = Phase::Running;
  Kind kind = Kind::Trap;
  int code = 0;  // the status of wait, less its low byte
  siginfo_t info{};
  uint64_t message = 0;
  int injected = 0;
  uint32_t slot = 0;  // names the thread in any namespace

  TraceControls controls;
  DebugRegisters debug;
  // orig_rax: the call that the thread is in, or that it has yet to return from.
  uint64_t syscall = UINT64_MAX;
  bool is_i386 = false;
  abi::SigSet mask;
  bool mask_is_new = false;
  // For /proc/PID/status: the signals that the runtime catches though the guest has no handler, and those of
  // them that it ignores.
  abi::SigSet caught_for_runtime;
  abi::SigSet ignored;
  abi::SigSet blocked;
  // The kernel has stopped the thread for this inside a clone, and the tracer is yet to hear of it.
  int clone_event = 0;
};

// The signal handler adds to it at any time.
class NoticeQueue {
 public:
  struct Item {
    Notice::Kind kind = Notice::Kind::Signal;
    siginfo_t info{};
    bool is_forced = false;
  };

  void add(const Item& item);
  // Stops come first, then exceptions, and then the oldest. A fault's signal that was sent stays while it is
  // `blocked`, since the kernel must leave it open.
  std::optional<Item> take(abi::SigSet blocked) { return take_at(next(blocked)); }
  bool has_any(abi::SigSet blocked) const { return next(blocked) != kCapacity; }
  bool has_signal(int signal) const;
  // Any other stop stands for PTRACE_INTERRUPT's.
  void drop_interrupts();
  void clear();

 private:
  // After one notice, only SIGSTOP and the signals of faults can arrive, and those merge.
  static constexpr size_t kCapacity = 16;
  static constexpr uint64_t kClaimed = UINT64_MAX;

  size_t next(abi::SigSet blocked) const;
  std::optional<Item> take_at(size_t index);
  bool is_full(size_t index) const { return ages_[index] != 0 && ages_[index] != kClaimed; }

  std::array<Item, kCapacity> items_;
  std::array<std::atomic<uint64_t>, kCapacity> ages_{};  // 0 for a free one
  std::atomic<uint64_t> added_ = 0;
};

struct Tracee {
  TraceStop stop;
  NoticeQueue notices;
  // A notice has come since the thread last returned to its code, and has changed the kernel's signal mask.
  std::atomic<bool> has_news = false;
  std::atomic<long> restart_code = 0;
  // The trap of skidless_ptrace_stop has found no tracer.
  std::atomic<bool> has_trapped_alone = false;
  bool forces_trap_flag = false;
  // The instruction that has had its breakpoint.
  std::pair<InsnCount, GuestAddr> resumed_at;

  TraceControls& controls() { return stop.controls; }
  bool is_traced() const { return stop.controls.is_traced; }
  bool is_involved() const { return is_traced() || has_news.load(std::memory_order_relaxed); }
};

}  // namespace skidless::guest
