// A replay prints what the recording printed, and ends as it ended.
#include <csignal>

#include "runtime/tools/record/record_test.h"

namespace skidless::test {
namespace {

using Case = std::pair<const char*, const char*>;

class Cases : public RecordTest, public testing::WithParamInterface<Case> {};

TEST_P(Cases, Replay) {
  const Argv command{compile(GetParam().first), GetParam().second};
  const int natively = run(command, {.directory = dir.path()}).exit_status;
  if (natively == 77) GTEST_SKIP() << "the kernel forbids it";
  ASSERT_EQ(natively, 0);
  for (const Argv& options : {Argv{}, Argv{"--chaos", "3"}}) {
    const Outcome recorded = expect_replays(command, options);
    EXPECT_EQ(recorded.exit_status, 0) << recorded.err;
    EXPECT_THAT(recorded.out, HasSubstr("ok\n"));
  }
}

INSTANTIATE_TEST_SUITE_P(
    Recorded, Cases,
    testing::Values(
        Case{"memory", "written_by_another"}, Case{"memory", "rewritten_between_mappings"},
        Case{"memory", "large_and_shared_for_a_while"}, Case{"memory", "segment"}, Case{"memory", "moved"},
        Case{"memory", "advised"}, Case{"memory", "string_past_the_end"}, Case{"memory", "stopped_sharer"},
        Case{"memory", "killed_sharer"}, Case{"sharing", "every_store"},
        Case{"sharing", "stack_in_shared_memory"}, Case{"sharing", "hole_punched"},
        Case{"sharing", "values_that_return"}, Case{"sharing", "killed_in_its_turn"},
        Case{"sharing", "file_changed_by_calls"}, Case{"behind_the_back", "pi_handed_over"},
        Case{"behind_the_back", "pi_owner_dies"}, Case{"behind_the_back", "aio_across_threads"},
        Case{"behind_the_back", "patch_another_process"}, Case{"behind_the_back", "ring_linked_copy"},
        Case{"behind_the_back", "ring_sockets"}, Case{"behind_the_back", "ring_wakes_an_eventfd"},
        Case{"behind_the_back", "ring_overflows"}, Case{"behind_the_back", "ring_polled_by_the_kernel"},
        Case{"threads", "race_under_a_timer"}, Case{"threads", "watch_a_blocked_read"},
        Case{"threads", "exit_while_printing"}, Case{"threads", "printing_processes"},
        Case{"threads", "first_thread_leaves"}, Case{"threads", "single_stepping"}),
    [](const auto& each) { return each.param.second; });

using Replay = RecordTest;

TEST_F(Replay, NeedsNothingButTheTrace) {
  const std::string program = dir / "own-cat";
  fs::copy("/bin/cat", program);
  const Outcome recorded =
      run(recording({program, dir.write("input", "from a file\n"), "-"}), {.input = "from stdin\n"});
  EXPECT_EQ(recorded.out, "from a file\nfrom stdin\n");
  fs::remove(program);
  fs::remove(dir / "input");
  fs::rename(trace, dir / "moved");
  EXPECT_EQ(run(skidless({"replay", dir / "moved"}), {.environment = Argv{}}), recorded);
}

TEST_F(Replay, HasNoOtherEffect) {
  const Outcome recorded =
      record(shell("echo text >made; mkdir directory; rm victim 2>/dev/null; echo done"));
  ASSERT_TRUE(fs::remove(dir / "made") && fs::remove(dir / "directory"));
  dir.write("victim", "alive");
  EXPECT_EQ(run(skidless({"replay", trace}), {.directory = dir.path()}), recorded);
  EXPECT_FALSE(fs::exists(dir / "made") || fs::exists(dir / "directory"));
  EXPECT_EQ(read_file(dir / "victim"), "alive");
}

TEST_F(Replay, EndsAsTheProgramDid) {
  EXPECT_EQ(expect_replays(shell("exit 42")).exit_status, 42);
  EXPECT_EQ(expect_replays(shell("echo last words; kill -TERM $$")).signal, SIGTERM);
  EXPECT_EQ(expect_replays({dir.assemble("crash", "mov 0, %rax")}).signal, SIGSEGV);
  EXPECT_EQ(info().at("streams").at(0).at("ending").at("signal"), SIGSEGV);
}

TEST_F(Replay, KnowsStdoutFromStderrByTheirHistory) {
  const Argv command = shell(
      "echo out; echo err >&2; sh -c 'echo nested' >&2; echo hidden >/dev/null; echo again >/dev/stdout");
  EXPECT_EQ(run(shell(R"("$@" >/dev/null 2>&1)", recording(command))).exit_status, 0);
  EXPECT_EQ(replay(), (Outcome{0, 0, "out\n", "err\nnested\n"}));
  fs::remove_all(trace);
  EXPECT_EQ(run(shell(R"("$@" 2>&1)", recording(command))).out, "out\nerr\nnested\nagain\n");
  EXPECT_EQ(replay(), (Outcome{0, 0, "out\nagain\n", "err\nnested\n"}));
}

TEST_F(Replay, PrintsWhatTheKernelWouldHaveCopied) {
  const Argv command = shell("cat \"$1\"; busybox cat \"$1\"", {dir.write("input", "text\n")});
  run(shell(R"("$@" >output)", recording(command)), {.directory = dir.path()});
  EXPECT_EQ(read_file(dir / "output"), "text\ntext\n");
  EXPECT_EQ(replay().out, "text\ntext\n");
}

TEST_F(Replay, DoesNotWaitForTheShellsOwnChildren) {
  record({"echo", "hello"});
  EXPECT_EQ(run(Argv{"bash", "-c", R"(exec "$@" > >(cat >/dev/null))", "bash"} + skidless({"replay", trace}))
                .exit_status,
            0);
}

TEST_F(Replay, RepeatsAServedPmu) {
  const Outcome counted = expect_replays({"perf", "stat", "-e", "instructions:u,branches:u", "true"});
  EXPECT_THAT(counted.err, testing::ContainsRegex("[0-9]{3} +instructions:u"));
  fs::remove_all(trace);
  const Outcome sampled =
      record(shell("perf record -q -e instructions:u -c 20000 -o data ls / && perf script -i data | wc -l"));
  EXPECT_EQ(replay(), (Outcome{0, 0, sampled.out, ""}));
  EXPECT_THAT(sampled.out, testing::ContainsRegex("\n[1-9][0-9]+\n$"));
}

TEST_F(Replay, FollowsAProgramThatGivesUpRoot) {
  if (geteuid() != 0) GTEST_SKIP() << "it needs root";
  const Outcome recorded = expect_replays(
      Argv{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"} + shell("id -u | cat"));
  EXPECT_EQ(recorded.out, "65534\n");
  EXPECT_EQ(fs::status(trace + "/data").permissions(), fs::perms::owner_all);
}

TEST_F(Replay, IsNotBoundByTheProgramsLimits) {
  EXPECT_EQ(expect_replays(shell("umask 777; ulimit -S -f 0; ulimit -S -n 5; /bin/echo fine")).out, "fine\n");
}

}  // namespace
}  // namespace skidless::test
