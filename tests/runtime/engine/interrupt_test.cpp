#include <gtest/gtest.h>
#include <sys/time.h>

#include <thread>

#include "comparison.h"

namespace skidless::engine::test {
namespace {

// The states of an endless loop that comes back to where it was, for any number of instructions.
class PeriodicTrace {
 public:
  explicit PeriodicTrace(const Program& program) : states_(trace_natively(program, 4 * kSettled).states) {
    const Snapshot& first = states_[kSettled];
    const auto is_like_first = [&](const Snapshot& state) {
      return state.registers == first.registers && state.memory_digest == first.memory_digest;
    };
    while (!is_like_first(states_.at(kSettled + period_))) period_++;
  }

  Snapshot after(InsnCount retired) const {
    if (retired.raw < kSettled) return states_[retired.raw];
    const uint64_t periods = (retired.raw - kSettled) / period_;
    Snapshot state = states_[retired.raw - periods * period_];
    for (const counts::EventInfo& info : counts::all_events()) {
      state.counts[info.event] +=
          periods * (states_[kSettled + period_].counts[info.event] - states_[kSettled].counts[info.event]);
    }
    return state;
  }

 private:
  static constexpr uint64_t kSettled = 40;

  std::vector<Snapshot> states_;
  uint64_t period_ = 1;
};

class SignalStorm {
 public:
  SignalStorm() { every(70); }
  SignalStorm(const SignalStorm&) = delete;
  SignalStorm& operator=(const SignalStorm&) = delete;
  ~SignalStorm() { every(0); }

 private:
  static void every(suseconds_t microseconds) {
    const itimerval timer{{0, microseconds}, {0, microseconds}};
    setitimer(ITIMER_REAL, &timer, nullptr);
  }
};

// Returns the median number of instructions from one interrupt to the next.
uint64_t expect_exact_interrupts(const Program& program, const PeriodicTrace& trace,
                                 const EngineOptions& options) {
  constexpr size_t kInterrupts = 300;
  Engine engine({program.code()}, options);
  GuestThread thread(engine);
  program.restore();
  thread.restart(program.first_registers());
  std::vector<uint64_t> hops;
  const SignalStorm storm;
  while (hops.size() < kInterrupts && !testing::Test::HasFailure()) {
    const InsnCount before = thread.cpu.retired();
    const Stop stop = thread.cpu.run_until(InsnCount::never());
    EXPECT_EQ(stop.reason, Stop::Reason::Interrupted);
    EXPECT_EQ(differences(trace.after(thread.cpu.retired()), program.snapshot(thread, stop), options.events),
              "");
    EXPECT_TRUE(thread.cpu.take_interrupt());
    if (thread.cpu.retired() != before) hops.push_back(thread.cpu.retired() - before);
  }
  std::ranges::sort(hops);
  return hops.empty() ? 0 : hops[hops.size() / 2];
}

void expect_exact_interrupts(std::string_view text) {
  for (const Code code : {Code::ReadOnly, Code::Writable}) {
    const Program program(text, code == Code::ReadOnly ? Placement::Near : Placement::Far, code);
    const PeriodicTrace trace(program);
    for (const bool amd : {false, true}) {
      expect_exact_interrupts(program, trace, {.events = {}, .amd = amd});
      expect_exact_interrupts(program, trace, {.amd = amd});
      expect_exact_interrupts(program, trace, {.amd = amd, .pace = counts::Event::Branches});
    }
  }
}

TEST(Signals, StopATightLoopExactly) { expect_exact_interrupts("1: inc %eax; and $3, %eax; jmp 1b"); }

TEST(Signals, StopALoopWithLiveFlagsExactly) {
  expect_exact_interrupts("1: cmc; not %r11; jc 1b; not %rcx; notq %gs:8; notq data(%rip); jmp 1b");
}

TEST(Signals, StopCallsAndReturnsExactly) {
  expect_exact_interrupts(R"(
    1: call 2f; lea 3f(%rip), %r11; call *%r11; push %rcx; call 4f; jmp 1b
    2: cmc; not %rcx; ret
    3: test %ecx, %ecx; ret
    4: not %r11; ret $8)");
}

// The targets share a cell of the jump table, so signals land in the lookup routine too.
TEST(Signals, StopIndirectJumpsExactly) {
  expect_exact_interrupts(R"(
    1: lea 2f(%rip), %r11; cmc; jmp *%r11
      .org 1b + 0x10000
    2: lea 1b(%rip), %rcx; not %rax; jmp *%rcx)");
}

TEST(Signals, DoNotWaitForTheBudgetOfASlowLoop) {
  const Program program("std; 1: lea data + 500(%rip), %rdi; mov $500, %ecx; rep stosb; jmp 1b",
                        Placement::Near);
  EXPECT_LT(expect_exact_interrupts(program, PeriodicTrace(program), {.events = {}}), 100'000);
}

TEST(Interrupt, FromAnotherThreadStopsALoopExactly) {
  const Program program("1: cmc; jmp 1b", Placement::Near);
  const PeriodicTrace trace(program);
  Engine engine({program.code()}, {});
  GuestThread thread(engine);
  thread.restart(program.first_registers());
  const std::jthread other([&] {
    while (!thread.cpu.running()) std::this_thread::yield();
    thread.cpu.interrupt();
  });
  const Stop stop = thread.cpu.run_until(InsnCount::never());
  EXPECT_EQ(stop.reason, Stop::Reason::Interrupted);
  EXPECT_EQ(differences(trace.after(thread.cpu.retired()), program.snapshot(thread, stop), engine.events),
            "");
}

}  // namespace
}  // namespace skidless::engine::test
