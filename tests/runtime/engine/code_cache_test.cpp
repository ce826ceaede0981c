#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <future>

#include "assemble.h"
#include "comparison.h"

namespace skidless::engine::test {
namespace {

// Its translation is several times the smallest cache.
constexpr const char* kLargeProgram = R"(
    mov $2, %ebp
  round:
    .rept 600
      call 1f; lea 2f(%rip), %r11; call *%r11; jmp 3f
      1: adc %r11, %rax; jc 2f; xor %rax, %rcx
      2: ret
      3:
    .endr
    dec %ebp; jnz round)";

TEST(CodeCache, FillsFlushesAndGoesOn) {
  const Program program(kLargeProgram, Placement::Near);
  const NativeTrace trace = trace_natively(program);
  Comparison comparison(program, trace, {.cache_size = CodeCache::kMinSize});
  EXPECT_EQ(comparison.run_to_end(), "");
  EXPECT_GT(comparison.cache().flushes(), 2);
  EXPECT_EQ(comparison.run_in_hops(7), "");
  EXPECT_EQ(comparison.run_in_hops(kMaxBetweenChecks + 7), "");
}

// Runs the program over and over, on a part of the stack that is this thread's own.
std::string run_beside_others(const Program& program, const NativeTrace& trace, Engine& engine,
                              uint64_t index) {
  const uint64_t stack_offset = index * 256;
  GuestThread thread(engine);
  Registers registers = program.first_registers();
  registers[Reg::Rsp] -= stack_offset;
  for (uint64_t round = 0; round < 30; round++) {
    thread.restart(registers);
    for (const uint64_t retired : {trace.length() / 2 + round, trace.length()}) {
      Snapshot expected = trace.states[retired];
      expected.registers[Reg::Rsp] -= stack_offset;
      expected.memory_digest = 0;
      std::string found =
          differences(expected, thread.snapshot(thread.cpu.run_until({retired})), engine.events);
      if (!found.empty()) return found;
    }
  }
  return "";
}

TEST(CodeCache, FlushesUnderTwoThreads) {
  const Program program(kLargeProgram, Placement::Near);
  const NativeTrace trace = trace_natively(program);
  Engine engine({program.code()}, {.cache_size = CodeCache::kMinSize});
  auto other = std::async(std::launch::async, [&] { return run_beside_others(program, trace, engine, 1); });
  EXPECT_EQ(run_beside_others(program, trace, engine, 0), "");
  EXPECT_EQ(other.get(), "");
  EXPECT_GT(engine.cache.flushes(), 2);
}

TEST(CodeCache, InvalidatesUnderARunningThread) {
  const Program program(kLargeProgram, Placement::Near);
  const NativeTrace trace = trace_natively(program);
  Engine engine({program.code()}, {});
  auto runner = std::async(std::launch::async, [&] { return run_beside_others(program, trace, engine, 0); });
  while (runner.wait_for(std::chrono::microseconds(50)) != std::future_status::ready) {
    engine.cache.invalidate(program.code().range);
  }
  EXPECT_EQ(runner.get(), "");
}

// Warms the cache with `text` under `.set version, 1`, and then runs version 2 in it.
std::string compare_after_replacing(std::string_view text, bool amd) {
  std::optional<Program> program(std::in_place, fmt::format(".set version, 1; {}", text), Placement::Near);
  NativeTrace trace = trace_natively(*program);
  Comparison comparison(*program, trace, {.amd = amd});
  std::string found = comparison.run_to_end();
  found += comparison.stop_everywhere();
  program.emplace(fmt::format(".set version, 2; {}", text), Placement::Near);
  trace = trace_natively(*program);
  comparison.switch_to(*program, trace);
  found += comparison.run_to_end();
  return found + comparison.stop_everywhere();
}

TEST(CodeCache, InvalidationClosesEveryWayIn) {
  for (const bool amd : {false, true}) {
    EXPECT_EQ(compare_after_replacing(R"(
        mov $12, %ebp
      round:
        jmp 1f
      1: add $version, %rbx; jmp 2f
      2: call callee; lea callee(%rip), %rax; call *%rax; lea 3f(%rip), %rax; push %rax; ret
      3: add $version, %rsi; jmp 4f
        .org 4096 - 3
      4: add $version, %rdi; dec %ebp; jnz round; syscall
      callee: add $version, %rdx; ret)",
                                      amd),
              "");
  }
}

// The block before `site` has no check of its own, since it runs into a call that another fragment holds.
TEST(CodeCache, InvalidatingAKnownCallTakesTheFragmentThatReliesOnIt) {
  EXPECT_EQ(compare_after_replacing(fmt::format(R"(
        mov $4, %ebp; jmp site
      round: .rept {0} - 1; cmc; .endr; jmp 1f
      1: .rept {1}; cmc; .endr
      site:
        .if version == 1; call callee; .endif
        .rept {1}; cmc; .endr
        .if version == 2; call callee; .endif
        dec %ebp; jnz round; syscall
      callee: .rept {1} - 1; cmc; .endr; xor %edx, %edx; ret)",
                                                kMaxFragmentInstructions, kMaxCheckDelay),
                                    host_cpu().amd),
            "");
}

TEST(CodeCache, AFragmentOutlivesTheOneWhoseCallItShares) {
  EXPECT_EQ(compare_after_replacing(R"(
        mov $40, %ebp
        .if version == 1; cmc; cmc; .else; jmp site; .endif
      site: call callee; dec %ebp; jz done; lea site(%rip), %rax; test $1, %ebp; jz 1f; jmp *%rax
      1: .rept 64; nop; .endr; jmp site
      callee: inc %rdx; ret
      done:)",
                                    host_cpu().amd),
            "");
}

TEST(CodeCache, WritableCodeThatHasGoneFaultsAsAFetch) {
  const Program program("1: cmc; jmp 1b", Placement::Near, Code::Writable);
  const NativeTrace trace = trace_natively(program, 1000);
  Engine engine({program.code()}, {});
  GuestThread thread(engine);
  thread.restart(program.first_registers());
  thread.cpu.run_until({trace.length()});
  ASSERT_EQ(sys::call(SYS_munmap, program.code().range.start, program.code().range.size()), 0);

  Snapshot expected = trace.states.back();
  expected.memory_digest = 0;
  expected.fault = Fault{SIGSEGV, SEGV_MAPERR, expected.registers.pc};
  EXPECT_EQ(differences(expected, thread.snapshot(thread.cpu.run_until(InsnCount::never())), engine.events),
            "");
}

// Few processes may map page zero, but read-only code need not be where it claims to be.
struct CodeAtZero final : CodeSource {
  Fetched fetch(GuestAddr pc, std::span<uint8_t> buffer) override {
    fetches++;
    const auto rest = std::span(bytes).subspan(pc.raw);
    std::ranges::copy(rest, buffer.begin());
    return {.size = rest.size()};
  }

  std::vector<uint8_t> bytes = assemble("syscall");
  int fetches = 0;
};

TEST(CodeCache, KeepsCodeAtAddressZero) {
  CodeAtZero source;
  CodeCache cache(source, {}, CodeCache::kMinSize);
  CodeCache::Presence presence(cache);
  presence.enter();
  const auto resolve = [&] { return static_cast<bool>(cache.resolve(presence, {0}, EntryKind::Direct, {})); };
  ASSERT_TRUE(resolve() && resolve());
  EXPECT_EQ(source.fetches, 1);
  cache.invalidate(GuestRange::sized({0}, 1));
  ASSERT_TRUE(resolve());
  EXPECT_EQ(source.fetches, 2);
}

}  // namespace
}  // namespace skidless::engine::test
