// Corners of hot traces. compare_everywhere makes them by the profile of the native run.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <future>

#include "comparison.h"

namespace skidless::engine::test {
namespace {

// %ebp counts the laps down. The loop at the end leaves enough to do that no step runs the last of them.
std::string in_laps(uint64_t laps, std::string_view body, std::string_view functions = "") {
  return fmt::format("mov ${}, %ebp; lap: {}; dec %ebp; jnz lap; mov ${}, %ecx; 0: loop 0b; syscall; {}",
                     laps, body, kMaxBetweenChecks, functions);
}

TEST(HotTraces, LeaveFromNestedCalleesWithTheirCountsAndRegisters) {
  EXPECT_EQ(compare_everywhere(in_laps(24, "call outer; adc %rcx, %r11", R"(
    outer: push %rbx; test $1, %ebp; jz 1f; inc %rcx; 1: call inner; pop %rbx; ret
    inner: lea 3(%r11), %r11; cmp $7, %ebp; je 2f; cmp $9, %ebp; jne 3f; not %rcx; 3: ret
    2: stc; ret)")),
            "");
}

TEST(HotTraces, ReturnWhereTheStackSays) {
  EXPECT_EQ(compare_everywhere(in_laps(12, "call callee; inc %rsi; elsewhere: adc %rcx, %rdx", R"(
    callee: lea elsewhere(%rip), %rax; cmp $5, %ebp; cmovne (%rsp), %rax; mov %rax, (%rsp); ret)")),
            "");
}

// One bit of an upper byte is all that tells the target from the usual one.
TEST(HotTraces, GuardsCompareTheWholeAddress) {
  for (const char* branch : {"jmp *%rcx; usual:", "push %rcx; jmp *(%rsp); usual: pop %rax",
                             "call 1f; usual: jmp 2f; 1: mov %rcx, (%rsp); ret; 2:"}) {
    EXPECT_EQ(compare_everywhere(in_laps(40, fmt::format(R"(
        mov %rsp, %r12; lea resume(%rip), %r15; lea usual(%rip), %rcx
        lea 20(,%rbp,8), %eax; xor %edx, %edx; bts %rax, %rdx; xor %rcx, %rdx; cmp $6, %ebp; cmovb %rdx, %rcx
        {}; inc %rbx; resume: mov %r12, %rsp)",
                                                         branch))),
              "")
        << branch;
  }
}

TEST(HotTraces, CheckOftenEnoughWhereTheyAreLongest) {
  EXPECT_EQ(compare_everywhere(in_laps(2,
                                       fmt::format(R"(
      .rept {0} / 60; .rept 17; cmc; .endr; jmp 1f; ud2; 1: call callee; .endr)",
                                                   kMaxTraceInstructions),
                                       "callee: .rept 55; cmc; .endr; ret")),
            "");
}

TEST(HotTraces, UnrolledLoopsEndInAnyLap) {
  EXPECT_EQ(compare_everywhere(in_laps(5, "lea 33(%rbp), %ebx; 1: adc %rbx, %r11; dec %ebx; jnz 1b")), "");
}

TEST(HotTraces, PushTheirReturnAddressesUnderTheAlignmentCheck) {
  EXPECT_EQ(compare_everywhere(in_laps(3, R"(
      pushf; orl $0x40000, (%rsp); popf; call 1f; cld; call 1f; pushf; andl $~0x40000, (%rsp); popf)",
                                       "1: ret")),
            "");
}

TEST(HotTraces, GoWithAnyCodeThatTheyHaveInlined) {
  const auto text = [](int version) {
    return in_laps(3, "call callee", fmt::format(".org 3 * 4096; callee: add ${}, %rbx; ret", version));
  };
  std::optional<Program> program(std::in_place, text(1), Placement::Near);
  NativeTrace trace = trace_natively(*program);
  Comparison comparison(*program, trace, {.events = {}});
  comparison.promote();
  EXPECT_EQ(comparison.run_to_end(), "");
  EXPECT_FALSE(comparison.cache().has_entry(program->code().range.start + 3 * kPageSize, EntryKind::Call));
  program.emplace(text(2), Placement::Near);
  trace = trace_natively(*program);
  comparison.switch_to(*program, trace);
  EXPECT_EQ(comparison.run_to_end(), "");
}

// Each call has three entries, and `jrcxz` keeps it from being inlined.
TEST(HotTraces, HaveNoMoreEntriesThanTheCacheCanDiscard) {
  constexpr uint64_t kCalls = 150;
  constexpr uint64_t kCallSize = 5;
  const Program program(in_laps(1, fmt::format(".rept {}; call 1f; .endr", kCalls), "1: jrcxz 2f; 2: ret"),
                        Placement::Near);
  const NativeTrace trace = trace_natively(program);
  Comparison comparison(program, trace, {.events = {}});
  comparison.promote();
  EXPECT_EQ(comparison.run_to_end(), "");
  const auto call_sites = [&] {
    uint64_t found = 0;
    for (uint64_t i = 1; i <= kCalls; i++)
      found += comparison.cache().has_entry(program.code().range.start + i * kCallSize, EntryKind::CallSite)
                   ? 1
                   : 0;
    return found;
  };
  EXPECT_GT(call_sites(), 0);
  comparison.cache().invalidate(program.code().range);
  EXPECT_EQ(call_sites(), 0);
}

TEST(HotTraces, WaitForNoThreadThatIsHeldInTranslatedCode) {
  const Program program(in_laps(3, "call callee", ".org 4096; callee: ret"), Placement::Near);
  const NativeTrace trace = trace_natively(program);
  Comparison comparison(program, trace, {.events = {}});
  EXPECT_EQ(comparison.run_to_end(), "");
  const GuestAddr callee = program.code().range.start + kPageSize;
  CodeCache::Presence held(comparison.cache());
  held.enter();
  comparison.promote();
  EXPECT_TRUE(comparison.cache().has_entry(callee, EntryKind::Call));
  held.leave();
  comparison.promote();
  EXPECT_FALSE(comparison.cache().has_entry(callee, EntryKind::Call));
}

// No profile is given here. One thread's samples replace the code under the other.
TEST(HotTraces, AreFoundInALongRunOfTwoThreads) {
  constexpr uint64_t kLaps = 80'000'000;
  const Program program(in_laps(kLaps, "call callee", ".org 4096; callee: add $3, %rbx; ret"),
                        Placement::Near);
  Engine engine({program.code()}, {.events = {1U << static_cast<int>(counts::Event::Branches)}});
  const auto run = [&](uint64_t stack_offset) {
    GuestThread thread(engine);
    Registers registers = program.first_registers();
    registers[Reg::Rsp] -= stack_offset;
    thread.restart(registers);
    EXPECT_EQ(thread.cpu.run_until(InsnCount::never()).reason, Stop::Reason::Trap);
    EXPECT_EQ(thread.cpu.registers[Reg::Rbx], registers[Reg::Rbx] + 3 * kLaps);
    EXPECT_EQ(thread.cpu.retired().raw, 2 + 5 * kLaps + kMaxBetweenChecks);
    EXPECT_EQ(thread.cpu.slot().counts()[counts::Event::Branches], 3 * kLaps + kMaxBetweenChecks);
  };
  auto other = std::async(std::launch::async, run, 256);
  run(0);
  other.get();
  run(0);  // on a busy machine, each may have given up waiting for the other
  EXPECT_FALSE(engine.cache.has_entry(program.code().range.start + kPageSize, EntryKind::Call));
}

}  // namespace
}  // namespace skidless::engine::test
