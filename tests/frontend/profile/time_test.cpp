// Samples by time, and the options that choose a part of the run by time.
#include <nlohmann/json.hpp>

#include "frontend/profile/profile_test.h"

namespace skidless::test {
namespace {

class ByTime : public ProfileTest {
 protected:
  // It runs `before` with counting off, `during` with it on, and `after` with it off again.
  std::string build_switcher() const {
    shell("mkfifo commands answers");
    return dir.compile("switcher", R"(
        #include <fcntl.h>
        #include <unistd.h>
        #define PHASE(name) __attribute__((noipa)) void name(void) { asm volatile("mov $1000000, %%ecx; 1: loop 1b" ::: "rcx"); }
        PHASE(before) PHASE(during) PHASE(after)
        int main(void) {
          int commands = open("commands", O_WRONLY), answers = open("answers", O_RDONLY);
          char answer[4];
          before();
          write(commands, "enable\n", 7), read(answers, answer, 4);
          during();
          write(commands, "disable\n", 8), read(answers, answer, 4);
          after();
          return answer[0] != 'a';
        })",
                       "-static -w");
  }
  nlohmann::json stat_json(const Argv& arguments) const {
    const Outcome outcome = run(Argv{skidless_path(), "stat", "--json"} + arguments, in_directory());
    EXPECT_EQ(outcome.exit_status, 0) << outcome;
    return nlohmann::json::parse(outcome.err);
  }

  const Argv controlled{"--delay", "-1", "--control", "fifo:commands,answers"};
};

TEST_F(ByTime, CpuClockHasTheKernelsTimeAndOnlyStacksThatExist) {
  const std::string program = dir.compile("spin", R"(
      #include <fcntl.h>
      #include <time.h>
      #include <unistd.h>
      volatile long sink = 1;
      char zeros[1 << 22];
      __attribute__((noipa)) void leaf(void) { sink = 1000000007 / (sink | 1); }
      __attribute__((noipa)) void left(void) { leaf(); sink++; }
      __attribute__((noipa)) void right(void) { left(); leaf(); sink++; }
      __attribute__((noipa)) void computes(void) { for (int i = 0; i < 1000000; i++) right(); }
      int main(void) {
        while (clock() < CLOCKS_PER_SEC / 5) computes();
        for (int fd = open("/dev/zero", O_RDONLY), i = 0; i < 9 || clock() < CLOCKS_PER_SEC * 2 / 5; i++)
          read(fd, zeros, sizeof zeros);
      })",
                                          "-O2 -static -w");
  const Stacks stacks = stacks_of({"-e", "cpu-clock"}, {program});
  EXPECT_GT(total_of(stacks), 300'000'000U);
  EXPECT_GT(count_in(stacks, "[kernel]"), 0U);
  EXPECT_GT(count_in(stacks, "leaf"), 0U);
  EXPECT_EQ(count_in(stacks, "leaf"),
            count_in(stacks, "main;computes;right;leaf") + count_in(stacks, "main;computes;right;left;leaf"));
  EXPECT_EQ(count_in(stacks, "left"), count_in(stacks, "main;computes;right;left"));
  EXPECT_THAT(perf({"evlist"}), HasSubstr("cpu-clock"));
}

TEST_F(ByTime, ControlPausesAndResumesCountsAndSamples) {
  const std::string program = build_switcher();
  const nlohmann::json report = stat_json(controlled + Argv{program});
  EXPECT_NEAR(report["counts"]["instructions"].get<double>(), 1'000'000, 200);
  EXPECT_FALSE(report["complete"]);
  EXPECT_GT(report["paused_seconds"], 0);

  const Stacks stacks = stacks_of(controlled + Argv{"-c", "10007"}, {program});
  EXPECT_NEAR(static_cast<double>(count_in(stacks, "during")), 1'000'000, 10007);
  EXPECT_EQ(count_in(stacks, "before") + count_in(stacks, "after"), 0U);
}

TEST_F(ByTime, ADelayLeavesOutTheStart) {
  EXPECT_EQ(stat_json({"--delay", "100000", "true"})["counts"]["instructions"], 0);
  const nlohmann::json report = stat_json({"--delay", "1", "sleep", "0.3"});
  EXPECT_GT(report["counts"]["instructions"], 0);
  EXPECT_GE(report["paused_seconds"], 0.001);
}

TEST_F(ByTime, IntervalsAddUpToTheTotal) {
  const Argv command{build("split.c"), "1000000"};
  const nlohmann::json report = stat_json(Argv{"-I", "10"} + command);
  uint64_t sum = 0;
  for (const nlohmann::json& interval : report["intervals"])
    sum += interval["counts"]["instructions"].get<uint64_t>();
  EXPECT_GT(report["intervals"].size(), 1U);
  EXPECT_EQ(sum, report["counts"]["instructions"]);
  EXPECT_EQ(sum, stat("instructions", command));
  EXPECT_THAT(run({skidless_path(), "stat", "-I", "100000", "-x,", "-e", "calls", "true"}).err,
              testing::MatchesRegex("[0-9]+\\.[0-9]{9},[0-9]+,,calls,[^\n]*\n"));
}

TEST_F(ByTime, WhatCannotBeDoneIsRefused) {
  for (const Argv& arguments : {Argv{"stat", "--delay", "-1"},
                                {"stat", "-I", "0"},
                                {"stat", "--control", "fifo:/"},
                                {"stat", "--control", "fd:77"},
                                {"stat", "--delay", "5", "--by-function"},
                                {"profile", "--delay", "5", "--exact"},
                                {"profile", "-e", "cpu-clock", "--exact"},
                                {"profile", "-e", "cpu-clock", "--hermetic"}}) {
    const Outcome outcome = run(Argv{skidless_path()} + arguments + Argv{"echo", "ran"}, in_directory());
    EXPECT_EQ(outcome.exit_status, 125) << arguments[1] << outcome;
    EXPECT_EQ(outcome.out, "");
  }
}

TEST_F(ByTime, PerfAttachesToAServerInsideARun) {
  build("split.c");
  const Outcome outcome = run({"env", "HOME=" + dir.path(), skidless_path(), "run", "sh", "-c", R"(
      ./split 100000000 & server=$!
      until grep -q split /proc/$server/comm; do sleep 0.02; done
      perf record -o perf.data -e instructions:u -c 1000003 -p $server -- sleep 0.3
      kill $server)"},
                              in_directory());
  EXPECT_THAT(perf({"report", "--stdio"}), HasSubstr("[.] busy")) << outcome;
}

}  // namespace
}  // namespace skidless::test
