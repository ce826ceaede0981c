// Nothing depends on the kind of machine, or on where its kernel puts things.
#include <sys/resource.h>

#include "common/cpuid/host_check.h"
#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

using AnyHost = StatTest;
using testing::Not;

// The kernel maps below the room that this limit leaves for the stack, so it acts as vm.mmap_rnd_bits does.
RunOptions with_stack_limit(rlim_t bytes) {
  return {.prepare = [bytes] {
    rlimit limit{};
    getrlimit(RLIMIT_STACK, &limit);
    limit.rlim_cur = std::min(bytes, limit.rlim_max);
    setrlimit(RLIMIT_STACK, &limit);
  }};
}

constexpr std::array<rlim_t, 4> kStackLimits{8 << 20, 3UL << 40, 14UL << 40, RLIM_INFINITY};

// CPUID and /proc/cpuinfo hide transactions, but some programs use this without asking.
TEST_F(AnyHost, XtestDoesAsOnTheHost) {
  const std::string program = dir.assemble("xtest", R"(
      test %rsp, %rsp; xtest; setz %dil; movzbl %dil, %edi; mov $60, %eax; syscall)");
  const Outcome native = run({program});
  const Outcome outcome = run(counted({program}));
  EXPECT_EQ(outcome.exit_status, native.exit_status);
  EXPECT_EQ(outcome.signal, native.signal);
}

TEST_F(AnyHost, EveryAddressOutsideTheRuntimesRangesIsTheProgramsToTake) {
  const std::string program = dir.compile("fill", R"(
      #include <stdio.h>
      #include <sys/mman.h>
      void take(unsigned long start, unsigned long end) {
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
        if (mmap((void*)start, end - start, PROT_NONE, flags, -1, 0) == MAP_FAILED) printf("%lx is taken\n", start);
      }
      int main(void) {
        take(1L << 32, 0x551000000000);
        take(0x551300000000, 0x558000000000);
        take(0x568000000000, 0x7e0000000000);
        take(0x7ef000000000, 0x7ffffffff000);
        puts("done");
      })");
  for (const rlim_t limit : kStackLimits) {
    const RunOptions options = with_stack_limit(limit);
    EXPECT_EQ(run(counted(shell("exec $1", {program})), options).out, "done\n") << limit;
    const std::string trace = dir / fmt::format("trace-{}", limit);
    EXPECT_EQ(run(skidless({"record", "-o", trace, "--", program}), options).out, "done\n") << limit;
    EXPECT_EQ(run(skidless({"replay", trace}), options).out, "done\n") << limit;
  }
}

TEST_F(AnyHost, ThreadSanitizerFindsItsRaceWhereverTheKernelMaps) {
  const std::string program = dir.compile("race", R"(
      #include <pthread.h>
      int shared;
      _Atomic int done;
      void* add(void* unused) { shared++; __atomic_store_n(&done, 1, __ATOMIC_RELAXED); return 0; }
      int main(void) {
        pthread_t thread;
        pthread_create(&thread, 0, add, 0);
        while (!__atomic_load_n(&done, __ATOMIC_RELAXED)) sched_yield();
        shared++;
        return pthread_join(thread, 0);
      })",
                                          "-w -fsanitize=thread");
  // The sanitizer would take a thread's stack to be as large as the limit.
  for (const rlim_t limit : kStackLimits) {
    const Argv command = shell("ulimit -S -s 8192; exec $1", {program});
    EXPECT_THAT(run(counted(command), with_stack_limit(limit)).err, HasSubstr("data race")) << limit;
  }
}

TEST_F(AnyHost, AnInstructionThatCannotBeDecodedIsRefusedByName) {
  // An APX move, and then one that every CPU rejects on purpose.
  const Outcome unknown = run(skidless({"stat", dir.assemble("apx", ".byte 0xd5, 0x18, 0x89, 0xc0")}));
  EXPECT_EQ(unknown.signal, SIGILL);
  EXPECT_THAT(unknown.err, HasSubstr("refused: the instruction that begins d5 18 89 c0"));
  const Outcome intended = run(skidless({"stat", dir.assemble("trap", "ud2")}));
  EXPECT_EQ(intended.signal, SIGILL);
  EXPECT_THAT(intended.err, Not(HasSubstr("refused")));
  EXPECT_THAT(run(skidless({"stat", dir.assemble("tsx", "xbegin 1f; 1: hlt")})).err,
              HasSubstr("refused: the RTM instruction xbegin"));
}

TEST_F(AnyHost, WhatThePortableCpuLacksIsRefusedByName) {
  for (const std::string_view text :
       {"vpxord %zmm1, %zmm1, %zmm1", "xsavec (%rsp)", "rdpid %rax", "rdpkru", "xtest", "tilerelease"}) {
    const std::string name(text.substr(0, text.find(' ')));
    const std::string program = dir.assemble(name, fmt::format("{}; hlt", text));
    for (const Argv& command :
         {Argv{"stat", "--hermetic"}, Argv{"record", "--cpu", "portable", "-o", dir / ("trace-" + name)}}) {
      const Outcome outcome = run(skidless(command + Argv{"--", program}));
      EXPECT_EQ(outcome.signal, SIGILL) << name;
      EXPECT_THAT(outcome.err,
                  testing::ContainsRegex("refused: .* instruction " + name + ".*portable CPU lacks"));
    }
    EXPECT_EQ(run(skidless({"replay", dir / ("trace-" + name)})).signal, SIGILL) << name;
  }
}

