#include <csignal>
#include <filesystem>
#include <regex>
#include <sstream>

#include "frontend/profile/profile_test.h"
#include "frontend/profile/single_step.h"

namespace skidless::test {
namespace {

using Exact = ProfileTest;

TEST_F(Exact, CountsEachInstructionAsSingleSteppingDoes) {
  const std::string winding = build("winding.S", "-nostdlib -static");
  std::map<uint64_t, uint64_t> expected;
  for (const Stepped& step : single_step(winding)) expected[step.pc]++;
  profile({"--exact"}, {winding});
  std::map<uint64_t, uint64_t> counted;
  std::istringstream samples(perf({"script", "-F", "period,ip"}));
  for (uint64_t count = 0, pc = 0; samples >> std::dec >> count >> std::hex >> pc;) counted[pc] += count;
  EXPECT_EQ(counted, expected);
}

TEST_F(Exact, AgreesWithSamplingEveryEvent) {
  const std::string winding = build("winding.S", "-nostdlib -static");
  for (const char* event : {"cycles", "branches", "conditional-branches", "calls", "returns",
                            "indirect-branches", "loads", "stores", "syscalls", "cache-misses",
                            "L1-dcache-store-misses", "iTLB-load-misses", "branch-misses"}) {
    const Stacks sampled = stacks_of({"-e", event, "-c", "1", "--call-graph", "none"}, {winding});
    EXPECT_EQ(stacks_of({"-e", event, "--exact", "--call-graph", "none"}, {winding}), sampled) << event;
    EXPECT_EQ(total_of(sampled), stat(event, {winding})) << event;
  }
}

// They fault, fork and rewrite their own code.
TEST_F(Exact, AddsUpToTheKnownCountOfEveryCountedGuest) {
  int guests = 0;
  for (const auto& source : std::filesystem::directory_iterator(source_path("tests/guests/counted"))) {
    const std::string text = read_file(source.path());
    std::smatch expected;
    ASSERT_TRUE(std::regex_search(text, expected, std::regex(R"(// expect: instructions=(\d+))")));
    std::smatch flags;
    std::regex_search(text, flags, std::regex("// flags:(.*)"));
    shell(R"(gcc -nostdlib -static "$1" -o guest )" + flags.str(1), {source.path()});
    const Stacks stacks = stacks_of({"--exact"}, {"./guest"});
    EXPECT_EQ(total_of(stacks), std::stoull(expected[1])) << source;
    EXPECT_EQ(count_in(stacks, "[unattributed]") + count_in(stacks, "[unknown]"), 0U) << source;
    guests++;
  }
  EXPECT_GE(guests, 8);
}

TEST_F(Exact, AddsUpToTheTotalOfStatAcrossExec) {
  const Argv command{"env", build("split.c"), "100"};
  const Stacks stacks = stacks_of({"--exact"}, command);
  EXPECT_EQ(total_of(stacks), stat("instructions", command));
  EXPECT_EQ(count_in(stacks, "[unattributed]"), 0U);
  EXPECT_GT(count_in(stacks, "env"), 0U);
  EXPECT_GT(count_in(stacks, "main;often;busy"), 0U);
}

TEST_F(Exact, ThreadsInOneLoopLoseNothingToEachOther) {
  const std::string program = dir.compile("threads", R"(
      #include <pthread.h>
      void* spin(void*);
      asm(".type spin, @function; spin: mov $5000000, %ecx; 1: dec %ecx; jnz 1b; ret; .size spin, . - spin");
      int main(void) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, spin, 0);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
      })",
                                          "-pthread");
  EXPECT_EQ(count_in(stacks_of({"--exact"}, {program}), "spin"), 4 * (2 * 5'000'000U + 2));
}

TEST_F(Exact, CountsEachLine) {
  const std::string source = dir.write("lines.S",
                                       ".globl _start\n_start: mov $1234, %ecx\n1: nop; nop\nloop 1b\n"
                                       "mov $231, %eax; xor %edi, %edi; syscall\n");
  shell(R"(gcc -g -nostdlib -static "$1" -o lines)", {source});
  profile({"--exact", "--callgrind", "calls"}, {"./lines"});
  EXPECT_THAT(read_file(dir / "calls"), HasSubstr("_start\n2 1\n3 2468\n4 1234\n5 3\n"));
}

class ExactEnding : public ProfileTest {
 protected:
  Outcome die_by(int signal) const {
    const std::string program = dir.assemble("dies", fmt::format(R"(
        mov $1000, %ecx; 1: loop 1b
        mov $39, %eax; syscall; mov %eax, %edi; mov ${}, %esi; mov $62, %eax; syscall)",
                                                                 signal));
    return run(profile_command({"--exact"}, {program}), in_directory());
  }
};

TEST_F(ExactEnding, AFatalSignalLosesNothing) {
  for (const int signal : {SIGINT, SIGABRT, SIGPIPE, SIGTERM}) {
    EXPECT_EQ(die_by(signal).signal, signal);
    EXPECT_EQ(stacks(), (Stacks{{"dies;_start", 1007}})) << signal;
  }
}

TEST_F(ExactEnding, WhatSigkillTakesIsNamed) {
  EXPECT_THAT(die_by(SIGKILL).err, HasSubstr("killed by SIGKILL"));
  EXPECT_EQ(stacks(), (Stacks{{"[unattributed]", 1007}}));
}

}  // namespace
}  // namespace skidless::test
