#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

using Transparency = StatTest;

// Its exit status has a bit for each of the first descriptors that is open.
constexpr std::string_view kOpenDescriptors = R"(
#include <fcntl.h>
int main() {
  int open = 0;
  for (int fd = 0; fd < 64; fd++) open |= (fcntl(fd, F_GETFD) >= 0) << (fd < 7 ? fd : 7);
  return open;
})";

constexpr std::string_view kSignalSettings = R"(
#include <signal.h>
#include <stdio.h>
int main() {
  sigset_t blocked;
  sigprocmask(SIG_BLOCK, 0, &blocked);
  for (int signal = 1; signal < NSIG; signal++) {
    struct sigaction action;
    if (sigismember(&blocked, signal) == 1) printf("blocked %d ", signal);
    if (sigaction(signal, 0, &action) == 0 && action.sa_handler == SIG_IGN) printf("ignored %d ", signal);
  }
  return 3;
})";

TEST_F(Transparency, StreamsDirectoryAndStatusPassThrough) {
  const Outcome native =
      expect_as_native(shell("cat; pwd >&2; exit 42"), {.input = "in\n", .directory = "/usr"});
  EXPECT_EQ(native, (Outcome{.exit_status = 42, .out = "in\n", .err = "/usr\n"}));
  EXPECT_EQ(report().at("exit_status"), 42);
}

TEST_F(Transparency, AProgramsOwn127StillGetsAReport) {
  EXPECT_EQ(run(counted(shell("exit 127"))).exit_status, 127);
  EXPECT_GT(instructions(), 0U);
}

TEST_F(Transparency, TheEnvironmentIsTheCallersToTheByte) {
  const Argv odd{"B=\xff\n", "A=1", "A=2", "no-equals-sign", "EMPTY="};
  EXPECT_EQ(expect_as_native({"env"}, {.environment = odd}).out,
            "B=\xff\n\nA=1\nA=2\nno-equals-sign\nEMPTY=\n");
  EXPECT_EQ(expect_as_native({"env"}, {.environment = Argv{}}).out, "");
}

TEST_F(Transparency, ThePathIsSearchedAsExecvpDoes) {
  dir.write("data/tool", "");
  dir.write("directory/tool/file", "");
  dir.write("script/tool", "#!/bin/sh\necho $0\n", 0755);
  dir.write("tool", "echo no first line\n", 0755);
  for (const char* path : {"PATH=absent:data:directory:script:", "PATH=data::script", "PATH="}) {
    const RunOptions options{.directory = dir.path()};
    const Outcome native = run({"env", path, "tool"}, options);
    EXPECT_EQ(native.exit_status, 0);
    EXPECT_EQ(run(Argv{"env", path} + counted({"tool"}), options), native) << path;
  }
}

TEST_F(Transparency, TheProgramHasTheCallersDescriptorsAndNoOthers) {
  const Argv command{dir.compile("descriptors", kOpenDescriptors)};
  EXPECT_EQ(expect_as_native(command).exit_status, 0b111);
  EXPECT_EQ(expect_as_native(command, {.prepare = [] { dup2(STDOUT_FILENO, 4); }}).exit_status, 0b10111);
  EXPECT_EQ(expect_as_native(command, {.prepare = [] { close_range(0, 2, 0); }}).exit_status, 0);
  EXPECT_GT(instructions(), 0U);
}

TEST_F(Transparency, AReaderSeesTheProgramCloseItsStdout) {
  Process process(counted(shell("exec sleep 1000 >&-")));
  process.wait_for_end_of_output();
  kill(process.pid(), SIGTERM);
  EXPECT_EQ(process.finish().signal, SIGTERM);
}

TEST_F(Transparency, BlockedAndIgnoredSignalsAreTheCallers) {
  const Argv command{dir.compile("settings", kSignalSettings)};
  EXPECT_EQ(expect_as_native(command).out, "");
  const Outcome native = expect_as_native(command, {.prepare = [] {
                                            sigset_t blocked{};
                                            sigaddset(&blocked, SIGUSR1);
                                            sigprocmask(SIG_SETMASK, &blocked, nullptr);
                                            signal(SIGHUP, SIG_IGN);
                                            signal(SIGCHLD, SIG_IGN);
                                          }});
  EXPECT_EQ(native, (Outcome{.exit_status = 3, .out = "ignored 1 blocked 10 ignored 17 "}));
}

TEST_F(Transparency, DeathByASignalPassesThroughAfterTheReport) {
  for (const int signal : {SIGINT, SIGABRT, SIGKILL, SIGSEGV, SIGPIPE, SIGRTMAX}) {
    EXPECT_EQ(expect_as_native(shell(fmt::format("kill -{} $$", signal))).signal, signal);
    EXPECT_EQ(report().at("signal"), signal);
    EXPECT_GT(instructions(), 0U);
  }
}

TEST_F(Transparency, ACrashPassesThroughThoughTheCallerIgnoresItsSignal) {
  const RunOptions options{.prepare = [] { signal(SIGSEGV, SIG_IGN); }};
  EXPECT_EQ(expect_as_native({dir.assemble("crash", "mov 0, %eax")}, options).signal, SIGSEGV);
}

TEST_F(Transparency, TheFrontEndDumpsNoCore) {
  const RunOptions with_cores{.directory = dir.path(), .prepare = [] {
                                rlimit limit{};
                                getrlimit(RLIMIT_CORE, &limit);
                                limit.rlim_cur = limit.rlim_max;
                                setrlimit(RLIMIT_CORE, &limit);
                              }};
  const auto cause_of_death = [&](const Argv& command) {
    const Process process(command, with_cores);
    siginfo_t info{};
    waitid(P_PID, static_cast<id_t>(process.pid()), &info, WEXITED | WNOWAIT);
    return info.si_code;
  };
  if (cause_of_death(shell("kill -QUIT $$")) != CLD_DUMPED) GTEST_SKIP() << "this system dumps no cores";
  EXPECT_EQ(cause_of_death(counted(shell("ulimit -c 0; kill -QUIT $$"))), CLD_KILLED);
}

}  // namespace
}  // namespace skidless::test
