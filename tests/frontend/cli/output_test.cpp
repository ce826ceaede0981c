#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

using Output = StatTest;
using testing::MatchesRegex;

constexpr const char* kCallsRow = "[0-9]+,,calls,[0-9.,]+\n";

Argv csv_to(const std::string& path, const Argv& command) {
  return skidless({"stat", "-x,", "-e", "calls", "-o", path, "--"}) + command;
}

TEST_F(Output, ReplacesAllOfALongerFile) {
  const std::string path = dir.write("old", std::string(10'000, 'x'));
  EXPECT_EQ(run(csv_to(path, {"true"})), Outcome{.exit_status = 0});
  EXPECT_THAT(read_file(path), MatchesRegex(kCallsRow));
}

TEST_F(Output, KeepsAFileWhenTheProgramCannotStart) {
  const std::string path = dir.write("old", "precious");
  EXPECT_EQ(run(csv_to(path, {"no-such-program"})).exit_status, 127);
  EXPECT_EQ(run(csv_to(path, {path})).exit_status, 126);
  EXPECT_EQ(read_file(path), "precious");
}

TEST_F(Output, OutlastsAProgramThatRemovesTheFile) {
  EXPECT_EQ(run(counted({"rm", report_path})).exit_status, 0);
  EXPECT_EQ(report().at("exit_status"), 0);
}

TEST_F(Output, CanBeThrownAway) {
  EXPECT_EQ(run(csv_to("/dev/null", {"echo"})), (Outcome{.exit_status = 0, .out = "\n"}));
}

TEST_F(Output, FollowsTheProgramsOwnOnStdout) {
  const Argv command = csv_to("/dev/stdout", {"echo", "first"});
  EXPECT_THAT(run(command).out, MatchesRegex(fmt::format("first\n{}", kCallsRow)));
  run(shell("{ \"$@\"; echo last; } >log", command), {.directory = dir.path()});
  EXPECT_THAT(read_file(dir / "log"), MatchesRegex(fmt::format("first\n{}last\n", kCallsRow)));
}

TEST_F(Output, GoesThroughANamedPipe) {
  const std::string pipe = dir / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  Process reader({"cat", pipe});
  EXPECT_EQ(run(csv_to(pipe, {"true"})).exit_status, 0);
  EXPECT_THAT(reader.finish().out, MatchesRegex(kCallsRow));
}

TEST_F(Output, WaitsForRoomInANonBlockingPipe) {
  const std::string long_argument(100'000, 'x');
  const RunOptions options{.prepare = [] {
    fcntl(STDERR_FILENO, F_SETPIPE_SZ, 4096);
    fcntl(STDERR_FILENO, F_SETFL, O_NONBLOCK);
  }};
  const Outcome outcome = run(skidless({"stat", "--json", "true", long_argument}), options);
  EXPECT_EQ(outcome.exit_status, 0);
  EXPECT_EQ(json::parse(outcome.err).at("command").at(1), long_argument);
}

TEST_F(Output, AFailedWriteIsAnError) {
  const Outcome outcome = run(csv_to("/dev/full", {"true"}));
  EXPECT_EQ(outcome.exit_status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("No space left on device"));
}

TEST_F(Output, AReaderThatHasGoneIsAnError) {
  const RunOptions options{.prepare = [] {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) == 0) dup2(ends[1], STDOUT_FILENO);
  }};
  const Outcome outcome = run(csv_to("/dev/stdout", {"true"}), options);
  EXPECT_EQ(outcome.exit_status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("Broken pipe"));
}

TEST_F(Output, AFailedWriteDoesNotHideADeathBySignal) {
  const Outcome outcome = run(csv_to("/dev/full", shell("kill -INT $$")));
  EXPECT_EQ(outcome.signal, SIGINT);
  EXPECT_THAT(outcome.err, HasSubstr("No space left on device"));
}

}  // namespace
}  // namespace skidless::test
