#include <unistd.h>

#include <sstream>

#include "frontend/cli/signal_logger.h"

namespace skidless::test {
namespace {

// Copies of a real-time signal do not merge, so a second one would show.
constexpr int kQueued = 40;

class Signals : public StatTest {
 protected:
  const std::string logger = dir.compile("logger", kSignalLogger);
};

TEST_F(Signals, ForTheFrontEndAloneAreForwarded) {
  Logged job(counted({logger}));
  for (const int signal : {SIGHUP, SIGINT, SIGTERM, SIGCHLD, SIGSEGV, SIGWINCH, kQueued}) {
    kill(job.pid(), signal);
    EXPECT_EQ(job.read_line(), std::to_string(signal));
  }
  sigqueue(job.pid(), kQueued, {.sival_int = 7});
  EXPECT_EQ(job.rest_of_log(), "40 with 7\n");
}

TEST_F(Signals, ForTheGroupArriveOnce) {
  Logged job(counted({logger}));
  std::string expected;
  for (int i = 0; i < 100; i++) {
    kill(i % 3 == 0 ? job.pid() : -job.pid(), kQueued);
    expected += "40\n";
  }
  EXPECT_EQ(job.rest_of_log(), expected);
}

TEST_F(Signals, ForTheGroupReachAProgramThatMadeItsOwn) {
  Logged job(counted({logger, "in a new group"}));
  ASSERT_EQ(getpgid(job.logger), job.logger);
  kill(-job.pid(), kQueued);
  EXPECT_EQ(job.rest_of_log(), "40\n");
}

TEST_F(Signals, ForAllProcessesNamedSkidlessMissTheWatchdog) {
  Logged job(counted({logger}));
  kill(job.pid(), SIGUSR1);
  ASSERT_EQ(job.read_line(), "10");  // so the watchdog is at work
  std::istringstream children(read_file(fmt::format("/proc/{0}/task/{0}/children", job.pid())));
  pid_t watchdog = 0;
  while (children >> watchdog && watchdog == job.logger) {
  }
  ASSERT_NE(watchdog, job.logger);
  for (const char* file : {"comm", "cmdline"}) {
    EXPECT_THAT(read_file(fmt::format("/proc/{}/{}", watchdog, file)), testing::Not(HasSubstr("skidless")));
  }
}

TEST_F(Signals, FromTheProgramToItsParentReachTheCaller) {
  const Argv caller = shell("trap 'echo caller' USR1; \"$@\"; echo $?");
  const Argv command = shell("kill -USR1 $PPID");
  EXPECT_EQ(run(caller + command).out, "caller\n0\n");
  EXPECT_EQ(run(caller + counted(command)).out, "caller\n0\n");
}

TEST_F(Signals, ThatEndTheProgramStillGiveCounts) {
  Process timeout(Argv{"timeout", "1000"} + counted(shell("echo ready; exec sleep 1000")));
  timeout.read_line();
  kill(timeout.pid(), SIGALRM);  // it now sends SIGTERM to its child and to its group
  EXPECT_EQ(timeout.finish().exit_status, 124);
  EXPECT_EQ(report().at("signal"), SIGTERM);
  EXPECT_GT(instructions(), 0U);
}

TEST_F(Signals, KillingTheFrontEndKillsTheProgram) {
  Logged job(counted({logger}));
  kill(job.pid(), SIGKILL);
  EXPECT_NO_THROW(job.wait_for_end_of_output());
}

TEST_F(Signals, TheFrontEndStopsAsTheProgramDoesAndContinuesIt) {
  for (const int signal : {SIGSTOP, SIGTSTP, SIGTTIN}) {
    Process job(counted(shell(fmt::format("kill -{} $$; echo continued", signal))));
    EXPECT_EQ(job.wait_for_stop(), signal);
    kill(job.pid(), SIGCONT);
    EXPECT_EQ(job.finish(), (Outcome{.exit_status = 0, .out = "continued\n"}));
  }
}

TEST_F(Signals, AStopAndAContinueMayEachComeForTheGroupOrTheFrontEnd) {
  Logged job(counted({logger}));
  const pid_t alone = job.pid();
  const pid_t group = -job.pid();
  const std::vector<std::tuple<int, pid_t, pid_t>> rounds{{SIGTSTP, group, group}, {SIGTSTP, group, alone},
                                                          {SIGTSTP, alone, alone}, {SIGSTOP, group, alone},
                                                          {SIGTSTP, alone, group}, {SIGSTOP, group, group}};
  for (const auto& [signal, stopped, continued] : rounds) {
    kill(stopped, signal);
    EXPECT_EQ(job.wait_for_stop(), signal);
    kill(continued, SIGCONT);
    kill(alone, kQueued);
    EXPECT_EQ(job.read_line(), "40");
  }
  EXPECT_EQ(job.rest_of_log(), "");
}

TEST_F(Signals, TheFrontEndWakesWhenTheProgramAloneIsContinuedOrKilled) {
  for (const int signal : {SIGCONT, SIGKILL}) {
    Process job(counted(shell("echo $$; kill -STOP $$")));
    const pid_t program = std::stoi(job.read_line());
    job.wait_for_stop();
    kill(program, signal);
    EXPECT_EQ(job.finish().signal, signal == SIGKILL ? SIGKILL : 0);
  }
}

}  // namespace
}  // namespace skidless::test
