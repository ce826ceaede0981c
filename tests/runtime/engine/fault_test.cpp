#include <fmt/core.h>
#include <gtest/gtest.h>

#include "comparison.h"

namespace skidless::engine::test {
namespace {

struct FaultCase {
  const char* name;
  const char* text;
  int signal;
};

// Puts bytes at the very end of the code, and runs into them.
#define AT_END_OF_CODE(size, bytes) \
  "jmp 1f; .org 4096 - 1 - " #size "; 1: cmc; .byte " bytes "; .set no_ending, 1"

constexpr auto kFaultCases = std::to_array<FaultCase>({
    {"LoadInMidBlock", "inc %r11; mov data(%rip), %rdx; mov 0, %rbx; cmp %rax, %rdx", SIGSEGV},
    {"StoreAfterTheCheck", "cmp %rax, %rdx; inc %r11; mov %r11, nowhere(%rip)", SIGSEGV},
    {"StoreAfterAFallThrough", "xor %eax, %eax; jnz start; mov %rax, (%rax); add %rax, %rdx", SIGSEGV},
    {"GsRelativeAndRipRelative", "mov $8, %eax; wrgsbase %rax; add %r11, %gs:nowhere(%rip)", SIGSEGV},
    {"NonCanonicalGsBase", "movabs $1 << 63, %r11; wrgsbase %r11", SIGSEGV},
    {"NonCanonicalJump", "movabs $1 << 63, %r11; jmp *%r11", SIGSEGV},
    {"NonCanonicalReturn", "movabs $1 << 63, %rcx; push %rcx; ret", SIGSEGV},
    {"NonCanonicalReturnThatPops", "movabs $1 << 63, %rcx; push %rcx; ret $0xfff8", SIGSEGV},
    {"NonCanonicalCall",
     "lea 1f(%rip), %rax; mov %rax, -8(%rsp); movabs $1 << 63, %rcx; call *%rcx; 1:", SIGSEGV},
    {"NonCanonicalTwinOfATranslatedTarget", "lea 1f(%rip), %rax; jmp *%rax; 1: bts $60, %rax; jmp *%rax",
     SIGSEGV},
    {"NonCanonicalStack", "movabs $1 << 63, %rsp; ret", SIGBUS},
    {"JumpToZero", "xor %eax, %eax; jmp *%rax", SIGSEGV},
    {"JumpIntoTheKernel", "mov $-4096, %rax; jmp *%rax", SIGSEGV},
    {"CallToNowhere", "call nowhere", SIGSEGV},
    {"DivisionByZero", "xor %r11d, %r11d; div %r11", SIGFPE},
    {"UnmaskedSseException", "push $0; ldmxcsr (%rsp); divss %xmm0, %xmm0", SIGFPE},
    {"Undefined", "cmc; ud2", SIGILL},
    {"Invalid", "cmc; .byte 0x06", SIGILL},
    {"InvalidAtABranchTarget", "call 1f; 1: .byte 0xf0, 0x90", SIGILL},
    {"Privileged", "cmc; hlt", SIGSEGV},
    {"PrivilegedReturn", "cmc; sysretq", SIGSEGV},
    {"TooLong", "cmc; .fill 15, 1, 0x66; nop", SIGSEGV},
    {"RunsOffTheEnd", AT_END_OF_CODE(1, "0x90"), SIGSEGV},
    {"TruncatedImmediate", AT_END_OF_CODE(3, "0xb8, 1, 2"), SIGSEGV},
    {"TruncatedAfterAPrefix", AT_END_OF_CODE(1, "0x48"), SIGSEGV},
    {"TruncatedCall", AT_END_OF_CODE(4, "0xe8, 0, 0, 0"), SIGSEGV},
});

class Faults : public testing::TestWithParam<FaultCase> {};

TEST_P(Faults, AreAsPreciseAsTheCpus) {
  // The loop puts the fault far enough from the end that linked code meets it, and not only steps.
  const std::string text =
      fmt::format("lea resume(%rip), %r15; jmp test; resume: mov ${}, %ecx; 0: loop 0b; syscall; test: {}",
                  kMaxBetweenChecks, GetParam().text);
  {
    const Program program(text, Placement::Near);
    const NativeTrace trace = trace_natively(program);
    ASSERT_EQ(trace.faults.size(), 1);
    ASSERT_EQ(trace.faults[0].fault.value_or(Fault{}).signal, GetParam().signal);
  }
  EXPECT_EQ(compare_everywhere(text), "");
}

INSTANTIATE_TEST_SUITE_P(, Faults, testing::ValuesIn(kFaultCases),
                         [](const auto& each) { return each.param.name; });

TEST(FaultingRepString, CountsOnceWhenItResumes) {
  const Program program(R"(
      lea nowhere - 5(%rip), %rdi; mov $9, %ecx; lea 2f(%rip), %r15
    1: rep stosb; syscall
    2: lea data(%rip), %rdi; jmp 1b)",
                        Placement::Near);
  const NativeTrace trace = trace_natively(program);
  ASSERT_EQ(trace.faults.size(), 1);
  EXPECT_EQ(compare_every_way(program, trace), "");
}

}  // namespace
}  // namespace skidless::engine::test