TEST_F(AnyHost, AnExtensionThatOnlyTheHostHasIsNamedOnceItRuns) {
  if (!__builtin_cpu_supports("aes")) GTEST_SKIP() << "the CPU has no AES";
  const std::string program = dir.assemble(
      "aes", "cmpq $1, (%rsp); je 1f; aesenc %xmm0, %xmm1; 1: mov $231, %eax; xor %edi, %edi; syscall");
  EXPECT_THAT(run(skidless({"stat", "--hermetic", program})).err, Not(HasSubstr("aesenc")));
  // The second run has saved translations.
  for (int i = 0; i < 2; i++) {
    const Outcome outcome = run(skidless({"stat", "--hermetic", program, "use it"}));
    EXPECT_EQ(outcome.exit_status, 0);
    EXPECT_THAT(outcome.err, HasSubstr("warning: the AES instruction aesenc"));
  }
}

TEST_F(AnyHost, AProgramThatAsksForRseqItselfIsServedOrRefusedByName) {
  EXPECT_THAT(run(skidless({"stat", "--hermetic", "true"})).err, Not(HasSubstr("refused")));
  const std::string program = dir.compile(
      "rseq", "_Alignas(32) char area[32]; int main() { return syscall(334, area, 32, 0, 0); }", "-w");
  EXPECT_EQ(run(skidless({"stat", program})).exit_status, 0);
  EXPECT_THAT(run(skidless({"stat", "--hermetic", program})).err, HasSubstr("refused: rseq"));
}

TEST(HostCheck, NamesWhatIsMissing) {
  const x86::HostFacts fit{true, true, true, true, "6.1.0-18-amd64", "#1 SMP PREEMPT_DYNAMIC Debian"};
  EXPECT_TRUE(x86::check_host(fit));
  const auto cause_with = [&](auto change) {
    x86::HostFacts facts = fit;
    facts.kernel_allows_fsgsbase = false;
    change(facts);
    const Result<> verdict = x86::check_host(facts);
    return verdict ? "" : verdict.error().message();
  };
  EXPECT_THAT(cause_with([](auto&) {}), HasSubstr("nofsgsbase"));
  EXPECT_THAT(cause_with([](auto& facts) { facts.release = "5.4.0-150-generic"; }), HasSubstr("Linux 5.4.0"));
  EXPECT_THAT(cause_with([](auto& facts) { facts.cpu_has_fsgsbase = false; }),
              HasSubstr("CPU has no FSGSBASE"));
  EXPECT_THAT(cause_with([](auto& facts) {
                facts.release = "4.4.0";
                facts.version = "#1 SMP Sun Jan 10 15:06:54 PST 2016";
              }),
              HasSubstr("gVisor"));
}

class InANamespace : public StatTest {
 protected:
  void SetUp() override {
    if (run(as_first_process + Argv{"true"}).exit_status != 0)
      GTEST_SKIP() << "user namespaces are not allowed";
  }

  const Argv as_first_process{"unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"};
};

TEST_F(InANamespace, TheFirstProcessReapsOrphans) {
  const std::string program = dir.compile("orphan", R"(
      #include <signal.h>
      #include <sys/wait.h>
      #include <unistd.h>
      int main(void) {
        int ends[2];
        pid_t orphan;
        pipe(ends);
        if (fork() == 0) {
          if ((orphan = fork()) != 0) write(ends[1], &orphan, sizeof orphan);
          _exit(0);
        }
        read(ends[0], &orphan, sizeof orphan);
        wait(0);
        // A zombie still takes signals.
        for (int i = 0; i < 20000; i++, usleep(1000)) if (kill(orphan, 0) != 0) return 7;
      })",
                                          "-w");
  for (const Argv& command : {Argv{"stat"}, Argv{"run"}, Argv{"record", "-o", dir / "trace"}})
    EXPECT_EQ(run(as_first_process + skidless(command) + Argv{"--", program}).exit_status, 7) << command[0];
}

TEST_F(InANamespace, TheFirstProcessPassesSignalsOn) {
  const Argv command = shell("trap 'echo caught; exit 3' TERM; (kill -TERM 1); while :; do sleep 0.01; done");
  const Outcome outcome = run(as_first_process + counted(command));
  EXPECT_EQ(outcome.out, "caught\n");
  EXPECT_EQ(outcome.exit_status, 3);
}

TEST_F(InANamespace, AProgramUnderAnEmptyRootIsCounted) {
  dir.assemble("root/loop", "mov $5000000, %ecx; 1: loop 1b; mov $231, %eax; xor %edi, %edi; syscall");
  const Outcome outcome = run(as_first_process + counted({"/usr/sbin/chroot", dir / "root", "/loop"}));
  EXPECT_EQ(outcome.exit_status, 0);
  EXPECT_GT(instructions(), 5'000'000);
}

}  // namespace
}  // namespace skidless::test
