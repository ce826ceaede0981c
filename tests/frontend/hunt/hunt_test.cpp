#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <regex>
#include <set>

#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

namespace fs = std::filesystem;

class Hunt : public testing::Test {
 protected:
  Outcome hunt(const Argv& options, const Argv& command) const {
    return run(skidless({"hunt", "-o", trace}) + options + Argv{"--"} + command,
               {.timeout = std::chrono::seconds(280)});
  }
  std::string compile_bug(const std::string& name, const std::string& flags = "") const {
    const std::string directory = source_path("tests/frontend/hunt/bugs");
    return dir.compile(name, read_file(fmt::format("{}/{}.c", directory, name)),
                       fmt::format("-g -O1 -w -pthread -I{} {}", directory, flags));
  }
  std::set<std::string> names_in(const std::string& directory) const {
    std::set<std::string> names;
    for (const auto& entry : fs::directory_iterator(directory)) names.insert(entry.path().filename());
    return names;
  }
  static uint64_t seed_in(const std::string& report) {
    std::smatch match;
    return std::regex_search(report, match, std::regex("Seed ([0-9]+) failed")) ? std::stoull(match[1]) : 0;
  }

  TempDir dir;
  const std::string trace = dir / "trace";
};

struct Bug {
  const char* name;
  const char* failure;
  Outcome replayed;
  const char* cause = "";
};

class Bugs : public Hunt, public testing::WithParamInterface<Bug> {};

TEST_P(Bugs, IsFoundAndReplays) {
  const Bug& bug = GetParam();
  const Outcome found = hunt({"--seeds", "1-200", "-j", "4"}, {compile_bug(bug.name)});
  ASSERT_EQ(found.exit_status, 1) << found;
  EXPECT_THAT(found.out, HasSubstr(bug.failure));
  EXPECT_THAT(found.out, HasSubstr("skidless debug " + trace + "\n"));
  EXPECT_THAT(found.out, testing::ContainsRegex(bug.cause));
  EXPECT_THAT(names_in(trace), testing::ElementsAre("data", "end.json", "trace.json"));
  const Outcome replayed = run(skidless({"replay", trace}));
  EXPECT_EQ(replayed.exit_status, bug.replayed.exit_status) << replayed;
  EXPECT_EQ(replayed.signal, bug.replayed.signal);
  EXPECT_THAT(replayed.err, HasSubstr(bug.replayed.err));
}

TEST_P(Bugs, CorrectedTwinPasses) {
  const Outcome outcome = hunt({"--seeds", "1-16", "-j", "4"}, {compile_bug(GetParam().name, "-DFIXED")});
  EXPECT_EQ(outcome.exit_status, 0) << outcome;
  EXPECT_EQ(outcome.out, "No failure in 16 seeds.\n");
  EXPECT_FALSE(fs::exists(trace));
}

INSTANTIATE_TEST_SUITE_P(
    Classic, Bugs,
    testing::Values(Bug{"lost_update",
                        "exit status 1",
                        {.exit_status = 1, .err = "total == 2"},
                        "last output:\n.*total == 2.*<total>.*races with"},
                    Bug{"unlocked_increment",
                        "data race",
                        {.exit_status = 0},
                        "<counter>\n *count at .*races with update"},
                    Bug{"check_then_act", "exit status 1", {.exit_status = 1, .err = "balance == 30"}},
                    Bug{"order_violation", "SIGSEGV", {.signal = SIGSEGV}, "SEGV.*\n *work at "},
                    Bug{"lock_order",
                        "deadlock",
                        {.signal = SIGKILL, .err = "deadlock"},
                        "transfer at .*main at .*transfer at "},
                    Bug{"lost_wakeup", "deadlock", {.signal = SIGKILL, .err = "deadlock"}},
                    Bug{"use_after_free", "exit status 1", {.exit_status = 1, .err = "id == 42"}},
                    Bug{"signal_handler", "exit status 1", {.exit_status = 1, .err = "length == 4 + ticks"}},
                    Bug{"aba", "exit status 1", {.exit_status = 1, .err = "owners"}}),
    [](const auto& each) { return each.param.name; });

TEST_F(Hunt, ATimeOutIsAFailureAndItsTraceReplays) {
  const std::string program = dir.assemble("spin", "1: jmp 1b");
  const Outcome outcome = hunt({"--timeout", "300ms", "--seeds", "7"}, {program});
  EXPECT_EQ(outcome.exit_status, 1);
  EXPECT_THAT(outcome.out, HasSubstr("Seed 7 failed, after 0 had passed: time-out"));
  EXPECT_EQ(run(skidless({"replay", trace})).signal, SIGKILL);
}

TEST_F(Hunt, SaysWhenTheScheduleIsNotToBlame) {
  EXPECT_THAT(hunt({"-j1"}, {"false"}).out, HasSubstr("may simply always fail"));
  fs::remove_all(trace);
  const std::string impatient = dir.compile("impatient", R"(
      #include <poll.h>
      #include <pthread.h>
      #include <unistd.h>
      int ends[2];
      void* answer(void* unused) { return (void*)write(ends[1], "", 1); }
      int main() {
        pthread_t thread;
        pipe(ends);
        pthread_create(&thread, 0, answer, 0);
        return poll(&(struct pollfd){ends[0], POLLIN}, 1, 10) != 1;
      })",
                                            "-w -pthread");
  EXPECT_THAT(hunt({"-j1"}, {impatient}).out, HasSubstr("timed out while hunt held thread"));
}

