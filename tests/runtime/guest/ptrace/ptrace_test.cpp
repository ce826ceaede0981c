// Tracers inside a run, against their native runs.
#include <regex>

#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

using testing::Not;

constexpr const char* kSubject = R"(#include <pthread.h>
#include <stdio.h>
long total;
double half(double x) { return x / 2; }
int add(int a, int b) { return a + b; }
void* in_thread(void* unused) { total += add(5, 6); return unused; }
int main(void) {
  for (int i = 1; i <= 3; i++) total = add(total, i);
  pthread_t thread;
  pthread_create(&thread, 0, in_thread, 0);
  pthread_join(thread, 0);
  printf("%ld\n", total);
  return 3;
})";

// The timer's signals and the scheduler decide what it prints.
constexpr const char* kRacy = R"(#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>
volatile unsigned long mixed, ticks;
void tick(int signal) { mixed = mixed * 31 + ++ticks; }
void* churn(void* id) {
  for (long i = 0; i < 5000000 || ticks < 20; i++) mixed = mixed * 7 + (long)id;
  usleep(1000);
  return 0;
}
int main(void) {
  signal(SIGALRM, tick);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 3000}, {0, 3000}}, 0);
  pthread_t threads[3];
  for (long i = 0; i < 3; i++) pthread_create(&threads[i], 0, churn, (void*)i);
  for (int i = 0; i < 3; i++) pthread_join(threads[i], 0);
  printf("%lx %lu\n", mixed, ticks);
})";

std::string without_ids(const std::string& text) {
  return std::regex_replace(text, std::regex("0x[0-9a-f]+|(LWP|[Pp]rocess) [0-9]+"), "_");
}

class Ptrace : public StatTest, public testing::WithParamInterface<const char*> {};

TEST_P(Ptrace, IsAsNative) {
  const Argv command{
      dir.compile("tracer", read_file(source_path("tests/runtime/guest/ptrace/tracer.c")), "-O1 -w -pthread"),
      GetParam()};
  const Outcome native = expect_as_native(command);
  EXPECT_EQ(native.exit_status, 0) << native;
  EXPECT_EQ(report().at("refused"), json::array());
  EXPECT_EQ(run(skidless({"run"}) + command), native);
}

INSTANTIATE_TEST_SUITE_P(Cases, Ptrace,
                         testing::Values("syscalls", "signals", "restarts", "attach", "seize", "group_stop",
                                         "events", "exec", "seccomp", "steps", "debug_registers", "writes",
                                         "untraced_write", "other_waiter", "killed_tracer"),
                         [](const auto& each) { return each.param; });

class Tracers : public StatTest {
 protected:
  // Otherwise rr links to the system's libraries, and other tests see them as just changed.
  Outcome in_directory(const Argv& command) const {
    return run(Argv{"env", "HOME=" + dir.path(), "_RR_TRACE_DIR=" + dir / "rr", "RR_COPY_ALL_FILES=1",
                    "DEBUGINFOD_URLS="} +
                   command,
               {.directory = dir.path()});
  }
  Outcome served(const Argv& command, const Argv& options = {}) const {
    return in_directory(skidless({"run"}) + options + Argv{"--"} + command);
  }
  std::string subject() const { return dir.compile("subject", kSubject, "-O0 -g -pthread"); }
  json counts_of(const std::string& name) const {
    const json whole = report();
    for (const json& process : whole.at("processes")) {
      if (process.at("name") == name) return process.at("counts");
    }
    return {};
  }
};

TEST_F(Tracers, StracePrintsTheSameCallsAndChangesNoCount) {
  const Argv command{"sh", "-c", "ls /usr; echo done"};
  const auto calls = [&](const Argv& prefix) {
    EXPECT_EQ(in_directory(prefix + Argv{"strace", "-f", "-ff", "-o", "calls"} + command).exit_status, 0);
    return in_directory(
               shell(
                   "for f in calls.*; do cut -d'(' -f1 $f | grep -v '^---' | xargs; done | sort; rm calls.*"))
        .out;
  };
  const std::string native = calls({});
  EXPECT_THAT(native, HasSubstr("getdents64 getdents64 close"));
  EXPECT_EQ(calls(counted({}, {"--per-process", "-e", "instructions,branches,syscalls"})), native);
  const json traced = counts_of("ls");
  in_directory(counted(command, {"--per-process", "-e", "instructions,branches,syscalls"}));
  EXPECT_FALSE(traced.is_null());
  EXPECT_EQ(traced, counts_of("ls"));
}

