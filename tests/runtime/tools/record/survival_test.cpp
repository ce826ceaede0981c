// Whatever happens to the recorder, what it has recorded replays.
#include <csignal>
#include <random>

#include "runtime/tools/record/record_test.h"

namespace skidless::test {
namespace {

using Survival = RecordTest;

// Lines from a shell and its children, for ever.
Argv chatter() {
  return shell(
      "i=0; while :; do i=$((i + 1)); echo $i; [ $((i % 400)) != 0 ] || /bin/echo child | cat; done");
}

TEST_F(Survival, AfterSigkillAtAnyMoment) {
  std::mt19937 random(1);
  for (int round = 0; round < 8; round++) {
    fs::remove_all(trace);
    Process recorder(recording(chatter()),
                     {.environment = Argv{"PATH=/usr/bin:/bin", "TMPDIR=" + dir.path()}});
    std::string seen;
    for (size_t lines = 2 + random() % 3000; lines > 0; lines--) seen += recorder.read_line() + '\n';
    kill(round % 2 == 0 ? recorder.pid() : -recorder.pid(), SIGKILL);
    recorder.wait_for_end_of_output();
    const std::string printed = seen + recorder.finish().out;

    const Outcome replayed = replay();
    EXPECT_EQ(replayed.exit_status, 125);
    EXPECT_THAT(replayed.err, HasSubstr("the trace ends early"));
    // The last write may have been killed before it was recorded.
    EXPECT_THAT(printed, testing::StartsWith(replayed.out));
    EXPECT_GE(replayed.out.size() + std::string("12345\n").size(), printed.size());
    EXPECT_EQ(info().at("ends_early"), true);
  }
}

TEST_F(Survival, AfterSigkillOfTheProgram) {
  const Outcome recorded = record(shell("echo before; kill -KILL $$"));
  EXPECT_EQ(recorded.signal, SIGKILL);
  const Outcome replayed = replay();
  EXPECT_EQ(replayed.signal, SIGKILL);
  EXPECT_EQ(replayed.out, "before\n");
  EXPECT_THAT(replayed.err, HasSubstr("ends early"));
}

TEST_F(Survival, WhenNoMoreCanBeWritten) {
  const Argv command = shell("echo first; head -c 20000000 /dev/urandom >/dev/null; echo last");
  const Outcome recorded = run(Argv{"prlimit", "--fsize=8000000"} + recording(command));
  EXPECT_EQ(recorded.out, "first\nlast\n");
  EXPECT_EQ(recorded.exit_status, 125);
  EXPECT_THAT(recorded.err, HasSubstr("ends early"));
  const Outcome replayed = replay();
  EXPECT_EQ(replayed.out, "first\n");
  EXPECT_THAT(replayed.err, HasSubstr("ends early: the recorder could not write any more (File too large)"));
}

TEST_F(Survival, UnderASoftLimitOnFileSizes) {
  const Argv limited{"prlimit", "--fsize=4096:unlimited"};
  const Outcome recorded = run(limited + recording(shell("echo first | cat")));
  EXPECT_EQ(recorded, (Outcome{.exit_status = 0, .out = "first\n"}));
  EXPECT_EQ(replay(), recorded);
  for (const Argv& tool : {Argv{"run"}, Argv{"stat", "--hermetic"}, Argv{"profile", "-o", "/dev/null"}})
    EXPECT_EQ(run(limited + skidless(tool) + Argv{"echo", "fine"}).out, "fine\n") << tool[0];
}

TEST_F(Survival, OnAFullDisk) {
  const Argv in_namespace{"unshare", "--user", "--map-root-user", "--mount"};
  if (run(in_namespace + Argv{"mount", "-t", "tmpfs", "none", dir.path()}).exit_status != 0)
    GTEST_SKIP() << "it needs a mount namespace";
  const std::string script = R"(mount -t tmpfs -o size=6m none "$2" && cd "$2" &&
      "$1" record -o t -- sh -c 'echo first; head -c 20000000 /dev/urandom >/dev/null; echo last'; echo $?; "$1" replay t)";
  const Outcome outcome = run(in_namespace + shell(script, {skidless_path(), dir.path()}));
  EXPECT_EQ(outcome.out, "first\nlast\n125\nfirst\n");
  EXPECT_THAT(outcome.err, HasSubstr("No space left on device"));
  EXPECT_THAT(outcome.err, HasSubstr("replayed up to its last complete event"));
}

TEST_F(Survival, OnANoexecMount) {
  const Argv in_namespace{"unshare", "--user", "--map-root-user", "--mount"};
  if (run(in_namespace + Argv{"mount", "-t", "tmpfs", "none", dir.path()}).exit_status != 0)
    GTEST_SKIP() << "it needs a mount namespace";
  const std::string script = R"(mount -t tmpfs -o noexec none "$2" && cd "$2" &&
      "$1" record -o t -- /bin/echo hello && "$1" replay t && "$1" profile --trace t -o p &&
      "$1" debug t -- -batch -ex 'set breakpoint pending on' -ex 'break write' -ex continue)";
  const Outcome outcome = run(in_namespace + shell(script, {skidless_path(), dir.path()}));
  EXPECT_EQ(outcome.exit_status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, testing::StartsWith("hello\nhello\n"));
  EXPECT_THAT(outcome.out + outcome.err, testing::ContainsRegex("instructions, in [1-9][0-9]* samples"));
  EXPECT_THAT(outcome.out, HasSubstr("Breakpoint 1, "));
}

TEST_F(Survival, ADaemonGoesOnRecording) {
  const Argv command = shell("mkfifo gate; (read go <gate; echo late) & echo early");
  Process recorder(shell(R"("$@"; echo >gate)", recording(command)), {.directory = dir.path()});
  recorder.wait_for_end_of_output();
  EXPECT_EQ(recorder.finish().out, "early\nlate\n");
  EXPECT_EQ(replay(), (Outcome{0, 0, "early\nlate\n", ""}));
}

}  // namespace
}  // namespace skidless::test
