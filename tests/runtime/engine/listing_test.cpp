// listings.txt shows what each kind of instruction translates to, so that a longer translation shows in a
// diff.
#include <Zydis/Zydis.h>
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <fstream>
#include <regex>

#include "assemble.h"
#include "instruments.h"
#include "program.h"
#include "runtime/engine/cache/layout.h"
#include "runtime/engine/modelling/gates.h"
#include "runtime/engine/modelling/model_log.h"
#include "runtime/engine/translator/translator.h"
#include "support/files.h"

namespace skidless::engine::test {
namespace {

using counts::Event;

struct Listed {
  const char* title;
  const char* code;
  EntryKind kind = EntryKind::Direct;
  Placement placement = Placement::Near;
  bool may_change = false;
  bool amd = false;
  std::vector<Event> events;
  Event pace = Event::Instructions;
  std::optional<Instrument> instrument;
  bool is_hot = false;
};

// A profile in which a branch backward is always taken, a conditional one forward never, and an indirect one
// goes to the next instruction.
class AssumedProfile final : public HotCode {
 public:
  AssumedProfile(GuestAddr start, std::span<const uint8_t> bytes) : start_(start), bytes_(bytes) {}

  std::optional<BranchProfile::Guess> guess(GuestAddr pc) const override {
    const Instruction branch = *Decoder({}).decode(bytes_.subspan(pc - start_), pc);
    return BranchProfile::Guess{
        branch.is_conditional() && branch.target <= pc ? branch.target : branch.next(), 1};
  }
  GuestRange range() const override { return GuestRange::sized(start_, bytes_.size()); }
  std::span<const uint8_t> fetch(GuestAddr pc) override {
    return bytes_.subspan(std::min(pc - start_, bytes_.size()));
  }