TEST_F(Hunt, InjectsWhatAKernelMayDo) {
  for (const int is_fixed : {0, 1}) {
    const std::string program = compile_bug("faults/careless_calls", is_fixed != 0 ? "-DFIXED" : "");
    for (const char* fault : {"read", "write", "eintr", "wake-up"}) {
      const Outcome outcome =
          hunt({"--faults", "--seeds", is_fixed != 0 ? "1-30" : "1-200", "-j4"}, {program, fault});
      EXPECT_EQ(outcome.exit_status, 1 - is_fixed) << fault << outcome;
      EXPECT_THAT(outcome.out, HasSubstr(is_fixed != 0 ? "No failure" : "careless_calls: line"));
      EXPECT_THAT(outcome.out, testing::Not(HasSubstr("always fail")));
      fs::remove_all(trace);
    }
  }
}

TEST_F(Hunt, ARaceThatDoesNoHarmCanBeLetPass) {
  EXPECT_EQ(hunt({"--no-races", "--seeds", "1"}, {compile_bug("unlocked_increment")}).exit_status, 0);
}

TEST_F(Hunt, WaitingForAChildOrATimerIsNoDeadlock) {
  EXPECT_EQ(hunt({"--seeds", "1"}, shell("sleep 1.5; true")).exit_status, 0);
  const std::string program = dir.compile("alarm", R"(
      #include <signal.h>
      #include <unistd.h>
      int main() { signal(SIGALRM, (void (*)(int))getpid); alarm(2); pause(); })");
  EXPECT_EQ(hunt({"--seeds", "1"}, {program}).exit_status, 0);
}

TEST_F(Hunt, ShardsSplitTheSeeds) {
  const std::string program = dir.assemble("pass", "mov $60, %eax; xor %edi, %edi; syscall");
  const auto tried = [&](const std::string& shard) {
    return hunt({"--seeds", "10-16", "--shard", shard}, {program}).out;
  };
  EXPECT_EQ(tried("1/3"), "No failure in 3 seeds.\n");
  EXPECT_EQ(tried("2/3"), "No failure in 2 seeds.\n");
  EXPECT_EQ(tried("3/3"), "No failure in 2 seeds.\n");
  EXPECT_EQ(tried("9/100"), "No failure in 0 seeds.\n");
  EXPECT_EQ(seed_in(hunt({"--seeds", "10-16", "--shard", "0/3", "-j1"}, {"false"}).out), 12);
}

TEST_F(Hunt, RunsUnderGnuParallelAsTheManualShows) {
  const std::string manual = read_file(source_path("docs/guide/hunt.md"));
  const size_t start = manual.find("\nparallel ") + 1;
  const std::string line = manual.substr(start, manual.find('\n', start) - start);
  fs::copy(compile_bug("lost_update"), dir / "flaky-test");
  const std::string path = fs::path(skidless_path()).parent_path();
  const Outcome outcome =
      run(shell(R"(PATH="$1:$PATH" HOME=$PWD; )" + line, {path}), {.directory = dir.path()});
  EXPECT_EQ(outcome.exit_status, 1) << outcome;
  const uint64_t seed = seed_in(outcome.out);
  ASSERT_NE(seed, 0) << outcome;
  EXPECT_EQ(run(skidless({"replay", dir / fmt::format("found-{}", (seed - 1) % 4 + 1)})).exit_status, 1);
}

TEST_F(Hunt, AnInterruptLeavesNothingBehind) {
  Process hunter(skidless({"hunt", "-o", trace, "-j1", "--"}) +
                 shell("echo $$ >\"$1\"; exec sleep 100", {dir / "pid"}));
  std::string pid;
  while (!pid.ends_with('\n')) pid = fs::exists(dir / "pid") ? read_file(dir / "pid") : "";
  kill(hunter.pid(), SIGINT);
  EXPECT_EQ(hunter.finish().signal, SIGINT);
  EXPECT_FALSE(fs::exists(trace));
  const std::string gone = R"(while grep -qs '^State:.[^Z]' /proc/$1/status; do sleep 0.01; done)";
  EXPECT_EQ(
      run(shell(gone, {std::to_string(std::stoi(pid))}), {.timeout = std::chrono::seconds(30)}).exit_status,
      0);
}

TEST_F(Hunt, BadInputIsNoFinding) {
  for (const Argv& options :
       {Argv{"--seeds", "9-3"}, Argv{"--seeds", "x"}, Argv{"--shard", "4/3"}, Argv{"--shard", "1/0"},
        Argv{"-j", "0"}, Argv{"--timeout", "soon"}, Argv{"--timeout", "nan"}}) {
    const Outcome outcome = hunt(options, {"true"});
    EXPECT_EQ(outcome.exit_status, 125) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(options[1]));
  }
  EXPECT_EQ(hunt({}, {"no-such-program"}).exit_status, 127);
  const Outcome missing = hunt({}, {dir / "missing"});
  EXPECT_EQ(missing.exit_status, 127);
  EXPECT_THAT(missing.err, testing::StartsWith("skidless: cannot run"));
  EXPECT_FALSE(fs::exists(trace));
  dir.write("trace/precious", "data");
  EXPECT_EQ(hunt({}, {"false"}).exit_status, 125);
  EXPECT_EQ(read_file(trace + "/precious"), "data");
}

}  // namespace
}  // namespace skidless::test
