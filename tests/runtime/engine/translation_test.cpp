// Corners of translated code that generated programs seldom or never reach.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include "assemble.h"
#include "comparison.h"
#include "runtime/engine/translator/translator.h"

namespace skidless::engine::test {
namespace {

// Runs `text` three times, so that it runs linked too, and leaves enough to do that no step runs it.
std::string repeated(std::string_view text) {
  return fmt::format("push $3; round: {}; decq (%rsp); jnz round; mov ${}, %ecx; 0: loop 0b", text,
                     kMaxBetweenChecks);
}

TEST(Translation, IndirectCallInAFragmentThatEndsWithReturnKeepsRcx) {
  EXPECT_EQ(compare_everywhere(repeated(R"(
      call outer; jmp done
    outer: inc %rcx; lea inner(%rip), %rax; call *%rax; ret
    inner: add %rcx, %rdx; ret
    done:)")),
            "");
}

// A check goes right before each of these, which is sound only if they leave no flag as it was.
TEST(Translation, LogicInstructionsRedefineTheAdjustFlag) {
  EXPECT_EQ(compare_everywhere(R"(
    .irp flags, 0, 0x8d5
    .irp operation, "and %rax, %rdx", "or $3, %dl", "xor %eax, %eax", "test %dx, %dx", "test $1, %al"
      push $\flags; popf; jmp 1f
      1: \operation; pushf; pop %rbx; .rept 12; nop; .endr
    .endr
    .endr)"),
            "");
}

TEST(Translation, TargetsThatShareAJumpTableCellStayApart) {
  const Program program(repeated(R"(
      lea first(%rip), %rax; call *%rax; lea second(%rip), %rax; call *%rax; jmp done
    first: call leaf; inc %rdx; ret
      .org first + 0x10000
    second: call leaf; dec %rbx; ret
    leaf: ret
    done:)"),
                        Placement::Near);
  EXPECT_EQ(compare_every_way(program, trace_natively(program)), "");
}

TEST(Translation, ReturnAddressesBelowTheStackPointerAreTheGuests) {
  EXPECT_EQ(compare_everywhere(repeated(R"(
      call leaf; add -8(%rsp), %rbx; lea leaf(%rip), %r11; call *%r11; add -8(%rsp), %rbx; jmp done
    leaf: add (%rsp), %rdx; ret
    done:)")),
            "");
}

TEST(Translation, FragmentsThatStartWithACall) {
  EXPECT_EQ(compare_everywhere(repeated(R"(
      jmp 1f
    1: call 2f; lea 2f(%rip), %rax; call *%rax; lea 3f(%rip), %rax; push %rax; ret
    2: call 4f
    4: ret
    3: call 4b)")),
            "");
}

// A whole fragment from a check that just passes, a block that puts its check off, one that leaves it to a
// call, a forwarder, a target that puts it off again, and a check that is as late as it may be. Stopping at
// every N fails if that overruns what run_until holds back.
TEST(Translation, LongestWayBetweenChecksIsHeldBack) {
  EXPECT_EQ(compare_everywhere(repeated(fmt::format(R"(
      jmp 1f
    5: .rept {1} - 1; cmc; .endr; xor %edx, %edx; cmc; ret
    4: .rept {2} - 1; cmc; .endr; jmp 5b
    3: endbr64; jmp *pointer(%rip)
    2: .rept {2} - 2; cmc; .endr; clc; jc 5b
      .rept {1}; cmc; .endr; call 3b; jmp done
    6: .rept {0} - 1; cmc; .endr; jmp 2b
    1: jmp 6b
    pointer: .quad base + (4b - start)
    done:)",
                                                    kMaxFragmentInstructions, kMaxCheckDelay, kMaxPutOff))),
            "");
}

TEST(Translation, ForwardersGoStraightToTheCalleeButNotToEachOther) {
  EXPECT_EQ(compare_everywhere(repeated(R"(
      call first; call second; call third; jmp done
    first: jmp *1f(%rip)
    second: endbr64; jmp *2f(%rip)
    third: jmp *3f(%rip)
    reads: add %rax, %rdx; ret
    replaces: mov %rdx, %rax; ret
      .balign 8
    1: .quad base + (reads - start)
    2: .quad base + (replaces - start)
    3: .quad base + (second - start)
    done:)")),
            "");
}

TEST(Translation, DataInTheStackPointerMakesNoCallInTheLog) {
  EXPECT_EQ(compare_everywhere(repeated(R"(
      movabs $0x9000000000000000, %rcx; xchg %rsp, %rcx; xchg %rsp, %rcx
      sub $128, %rcx; xchg %rsp, %rcx; xchg %rsp, %rcx)")),
            "");
}

TEST(Translation, ANopOrAJumpThatNeedsNoCodeEndsItsRow) {
  EXPECT_EQ(compare_everywhere(repeated(R"(
      lea resume(%rip), %r15; xor %ebx, %ebx
      mov resume(%rip), %eax; nop; lea resume(%rip), %rdx; nopl (%rax); inc %rsi; jmp 1f
    1: mov (%rbx), %ecx
    resume:)")),
            "");
}

// The same way, in instructions that weigh what they cost.
TEST(Translation, HeaviestWayBetweenChecksIsHeldBack) {
  const Program program(repeated(fmt::format(R"(
      jmp 1f
    1: .rept {0} - 1; cmc; .endr; jmp 2f
    2: .rept {1}; cmc; .endr; call 3f; jmp 4f
    3: .rept {1} - 1; cmc; .endr; xor %edx, %edx; cmc; ret
    4: xor %ecx, %ecx; .rept {0}; rep movsb; .endr; .rept {0}; lock incl -8(%rsp); .endr; call 3b)",
                                             kMaxFragmentInstructions, kMaxCheckDelay)),
                        Placement::Near);
  const NativeTrace trace = trace_natively(program);
  for (const counts::Event pace : {counts::Event::Cycles, counts::Event::Stores, counts::Event::Branches})
    EXPECT_EQ(Comparison(program, trace, {.pace = pace}).stop_short_of_every_count(pace), "");
}

// Each is as long as an instruction can be, and needs all the help that its kind can need.
std::vector<std::vector<uint8_t>> costliest_instructions() {
  std::vector<std::vector<uint8_t>> instructions;
  for (const char* text : {"call *%gs:0(%rip)", "call *%gs:(%r11)", "call .", "add %r11, %gs:0(%rip)",
                           "gs popf", "addr32 loop . - 12", "loop . - 28", "jz . + 17"}) {
    std::vector<uint8_t> bytes = assemble(text);
    constexpr uint8_t kIgnoredPrefix = 0x3e;
    bytes.insert(bytes.begin(), kLongestInstruction - bytes.size(), kIgnoredPrefix);
    instructions.push_back(bytes);
  }
  return instructions;
}

size_t longest_section(Translator& translator, std::span<const uint8_t> bytes) {
  size_t longest = 0;
  for (const EntryKind kind : {EntryKind::Call, EntryKind::Return, EntryKind::Step16, EntryKind::Stride}) {
    for (const bool may_change : {false, true}) {
      const auto translation = translator.translate({address_of(Placement::Far), kind, bytes, may_change});
      if (!translation) throw std::runtime_error("cannot translate");
      EXPECT_TRUE(is_step(kind) || (*translation)->guest.size() == kMaxFragmentBytes);
      EXPECT_LE((*translation)->entries.size(), UINT8_MAX);
      longest = std::max({longest, (*translation)->hot.size(), (*translation)->cold.size()});
    }
  }
  return longest;
}

TEST(Assembler, WritesNothingBeyondItsCapacity) {
  struct Fenced {
    Assembler code;
    std::array<uint8_t, 64> fence{};
  };
  const auto fenced = std::make_unique<Fenced>();
  Assembler& code = fenced->code;
  for (size_t i = 0; i < Assembler::kCapacity - 1; i++) code.nop();
  EXPECT_FALSE(code.has_overflowed());
  code.mov(Reg::Rax, UINT64_MAX);
  code.patch(Assembler::kCapacity + 8, UINT64_MAX);
  EXPECT_TRUE(code.has_overflowed());
  EXPECT_EQ(code.code().size(), Assembler::kCapacity);
  EXPECT_EQ(fenced->fence, decltype(fenced->fence){});
}

TEST(Translation, AFragmentThatInstrumentationMakesTooLongIsCutShort) {
  class Padding final : public Instrumentation {
   public:
    Padding() : Instrumentation({}) {}
    void emit_before(const Site& site, const Instruction& /*instruction*/) override {
      for (size_t i = 0; i < Assembler::kCapacity / 10; i++) site.out.hot().nop();
    }
  } padding;
  InstrumentationList instrumentation;
  instrumentation.add(padding);
  const std::vector<uint8_t> bytes(kMaxFragmentInstructions, assemble("cld").front());
  const auto translator = std::make_unique<Translator>(DecodeOptions{}, instrumentation);
  const auto translation = translator->translate({.pc = address_of(Placement::Far), .bytes = bytes});
  ASSERT_TRUE(translation);
  EXPECT_EQ((*translation)->guest.size(), 8);
  EXPECT_LE((*translation)->hot.size(), Assembler::kCapacity);
}

TEST(Translation, LongestFitsTheAssemblerAndItsOffsets) {
  static_assert(Assembler::kCapacity <= UINT16_MAX);
  const auto instructions = costliest_instructions();
  size_t longest = 0;
  for (const bool amd : {false, true}) {
    const auto translator =
        std::make_unique<Translator>(DecodeOptions{counts::tallies_for({UINT32_MAX}), amd});
    for (const auto& even : instructions) {
      for (const auto& odd : instructions) {
        std::vector<uint8_t> bytes;
        for (size_t i = 0; i < kMaxFragmentInstructions; i++) {
          std::ranges::copy(i % 2 == 0 ? even : odd, std::back_inserter(bytes));
        }
        longest = std::max(longest, longest_section(*translator, bytes));
      }
    }
  }
  // The margin is for a mixture that is worse than any pair.
  EXPECT_LE(longest, Assembler::kCapacity * 3 / 4);
}

}  // namespace
}  // namespace skidless::engine::test
