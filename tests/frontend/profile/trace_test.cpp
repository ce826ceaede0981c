// The profiler on top of the other tools.
#include <filesystem>

#include "frontend/profile/profile_test.h"

namespace skidless::test {
namespace {

class ProfileOfTrace : public ProfileTest {
 protected:
  Outcome record(const Argv& command) const {
    return run(Argv{skidless_path(), "record", "-o", dir / "trace", "--"} + command, in_directory());
  }
  Outcome profile_trace(const Argv& options) const {
    return profile(options + Argv{"--trace", dir / "trace"}, {});
  }
};

TEST_F(ProfileOfTrace, IsThatOfTheRunWithoutTheProgramsFiles) {
  const std::string winding = build("winding.S", "-nostdlib -static");
  const Stacks sampled = stacks_of({"-c", "7"}, {winding});
  const Stacks exact = stacks_of({"--exact"}, {winding});
  ASSERT_EQ(record({winding}).exit_status, 0);
  profile_trace({"-c", "7"});
  EXPECT_THAT(perf({"report", "--stdio"}), ContainsRegex(R"(winding +\[\.\] halve)"));

  dir.write("winding", "no longer a program");
  profile_trace({"--exact"});
  EXPECT_EQ(stacks(), exact);
  profile_trace({"-c", "7"});
  EXPECT_EQ(stacks(), sampled);
  EXPECT_THAT(perf({"report", "--stdio"}), HasSubstr("[.] halve"));
}

TEST_F(ProfileOfTrace, HasTheMissesOfTheRun) {
  const std::string winding = build("winding.S", "-nostdlib -static");
  ASSERT_EQ(record({winding}).exit_status, 0);
  for (const Argv& options :
       {Argv{"-e", "estimated-cycles", "--exact"}, Argv{"-e", "estimated-cycles", "-c", "101"},
        Argv{"-e", "branch-misses", "-c", "3", "--model", "history=2"}}) {
    const Stacks live = stacks_of(options, {winding});
    EXPECT_GT(total_of(live), 10U);
    profile_trace(options);
    EXPECT_EQ(stacks(), live) << options[2];
  }
}

TEST_F(ProfileOfTrace, FollowsThreadsChildrenAndSignals) {
  build("detours.cpp");
  ASSERT_EQ(
      record({"sh", "-c", "for way in thread fork signal; do ./detours $way; done; echo printed; exit 3"})
          .exit_status,
      3);
  EXPECT_EQ(profile_trace({"-c", "1009"}).out, "");
  const Stacks first = stacks();
  for (const char* frames :
       {"in_thread;busy", "main;by_fork;in_child;busy", "main;by_signal;signalled;handler;busy"})
    EXPECT_NEAR(static_cast<double>(count_in(first, frames)), 120000, 3 * 1009) << frames;
  profile_trace({"-c", "1009"});
  EXPECT_EQ(stacks(), first);
  profile_trace({"--exact"});
  EXPECT_EQ(count_in(stacks(), "[unattributed]") + count_in(stacks(), "[unknown]"), 0U);
}

TEST_F(ProfileOfTrace, APeriodGoesOnAcrossExec) {
  ASSERT_EQ(record({"env", "env", "env", "true"}).exit_status, 0);
  profile_trace({"--exact"});
  const uint64_t total = total_of(stacks());
  profile_trace({"-c", "250007"});
  EXPECT_EQ(total_of(stacks()), total / 250007 * 250007);
}

TEST_F(ProfileOfTrace, RefusesACommandAndAMissingTrace) {
  const Outcome both = run(profile_command({"--trace", "trace"}, {"true"}), in_directory());
  EXPECT_EQ(both.exit_status, 125);
  EXPECT_THAT(both.err, HasSubstr("--trace with a command"));
  EXPECT_EQ(run(profile_command({"--trace", "missing"}, {}), in_directory()).exit_status, 125);
  EXPECT_FALSE(std::filesystem::exists(dir / "perf.data"));
}

using HermeticProfile = ProfileTest;

TEST_F(HermeticProfile, RepeatsAndHasTheIdsThatTheProgramSees) {
  const Argv command{"sh", "-c", "echo $$; " + build("detours.cpp") + " thread"};
  const std::string pid = lines_of(profile({"--hermetic", "-c", "1009"}, command).out).at(0);
  const Stacks first = stacks();
  EXPECT_THAT(perf({"script", "-G", "-F", "comm,pid"}), ContainsRegex("sh +" + pid));
  EXPECT_GT(count_in(first, "in_thread;busy"), 0U);
  EXPECT_EQ(stacks_of({"--hermetic", "-c", "1009"}, command), first);
}

}  // namespace
}  // namespace skidless::test