TEST_F(Tracers, GdbBreaksStepsWatchesAndCalls) {
  dir.write("commands",
            "set print thread-events off\nbreak add\nrun\nbt\nstep\nfinish\ndelete\nwatch "
            "total\ncontinue\ncontinue\ncontinue\ndelete\n"
            "hbreak printf\ncontinue\nprint $rsi\n");
  const Argv gdb{"gdb", "-q", "-batch", "-x", "commands", subject()};
  const Outcome native = in_directory(gdb);
  EXPECT_THAT(native.out, HasSubstr("Old value = 6\nNew value = 17"));
  EXPECT_EQ(without_ids(served(gdb).out), without_ids(native.out));
  // Debian 12's gdb cannot write the vector registers of every CPU, which a call needs.
  const Argv calling{"gdb",           "-q",     "-batch", "-ex", "start", "-ex", "print add(20, 22)", "-ex",
                     "print half(5)", subject()};
  EXPECT_EQ(without_ids(served(calling).out), without_ids(in_directory(calling).out));
}

TEST_F(Tracers, LldbBreaksStepsWatchesAndCalls) {
  dir.write("commands", "b add\nrun\nnext\nbr del 1\np add(30, 4)\nw s v total\nc\nw del 1\nc\n");
  const Outcome outcome = served({"lldb", "-b", "-s", "commands", subject()});
  for (const char* line :
       {"stop reason = breakpoint", "stop reason = step over", "= 34", "new value: 1", "status = 3"})
    EXPECT_THAT(outcome.out, HasSubstr(line));
}

TEST_F(Tracers, RrRecordsAndReplays) {
  for (const Argv& command : {Argv{"ls", "/usr"},
                              {"python3", "-c", "import os, time; print(os.urandom(8), time.time())"},
                              {dir.compile("racy", kRacy, "-O1 -pthread")}}) {
    const Outcome recorded = served(Argv{"rr", "record"} + command);
    ASSERT_EQ(recorded.exit_status, 0) << recorded;
    EXPECT_NE(recorded.out, "");
    EXPECT_THAT(recorded.err, Not(HasSubstr("skidless")));
    const Outcome replayed = served({"rr", "replay", "-a"});
    EXPECT_EQ(replayed.exit_status, 0) << replayed;
    EXPECT_EQ(replayed.out, recorded.out);
  }
}

TEST_F(Tracers, RrRunsBackwards) {
  ASSERT_EQ(served({"rr", "record", subject()}).exit_status, 3);
  const Outcome outcome =
      served({"rr", "replay", "--", "-q", "-batch", "-ex", "set breakpoint pending on", "-ex", "break printf",
              "-ex", "continue", "-ex", "watch -l total", "-ex", "reverse-continue"});
  EXPECT_THAT(outcome.out, HasSubstr("Old value = 17\nNew value = 6"));
  EXPECT_THAT(outcome.out, HasSubstr("in_thread"));
}

TEST_F(Tracers, RrFailsWithTheBugThatDoctorBlames) {
  const std::string racy = dir.compile("racy", kRacy, "-O1 -pthread");
  for (const Argv& options : {Argv{"--skid", "24"}, Argv{"--bug", "freeze-undercount"}}) {
    const bool works = served({"rr", "record", racy}, options).exit_status == 0 &&
                       served({"rr", "replay", "-a"}, options).exit_status == 0;
    EXPECT_EQ(works, options[0] != "--bug");
    EXPECT_EQ(served(skidless({"doctor"}), options).exit_status == 0, works);
  }
}

}  // namespace
}  // namespace skidless::test