 private:
  GuestAddr start_;
  std::span<const uint8_t> bytes_;
};

constexpr const char* kLoopText = "1: mov (%rsi), %eax; mov %eax, (%rdi); sub $1, %ecx; jne 1b; int3";

std::vector<Listed> listed_cases() {
  using enum EntryKind;
  return {
      {"A block in which the flags die", "mov %rdi, %rax; add %rsi, %rax; jmp .+0x1000"},
      {"A block in which the flags stay live", ".rept 9; adc %rsi, %rax; .endr; jmp .+0x1000"},
      {"A loop", kLoopText},
      {"A loop that keeps the carry flag", "1: dec %ecx; jnz 1b; int3"},
      {"A forward branch", "test %eax, %eax; je 1f; inc %ebx; 1: int3"},
      {"A loop that keeps all flags", "1: cmpb $0, (%rsi); lea 1(%rsi), %rsi; jne 1b; int3"},
      {"loop and jrcxz", "jrcxz .+0x40; loop .+0x40; int3"},
      {"Nops", "nop; nopl 0(%rax); endbr64; int3"},
      {"The counter's register", "add %r11, %rax; mov %rax, %r11; int3"},
      {"A direct call, and where it returns", "call .+0x1000; test %eax, %eax; int3"},
      {"The same for AMD", "call .+0x1000; test %eax, %eax; int3", Direct, Placement::Near, false, true},
      {"An indirect call", "call *8(%rbx); test %eax, %eax; int3"},
      {"A function", "lea 1(%rdi), %eax; add %esi, %eax; ret", Call},
      {"A return that pops", "ret $16"},
      {"An indirect jump", "jmp *%rdx"},
      {"The target of an indirect branch", "xor %eax, %eax; int3", Indirect},
      {"A PLT entry", "jmp *0x1000(%rip)", Call},
      {"RIP-relative operands near the cache", "mov 0x100(%rip), %eax; lea 0x100(%rip), %rdx; int3"},
      {"RIP-relative operands below 2 GiB", "mov 0x100(%rip), %eax; lea 0x100(%rip), %rdx; int3", Direct,
       Placement::Low},
      {"RIP-relative operands elsewhere", "mov 0x100(%rip), %eax; lea 0x100(%rip), %rdx; int3", Direct,
       Placement::Far},
      {"FS and GS", "mov %fs:0x28, %rax; mov %gs:0x28, %rdx; int3"},
      {"A string instruction", "rep movsb; int3"},
      {"popf", "popf; int3"},
      {"A system call", "mov $39, %eax; syscall"},
      {"An instruction that the runtime performs", "cpuid"},
      {"An instruction that stores the x87 pointer", "fld1; fnstenv (%rdi)"},
      {"Writable code", "add $1, %eax; mov %eax, (%rdi); ret", Direct, Placement::Near, true},
      {"Writable code, with a branch on a register and one on memory",
       "test %eax, %eax; jz .+0x100; cmpl $0, 0x100(%rdi); jz .+0x100; int3", Direct, Placement::Near, true},
      {"A step", "call .+0x1000", Step1},
      {"A stride", "add $1, %eax; jne .+0x1000", Stride},
      {.title = "A loop, counting branches", .code = kLoopText, .events = {Event::Branches}},
      {.title = "A loop, counting taken branches, loads, stores and cycles",
       .code = kLoopText,
       .events = {Event::TakenBranches, Event::Loads, Event::Stores, Event::Cycles}},
      {.title = "A loop, paced by loads", .code = kLoopText, .events = {Event::Loads}, .pace = Event::Loads},
      {.title = "A loop, with the branch log", .code = kLoopText, .instrument = Instrument::BranchLog},
      {.title = "A loop, with block counts", .code = kLoopText, .instrument = Instrument::BlockCounts},
      {.title = "A loop, with the model log", .code = kLoopText, .instrument = Instrument::ModelLog},
      {.title = "A loop, with a watchpoint", .code = kLoopText, .instrument = Instrument::DebugChecks},
      {.title = "A loop, with the tests' access log", .code = kLoopText, .instrument = Instrument::AccessLog},
      {.title = "A call, a load of %rsp and a return, with the call log",
       .code = "call .+0x1000; mov %rbx, %rsp; ret",
       .instrument = Instrument::CallLog},
      {.title = "A hot trace with branches that are rarely taken",
       .code = "test %eax, %eax; je .+0x100; cmp %ebx, (%rsi); je .+0x100; inc %ebx; int3",
       .is_hot = true},
      {.title = "A hot loop", .code = kLoopText, .is_hot = true},
      {.title = "A hot call, below 2 GiB",
       .code = "call 1f; int3; 1: test %edi, %edi; js .+0x100; ret",
       .placement = Placement::Low,
       .is_hot = true},
      {.title = "A hot indirect jump, for AMD",
       .code = "xor %eax, %eax; jmp *8(%rbx); int3",
       .amd = true,
       .is_hot = true},
  };
}

std::string name_of_word(int64_t offset) {
  const std::pair<ThreadWord, const char*> words[] = {
      {word::kCounter, "counter"},
      {word::kSelf, "self"},
      {word::kGuestR11, "guest_r11"},
      {word::kGuestGs, "guest_gs"},
      {word::kExit, "exit"},
      {word::kSyscall, "syscall"},
      {word::trace_cursor(0), "cursor"},
      {word::kCounterTop, "counter+6"},
      {model_word(offsetof(ModelWords, run_cursor)), "runs"},
      {model_word(offsetof(ModelWords, access_cursor)), "accesses"},
      {word::kJump, "jump"},
      {word::kHostSp, "host_sp"}};
  for (const auto& [word, name] : words) {
    if (word.offset == offset) return name;
  }
  if (offset >= SCRATCH_SPILLS && offset < SCRATCH_EXIT)
    return fmt::format("spill{}", (offset - SCRATCH_SPILLS) / 8);
  if (offset < SCRATCH_BASE) return "block_count";
  return offset >= int64_t{offsetof(counts::Slot, tallies)} ? "tally" : fmt::format("{:#x}", offset);
}

std::string meaning_of(const Relocation& relocation, const Translation& translation) {
  constexpr std::array kExitKinds{"link",  "leave", "check",       "dynamic",
                                  "stale", "trap",  "debug check", "forward"};
  if (relocation.kind == Relocation::Kind::Absolute) {
    if (relocation.value == layout::kReturnTable.raw) return "the table of returns";
    const auto offset = static_cast<int64_t>(relocation.value - translation.guest.start.raw);
    return CodeCache::contains(HostAddr{relocation.value}) ? "a routine"
                                                           : fmt::format("guest {:+#x}", offset);
  }
  const Exit& exit = relocation.kind == Relocation::Kind::Exit
                         ? translation.exits[relocation.value]
                         : *std::ranges::find_if(translation.exits, [&](const Exit& each) {
                             return each.stub == relocation.value && each.kind != ExitKind::Dynamic;
                           });
  return fmt::format("exit: {}", kExitKinds[static_cast<size_t>(exit.kind)]);
}

std::string disassemble(const Translation& translation) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisFormatter formatter;
  ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_ATT);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL, ZYAN_TRUE);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_PADDING_DISABLED);
  static const std::regex kThreadWord("%gs:-?0x[0-9a-f]+");
  std::string text;
  ZydisDecodedInstruction decoded;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
  for (size_t at = 0; at < translation.hot.size(); at += decoded.length) {
    const auto rest = translation.hot.subspan(at);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, rest.data(), rest.size(), &decoded, operands.data())))
      return text + "(bad)\n";
    std::array<char, 96> buffer{};
    ZydisFormatterFormatInstruction(&formatter, &decoded, operands.data(), decoded.operand_count_visible,
                                    buffer.data(), buffer.size(), at, nullptr);
    std::string line =
        std::regex_replace(buffer.data(), kThreadWord, "%gs:" + name_of_word(decoded.raw.disp.value));
    for (const Relocation& relocation : translation.relocations) {
      if (relocation.section == Section::Hot && relocation.offset - at < decoded.length)
        line = fmt::format("{:<36}# {}", line, meaning_of(relocation, translation));
    }
    text += fmt::format("{:4x}  {}\n", at, line);
  }
  return text;
}

