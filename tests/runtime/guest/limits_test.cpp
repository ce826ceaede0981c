// Counts stay exact at scale, and what cannot be done is refused by name.
#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

using Limits = StatTest;

constexpr const char* kExit = "mov $231, %eax; xor %edi, %edi; syscall\n";

TEST_F(Limits, AFullCacheIsFlushedAndNothingIsLost) {
  // About 600 KiB of translations, run three times.
  const std::string program = dir.assemble("long", fmt::format(R"(
      mov $3, %ebx
  2:  .rept 20000
      lea 1(%rax), %rax; jmp 1f; 1:
      .endr
      dec %ebx; jnz 2b
      {})",
                                                               kExit));
  EXPECT_EQ(run(counted({program}, {"--code-cache", "128K"})).exit_status, 0);
  EXPECT_EQ(instructions(), 1 + 3 * (2 * 20000 + 2) + 3);
}

TEST_F(Limits, AThousandLiveThreadsAreEachCounted) {
  const std::string program = dir.compile("threads", R"(
      #include <pthread.h>
      pthread_barrier_t all;
      void* work(void* n) {
        pthread_barrier_wait(&all);
        __asm__ volatile("1: dec %0; jnz 1b" : "+r"(n));
        return 0;
      }
      int main(void) {
        pthread_t threads[1000];
        pthread_barrier_init(&all, 0, 1000);
        for (int i = 0; i < 1000; i++) if (pthread_create(threads + i, 0, work, (void*)100000)) return 1;
        for (int i = 0; i < 1000; i++) pthread_join(threads[i], 0);
      })",
                                          "-pthread");
  ASSERT_EQ(run(counted({program}, {"--per-thread"})).exit_status, 0);
  const json threads = report().at("threads");
  ASSERT_EQ(threads.size(), 1001);
  for (size_t i = 1; i < threads.size(); i++) {
    EXPECT_THAT(threads[i].at("counts").at("instructions").get<int>(),
                testing::AllOf(testing::Gt(200000), testing::Lt(205000)));
  }
}

TEST_F(Limits, ThousandsOfProcessesAddUpExactly) {
  const std::string program = dir.assemble("forks", fmt::format(R"(
      mov $3000, %ebx
  1:  mov $57, %eax; syscall
      test %eax, %eax; jz 2f
      mov $61, %eax; mov $-1, %edi; xor %esi, %esi; xor %edx, %edx; xor %r10d, %r10d; syscall
      dec %ebx; jnz 1b
  2:  {})",
                                                                kExit));
  EXPECT_EQ(run(counted({program})).exit_status, 0);
  EXPECT_EQ(instructions(), 1 + 3000 * (12 + 5) + 3);
}

TEST_F(Limits, ExitGroupStopsBusyThreadsWhereTheirCountsAreExact) {
  const std::string program = dir.compile("spin", R"(
      #include <pthread.h>
      volatile int started;
      void* spin(void* unused) { for (;;) started = 1; }
      int main(void) {
        pthread_create(&(pthread_t){0}, 0, spin, 0);
        while (!started) {}
      })",
                                          "-pthread");
  const Outcome outcome = run(skidless({"stat", program}));
  EXPECT_EQ(outcome.exit_status, 0);
  EXPECT_THAT(outcome.err, testing::Not(HasSubstr("approximate")));
}

TEST_F(Limits, AVdsoCallIsThreeInstructionsAndNoSystemCall) {
  const std::string program = dir.compile("clock", R"(
      #include <stdlib.h>
      #include <time.h>
      int main(int argc, char** argv) {
        for (int i = atoi(argv[1]); i > 0; i--) time(0);
      })",
                                          "-O1");
  const auto counts_for = [&](const char* calls) {
    run(counted({program, calls}, {"-e", "instructions,syscalls"}));
    return report().at("counts");
  };
  const json few = counts_for("1000");
  const json many = counts_for("2000");
  EXPECT_EQ(many.at("syscalls"), few.at("syscalls"));
  // The argument, the call, the jump in the PLT, the vDSO's three, and two for the loop.
  EXPECT_EQ(many.at("instructions").get<int>() - few.at("instructions").get<int>(), 1000 * 8);
}

TEST_F(Limits, AFarBranchIsRefusedByName) {
  const Outcome outcome = run(skidless({"stat", dir.assemble("far", "lretq")}));
  EXPECT_EQ(outcome.signal, SIGILL);
  EXPECT_THAT(outcome.err, HasSubstr("a far branch"));
}

TEST_F(Limits, AMappingOverTheCacheIsRefusedByName) {
  const std::string program = dir.compile("over", R"(
      #include <sys/mman.h>
      int main(void) {
        char* all = (char*)0x551000000000 + (1L << 30);
        munmap(all + (768 << 20), 1 << 30);
        return mmap(all, 1L << 32, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
      })");
  const Outcome outcome = run(skidless({"stat", program}));
  EXPECT_EQ(outcome.exit_status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("a fixed mapping"));
}

TEST_F(Limits, SimpleCallsOfInt80AreServedAndOthersNamed) {
  const std::string program =
      dir.assemble("int80", "mov $90, %eax; int $0x80; mov %eax, %ebx; neg %ebx; mov $1, %eax; int $0x80");
  const Outcome outcome = run(skidless({"stat", program}));
  EXPECT_EQ(outcome.exit_status, ENOSYS);
  EXPECT_THAT(outcome.err, HasSubstr("i386 system call 90"));
}

TEST_F(Limits, AnInnerRunCountsForItselfAndIsNamedInTheOuter) {
  const Outcome outcome = run(skidless({"stat", "--"}) + counted({dir.assemble("three", kExit)}));
  EXPECT_EQ(instructions(), 3);
  EXPECT_THAT(outcome.err, HasSubstr("another run of skidless"));
}

}  // namespace
}  // namespace skidless::test
