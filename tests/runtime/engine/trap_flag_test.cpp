// The guest's own trap flag. The oracle cannot step here, so the child runs from trap to trap.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include "comparison.h"

namespace skidless::engine::test {
namespace {

std::string between_popfs(std::string_view text, uint64_t flag) {
  return fmt::format(R"(
      push $2
    round:
      mov data(%rip), %r11; pushf; orw ${0}, (%rsp); popf
      {1}
      pushf; andw $~{0}, (%rsp); popf
      inc %r11; decq (%rsp); jnz round; ud2)",
                     flag, text);
}

// The program ends at its ud2.
void expect_same_traps(const Program& program, const EngineOptions& options, const counts::Counts& total) {
  const auto native = program.start_natively();
  Engine engine({program.code()}, options);
  GuestThread thread(engine);
  thread.restart(program.first_registers());
  size_t traps = 0;
  for (;; traps++) {
    native->run_until_signal();
    Snapshot expected = program.snapshot(*native);
    const Snapshot ours = program.snapshot(thread, thread.cpu.run_until(InsnCount::never()));
    const bool ended = expected.fault.value_or(Fault{}).signal != SIGTRAP;
    // The manuals do not say what the flags are between two repetitions.
    if (native->next_instruction().repeats) {
      expected.registers.flags ^= (expected.registers.flags ^ ours.registers.flags) & flag::kArithmetic;
    }
    expected.counts = ended ? total : ours.counts;
    ASSERT_EQ(differences(expected, ours, options.events), "");
    if (ended) break;
  }
  EXPECT_GT(traps, 0);
}

void expect_same_traps(std::string_view text) {
  // The flag changes no count, and without it the oracle can step.
  const counts::Counts total = trace_natively(Program(between_popfs(text, 0), Placement::Near)).end.counts;
  for (const Placement placement : {Placement::Near, Placement::Far}) {
    for (const Code code : {Code::ReadOnly, Code::Writable}) {
      const Program program(between_popfs(text, flag::kTrap), placement, code);
      expect_same_traps(program, {}, total);
      expect_same_traps(program, {.events = {}}, total);
    }
  }
}

TEST(TrapFlag, TrapsAfterEachInstruction) {
  expect_same_traps("inc %r11; add %rax, data(%rip); xor %eax, %eax");
}

TEST(TrapFlag, TrapsAfterBranches) {
  expect_same_traps("call 1f; jmp 2f; 1: ret; 2: lea 3f(%rip), %rax; jmp *%rax; 3: mov $2, %ecx; 4: loop 4b");
}

TEST(TrapFlag, ShowsToPushfAndSurvivesPopf) {
  expect_same_traps("pushf; mov (%rsp), %rax; popf; pushfw; popfw");
}

TEST(TrapFlag, TrapsAfterEachRepetition) {
  expect_same_traps(R"(
      lea data(%rip), %rdi; mov $3, %ecx; rep stosb; rep stosb
      mov $2, %ecx; repne stosb
      mov %rdi, %rsi; mov $3, %ecx; repe cmpsb
      mov 1(%rdi), %al; mov $5, %ecx; repne scasb)");
}

}  // namespace
}  // namespace skidless::engine::test