std::string listing_of(const Listed& listed) {
  AccessLog accesses;
  BlockCounts blocks;
  DebugChecks checks;
  checks.watch({GuestRange::sized({kGiB}, 8)}, {});
  const std::array<Instrumentation*, 6> all{&branch_log(), &call_log(), &accesses,
                                            &model_log(),  &blocks,     &checks};
  InstrumentationList instrumentation;
  if (listed.instrument) instrumentation.add(*all.at(static_cast<size_t>(*listed.instrument)));
  counts::EventSet events;
  for (const Event event : listed.events) events.add(event);
  const auto translator = std::make_unique<Translator>(
      DecodeOptions{.tallies = counts::tallies_for(events), .amd = listed.amd, .pace = listed.pace},
      instrumentation);
  const std::vector<uint8_t> bytes = assemble(listed.code);
  AssumedProfile profile(address_of(listed.placement), bytes);
  const auto made = translator->translate({.pc = address_of(listed.placement),
                                           .kind = listed.kind,
                                           .bytes = bytes,
                                           .may_change = listed.may_change,
                                           .hot = listed.is_hot ? &profile : nullptr});
  if (!made) return "cannot be translated\n";
  const Translation& translation = **made;
  return fmt::format("\n## {}\n{}\n{} bytes become {}, and {} of stubs\n{}", listed.title, listed.code,
                     listed.is_hot ? bytes.size() : translation.guest.size(), translation.hot.size(),
                     translation.cold.size(), disassemble(translation));
}

TEST(Listings, AreUpToDate) {
  std::string text = "What the translator emits, before relocation. listing_test.cpp writes this file.\n";
  for (const Listed& listed : listed_cases()) text += listing_of(listed);
  const std::string path = skidless::test::source_path("tests/runtime/engine/listings.txt");
  if (std::getenv("SKIDLESS_UPDATE_DOCS") != nullptr) std::ofstream(path) << text;
  EXPECT_EQ(skidless::test::read_file(path), text)
      << "if the change is wanted, run this test with SKIDLESS_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace skidless::engine::test
