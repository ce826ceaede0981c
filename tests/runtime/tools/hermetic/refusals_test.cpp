// Whatever a hermetic run denies a program, its report names.
#include <csignal>

#include "runtime/tools/hermetic/hermetic_test.h"

namespace skidless::test {
namespace {

class HermeticRefusals : public HermeticTest {
 protected:
  std::string refusals() const { return report().at("refused").dump(); }
};

TEST_F(HermeticRefusals, EachHasItsErrorAndItsLine) {
  const Outcome outcome = run(shell(R"("$@" | cat)", hermetic({program("refused")})));
  EXPECT_EQ(outcome.out, "ok\n");
  for (const char* what :
       {"io_uring_setup", "io_setup", "vmsplice", "userfaultfd", "futex_waitv", "requeueing", "sendfile",
        "sleeping on a CPU clock", "another pid namespace", "another time namespace", "a chosen id",
        "fanotify", "a tracee's children", "a timer descriptor from another process", "another timer\""})
    EXPECT_THAT(refusals(), HasSubstr(what));
}

TEST_F(HermeticRefusals, WaitsThatTheSchedulerKnowsHaveNone) {
  const std::string waits = dir.compile("waits", read_file(source_path("tests/faults/hermetic/ipc_waits.c")));
  const Outcome outcome = run(hermetic({waits}));
  if (outcome.exit_status == 77) GTEST_SKIP() << "this kernel has no System V IPC";
  EXPECT_EQ(outcome.out, "ok\n");
  EXPECT_EQ(refusals(), "[]");
}

TEST_F(HermeticRefusals, ARobustMutexThatIsLostFromOutsideIsNamed) {
  const std::string holder = dir.compile("holder", R"(
    #include <pthread.h>
    #include <stdio.h>
    #include <sys/wait.h>
    #include <unistd.h>
    int main(void) {
      if (fork() != 0) return wait(0) < 0;
      pthread_mutex_t lock;
      pthread_mutexattr_t kind;
      pthread_mutexattr_init(&kind);
      pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
      pthread_mutex_init(&lock, &kind);
      pthread_mutex_lock(&lock);
      dprintf(1, "ready\n");
      for (;;) {}
    })");
  Process process(hermetic({holder}));
  ASSERT_EQ(process.read_line(), "ready");
  const auto child_of = [](int pid) {
    return std::stoi(
        run(shell(R"(grep -ls "^PPid:.$1$" /proc/[0-9]*/status | cut -d/ -f3)", {std::to_string(pid)})).out);
  };
  kill(child_of(child_of(process.pid())), SIGKILL);
  EXPECT_EQ(process.finish().exit_status, 0);
  EXPECT_THAT(refusals(), HasSubstr("EOWNERDEAD"));
}

}  // namespace
}  // namespace skidless::test
