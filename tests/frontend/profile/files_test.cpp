// The outputs, and what becomes of them when things go wrong.

#include <csignal>
#include <filesystem>

#include "frontend/profile/profile_test.h"

namespace skidless::test {
namespace {

using std::filesystem::exists;

class Files : public ProfileTest {
 protected:
  void expect_refused(const Argv& options, const std::string& message) const {
    const Outcome outcome = run(profile_command(options, {"touch", "ran"}), in_directory());
    EXPECT_EQ(outcome.exit_status, 125) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(message));
    EXPECT_FALSE(exists(dir / "ran"));
    EXPECT_FALSE(exists(dir / "stacks"));
  }

  // It works, says so, and then does what it is told.
  std::string program_that(const std::string& ends) const {
    return dir.compile("worker", R"(
        #include <stdio.h>
        #include <unistd.h>
        void work(void) { for (volatile int i = 0; i < 3000000; i++); }
        int main(void) { work(); puts("worked"); fflush(stdout); )" +
                                     ends + " }");
  }

  void expect_valid_files() const {
    EXPECT_THAT(perf({"report", "--stdio"}), HasSubstr("[.] work"));
    EXPECT_GT(count_in(stacks(), "main;work"), 0U);
  }
};

TEST_F(Files, TheLastProfileBecomesOld) {
  dir.write("perf.data", "the last one");
  profile({}, {"true"});
  EXPECT_EQ(read_file(dir / "perf.data.old"), "the last one");
  EXPECT_THAT(read_file(dir / "perf.data"), testing::StartsWith("PERFILE2"));
}

TEST_F(Files, AMistakeLeavesTheLastProfileAlone) {
  dir.write("perf.data", "the last one");
  EXPECT_EQ(run(profile_command({}, {"./missing"}), in_directory()).exit_status, 127);
  expect_refused({"--flamegraph", "missing/graph.svg"}, "cannot write to 'missing/graph.svg'");
  EXPECT_EQ(read_file(dir / "perf.data"), "the last one");
}

TEST_F(Files, AnUnwritableOutputIsRefusedBeforeTheProgramStarts) {
  expect_refused({"-o", "missing/perf.data"}, "No such file or directory");
  expect_refused({"-o", "."}, "Is a directory");
  expect_refused({"-o", "/dev/full"}, "No space left on device");
  expect_refused({"-o", "-"}, "cannot go to a pipe");
  expect_refused({"--callgrind", "."}, "Is a directory");
  expect_refused({"--callgrind", "./perf.data"}, "two outputs");
}

TEST_F(Files, BadOptionsAreRefused) {
  for (const char* period : {"0", "-1", "1e5", "", "99999999999999999999"})
    expect_refused({"-c", period}, "a period is");
  for (const char* method : {"LBR", "dwarf,", "dwarf,65536"})
    expect_refused({"--call-graph", method}, "use lbr, fp");
  expect_refused({"-e", "bus-stops"}, "unknown event");
  expect_refused({"-e", "{cycles,calls}:S,loads"}, "other events beside it");
  expect_refused({"--exact", "-c", "5"}, "--exact takes none");
  expect_refused({"--exact", "-e", "taken-branches"}, "which way a branch went");
  expect_refused({"--debug-dir", "missing"}, "it is no directory");
}

TEST_F(Files, TheProgramKeepsItsOutputAndStatus) {
  const Outcome outcome = run(profile_command({}, {"sh", "-c", "echo out; exit 7"}), in_directory());
  EXPECT_EQ(outcome.exit_status, 7);
  EXPECT_EQ(outcome.out, "out\n");
}

TEST_F(Files, AreValidAfterACrash) {
  const Outcome outcome = run(profile_command({}, {program_that("*(volatile int*)0 = 0;")}), in_directory());
  EXPECT_EQ(outcome.signal, SIGSEGV);
  EXPECT_THAT(outcome.err, HasSubstr("ended by SIGSEGV"));
  expect_valid_files();
}

TEST_F(Files, HoldEverySampleAfterSigkill) {
  const std::string program = program_that("kill(getpid(), 9);");
  EXPECT_EQ(run(profile_command({"-c", "10000"}, {program}), in_directory()).signal, SIGKILL);
  expect_valid_files();
  EXPECT_EQ(total_of(stacks()), stat("instructions", {program}) / 10000 * 10000);
}

TEST_F(Files, AreValidAfterCtrlC) {
  Process process(profile_command({}, {program_that("for (;;) work();")}), in_directory());
  ASSERT_EQ(process.read_line(), "worked");
  kill(-process.pid(), SIGINT);
  EXPECT_EQ(process.finish().signal, SIGINT);
  expect_valid_files();
}

// Its child would otherwise wait for ever for room for its samples.
TEST_F(Files, PerfDataIsValidAndTheJobGoesOnWhenSkidlessItselfIsKilled) {
  const std::string program = program_that(R"(
      if (fork() != 0) pause();
      while (access("go", F_OK) != 0) usleep(1000);
      for (int i = 0; i < 10; i++) work();
      puts("done");)");
  Process process(profile_command({"-c", "1000"}, {program}), in_directory());
  ASSERT_EQ(process.read_line(), "worked");
  // The child has been made once it can be heard of in the file.
  while (
      run({"sh", "-c", "perf script --show-task-events -F pid | grep -q FORK"}, in_directory()).exit_status !=
      0) {
  }
  kill(process.pid(), SIGKILL);
  dir.write("go", "");
  EXPECT_EQ(process.read_line(), "done");
  EXPECT_THAT(perf({"report", "--stdio"}), HasSubstr("[.] work"));
}

TEST_F(Files, MemoryDoesNotGrowWithTheNumberOfSamples) {
  const std::string split = build("split.c");
  const auto peak_kib = [&](const char* rounds) {
    const Outcome outcome = run(
        {"python3", "-c",
         "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)",
         skidless_path(), "profile", "-c", "1000", "-o", "/dev/null", split, rounds});
    return std::stol(outcome.out);
  };
  // These 240,000 samples make 20 MB of records.
  EXPECT_LT(peak_kib("100000"), peak_kib("10000") + 6000);
}

}  // namespace
}  // namespace skidless::test
