#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "frontend/cli/signal_logger.h"

namespace skidless::test {
namespace {

constexpr std::string_view kCtrlC = "\x03";
constexpr std::string_view kCtrlZ = "\x1a";

class Terminal : public StatTest {
 protected:
  void SetUp() override {
    ASSERT_TRUE(master_);
    ASSERT_EQ(unlockpt(master_.get()), 0);
  }

  // A new session, with the terminal as its own and as its stdin.
  RunOptions on_terminal() const {
    return {.prepare = [this] {
      setsid();
      dup2(ioctl(master_.get(), TIOCGPTPEER, O_RDWR | O_CLOEXEC), STDIN_FILENO);
      ioctl(STDIN_FILENO, TIOCSCTTY, 0);
    }};
  }

  void type(std::string_view keys) const {
    ASSERT_EQ(write(master_.get(), keys.data(), keys.size()), std::ssize(keys));
  }
  void hang_up() { master_ = Fd(); }

 private:
  Fd master_{posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)};
};

TEST_F(Terminal, CtrlCEndsTheProgramAndGivesCounts) {
  Process job(counted(shell("echo ready; exec cat")), on_terminal());
  job.read_line();
  type("typed\n");
  EXPECT_EQ(job.read_line(), "typed");
  type(kCtrlC);
  EXPECT_EQ(job.finish().signal, SIGINT);
  EXPECT_EQ(report().at("signal"), SIGINT);
  EXPECT_GT(instructions(), 0U);
}

TEST_F(Terminal, CtrlCArrivesOnce) {
  Logged job(counted({dir.compile("logger", kSignalLogger)}), on_terminal());
  // Holding the front end back keeps a forwarded copy from merging with the first.
  kill(job.pid(), SIGSTOP);
  job.wait_for_stop();
  type(kCtrlC);
  EXPECT_EQ(job.read_line(), "2");
  kill(job.pid(), SIGCONT);
  EXPECT_EQ(job.rest_of_log(), "");
}

TEST_F(Terminal, AHangUpReachesTheProgramOfASessionLeader) {
  Logged job(counted({dir.compile("logger", kSignalLogger)}), on_terminal());
  hang_up();
  EXPECT_EQ(job.read_line(), "1");
  EXPECT_EQ(job.rest_of_log(), "");
}

TEST_F(Terminal, CtrlZAndFgWorkAsTheyDoNatively) {
  const Argv job_control = shell("set -m; \"$@\"; echo stopped $?; fg >/dev/null; echo ended $?");
  const Argv command = shell("echo ready; read line; echo $line; exit 3");
  for (const Argv& job : {command, counted(command)}) {
    Process session(job_control + job, on_terminal());
    EXPECT_EQ(session.read_line(), "ready");
    type(kCtrlZ);
    EXPECT_EQ(session.read_line(), fmt::format("stopped {}", 128 + SIGTSTP));
    type("typed\n");
    EXPECT_EQ(session.finish().out, "typed\nended 3\n");
  }
  EXPECT_EQ(report().at("exit_status"), 3);
}

}  // namespace
}  // namespace skidless::test
