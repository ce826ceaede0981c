// What a hermetic program finds, that it behaves as it does natively, and that it can still meet the outside.
#include <csignal>
#include <sstream>

#include "runtime/tools/hermetic/hermetic_test.h"

namespace skidless::test {
namespace {

using Hermetic = HermeticTest;

TEST_F(Hermetic, CallsThatWaitEndAsTheyDoNatively) {
  const std::string waits = program("waits");
  const Outcome native = run_here({waits});
  EXPECT_GE(std::ranges::count(native.out, '\n'), 50);
  run_here(shell("rm -rf directory fifo lock"));
  EXPECT_EQ(run_here(hermetic({waits})), native);
}

TEST_F(Hermetic, SignalsFaultsAndDescriptorsAreAsNative) {
  const std::string directory = source_path("tests/runtime/guest/programs");
  for (const char* name : {"signal_settings", "exceptions", "descriptors"}) {
    const std::string built = dir.compile(name, read_file(fmt::format("{}/{}.c", directory, name)),
                                          fmt::format("-w -pthread -D_GNU_SOURCE -I{}", directory));
    EXPECT_EQ(run_here(hermetic({built})), run_here({built}));
  }
}

TEST_F(Hermetic, TheEnvironmentIsFixedButForWhatIsAskedFor) {
  const Outcome outcome = run(hermetic({"env"}, {"--env", "KEPT", "--env", "LANG=C", "--env", "A=b=c"}),
                              {.environment = {{"PATH=/usr/bin", "KEPT=1", "DROPPED=2"}}});
  EXPECT_EQ(outcome.out,
            "A=b=c\nHOME=/nonexistent\nKEPT=1\nLANG=C\nPATH=/usr/local/bin:/usr/bin:/bin\nTZ=UTC0\n");
  EXPECT_EQ(
      report().at("hermetic"),
      json::parse(R"({"cpus": 1, "seed": 0, "environment": ["A", "HOME", "KEPT", "LANG", "PATH", "TZ"]})"));
}

TEST_F(Hermetic, TheMachineIsFixed) {
  const std::string script =
      "nproc; getconf _NPROCESSORS_ONLN; grep -c ^processor /proc/cpuinfo; getconf _PHYS_PAGES; uname -n;"
      "date +%F; echo $$ $PPID; ls /proc/$$/task; umask; ulimit -s";
  EXPECT_EQ(run(hermetic(shell(script), {"--cpus", "70"})).out,
            "70\n70\n70\n2097152\nskidless\n2036-01-01\n5000003 5000000\n5000003\n0022\n8192\n");
}

TEST_F(Hermetic, TheSeedDecidesAllRandomness) {
  const Argv draw =
      shell("od -An -N8 -tx8 /dev/urandom; shuf -n1 -i 1-1000000000; cat /proc/sys/kernel/random/uuid");
  const auto lines = [&](const char* seed) {
    return std::istringstream(run(hermetic(draw, {"--seed", seed})).out);
  };
  auto first = lines("1");
  auto other = lines("2");
  EXPECT_EQ(first.str(), lines("1").str());
  int compared = 0;
  for (std::string a, b; std::getline(first, a) && std::getline(other, b); compared++) EXPECT_NE(a, b);
  EXPECT_EQ(compared, 3);
}

TEST_F(Hermetic, DirectoriesAreListedByName) {
  for (const char* name : {"d/m", "d/z", "d/a", "d/k", "d/b"}) dir.write(name, "");
  EXPECT_EQ(run_here(hermetic({"ls", "-f", "d"})).out, ".\n..\na\nb\nk\nm\nz\n");
}

TEST_F(Hermetic, SleepingTakesNoRealTime) {
  EXPECT_EQ(run(hermetic(shell("sleep 1d & sleep 2d; date +%F"))).out, "2036-01-03\n");
}

TEST_F(Hermetic, AVirtualDateNeverReachesTheDisk) {
  EXPECT_EQ(run_here(hermetic(shell("sleep 1d; echo > a; cp -p a b; date -r b +%F"))).out, "2036-01-02\n");
  // 235 is utimes.
  run_here(
      hermetic(python("import ctypes, time; open('c', 'w'); ctypes.CDLL(None).syscall(235, b'c', "
                      "(ctypes.c_long * 4)(*[int(time.time()), 0] * 2))")));
  EXPECT_EQ(run_here(shell("touch now; find b c -newer now")), (Outcome{0, 0, ""}));
}

TEST_F(Hermetic, ATimerFallsOnItsInstruction) {
  // The signal ends the program.
  const auto count_with_timer = [&](int microseconds) {
    run(hermetic({dir.assemble("timer", fmt::format(R"(
        mov $38, %eax; xor %edi, %edi; lea setting(%rip), %rsi; xor %edx, %edx; syscall
     1: nop; jmp 1b
     setting: .quad 0, 0, 0, {})",
                                                    microseconds))}));
    EXPECT_EQ(report().at("signal"), SIGALRM);
    return instructions();
  };
  EXPECT_EQ(count_with_timer(7), 5 + 7000);
  EXPECT_EQ(count_with_timer(12345), 5 + 12'345'000);
}

TEST_F(Hermetic, SystemCallsTakeTimeAfterABurst) {
  run(hermetic({dir.assemble("caller", R"(
        mov $37, %eax; mov $1, %edi; syscall
     1: mov $110, %eax; syscall; jmp 1b)")}));
  EXPECT_EQ(report().at("signal"), SIGALRM);
  EXPECT_NEAR(instructions(), 3 * (100'000 + 100'000), 10'000);
}

TEST_F(Hermetic, ASpinningThreadMakesWay) {
  const std::string source = R"(
    #include <pthread.h>
    volatile long ball;
    void* play(void* side) {
      for (int i = 0; i < 20; i++, ball = !side) while (ball != (long)side) asm(SPIN);
      return 0;
    }
    int main(void) {
      pthread_t other;
      pthread_create(&other, 0, play, (void*)1);
      play(0);
      return pthread_join(other, 0);
    })";
  EXPECT_EQ(run(hermetic({dir.compile("rude", "#define SPIN \"\"" + source, "-pthread")})).exit_status, 0);
  EXPECT_GT(instructions(), 100'000'000);
  EXPECT_EQ(run(hermetic({dir.compile("polite", "#define SPIN \"pause\"" + source, "-pthread")})).exit_status,
            0);
  EXPECT_LT(instructions(), 1'000'000);
}

TEST_F(Hermetic, ThePaceOfAnInputPipeDoesNotShow) {
  const Argv reader = hermetic({"dd", "bs=1000", "status=noxfer", "of=/dev/null"});
  const Outcome at_once = run(shell(R"(printf abcdef | "$@")", reader));
  EXPECT_THAT(at_once.err, HasSubstr("0+1 records in"));
  // The second piece comes only when the first has been taken.
  const Outcome in_pieces = run(shell(R"(script=$1; shift; /usr/bin/python3 -c "$script" | "$@")", Argv{R"(
import fcntl, os, termios
os.write(1, b"abc")
while fcntl.ioctl(1, termios.FIONREAD, bytes(4)) != bytes(4): pass
os.write(1, b"def")
os.close(1)
)"} + reader));
  EXPECT_EQ(in_pieces, at_once);
}

// The other end answers late in real time. Had virtual time run on, the timeouts would have struck.
TEST_F(Hermetic, WaitsForASocketPipeOrTerminalOutsideTheRun) {
  const Argv inside = hermetic(python(R"(
import os, select, socket, sys, threading, time
def tick():
    while True: time.sleep(0.01)
threading.Thread(target=tick, daemon=True).start()
client = socket.socket(socket.AF_UNIX)
client.settimeout(100)
client.connect("socket")
print(client.recv(9), flush=True)
select.select([0], [], [], 100)
print(os.read(0, 99), flush=True)
print(os.read(int(sys.argv[1]), 99))
)"));
  const Outcome outcome = run_here(python(R"(
import os, socket, subprocess, sys, time
server = socket.socket(socket.AF_UNIX)
server.bind("socket")
server.listen()
master, terminal = os.openpty()
child = subprocess.Popen(sys.argv[1:] + [str(terminal)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[terminal])
for end, text in (server.accept()[0].detach(), b"socket"), (child.stdin.fileno(), b"pipe"), (master, b"terminal\n"):
    time.sleep(0.3)
    os.write(end, text)
    print(child.stdout.readline().decode(), end="")
sys.exit(child.wait())
)") + inside);
  EXPECT_EQ(outcome, (Outcome{0, 0, "b'socket'\nb'pipe'\nb'terminal\\n'\n"}));
}

TEST_F(Hermetic, ASignalFromOutsideReachesTheFirstThread) {
  const std::string waiter = dir.compile("waiter", R"(
    #include <pthread.h>
    #include <signal.h>
    #include <unistd.h>
    void end(int signal) { _exit(gettid() == getpid() ? 9 : 1); }
    void* work(void* spins) {
      write(1, "ready\n", 6);
      for (;;) if (!spins) pause();
    }
    int main(int count, char** words) {
      pthread_t worker;
      signal(SIGTERM, end);
      pthread_create(&worker, 0, work, words[1]);
      pthread_join(worker, 0);
    })",
                                         "-D_GNU_SOURCE -w -pthread");
  for (const Argv& command : {Argv{waiter}, Argv{waiter, "spin"}}) {
    Process process(hermetic(command));
    ASSERT_EQ(process.read_line(), "ready");
    kill(process.pid(), SIGTERM);
    EXPECT_EQ(process.finish().exit_status, 9);
  }
}

TEST_F(Hermetic, GoesOnAfterAProcessIsKilledInItsTurn) {
  EXPECT_EQ(run(hermetic(shell("sh -c 'kill -9 $$'; echo $?"))).out, "137\n");
}

TEST_F(Hermetic, GoesOnAroundAProgramThatRunsNatively) {
  const std::string old = dir.compile("old", "int main(void) { return 7; }", "-m32");
  if (run({old}).exit_status != 7) GTEST_SKIP() << "this kernel runs no 32-bit programs";
  EXPECT_EQ(run(hermetic(shell(R"("$1"; echo $?)", {old}))).out, "7\n");
  EXPECT_EQ(report().at("complete"), false);
}

TEST_F(Hermetic, VerifyPassesAProgramThatRepeats) {
  dir.write("input", "line\n");
  const Outcome outcome = run_here(shell(R"("$@" < input)", hermetic(shell("cat; exit 3"), {"--verify"})));
  EXPECT_EQ(outcome, (Outcome{3, 0, "line\nline\n"}));
}

TEST_F(Hermetic, VerifyNamesTheFirstCallThatDiffered) {
  dir.write("state", "1\n");
  const Outcome data = run_here(hermetic(shell("read n < state; seq $n; echo 9 > state"), {"--verify"}));
  EXPECT_EQ(data.exit_status, 125);
  EXPECT_THAT(data.err, testing::ContainsRegex(
                            "the counts do not repeat.*read of [^ ]*/state in sh .* gave other data"));

  const Outcome result = run_here(hermetic({"mkdir", "made"}, {"--verify"}));
  EXPECT_THAT(result.err, testing::ContainsRegex("mkdir of made in mkdir .* returned 0, and then -1 EEXIST"));
}

TEST_F(Hermetic, ProfileAndRunTakeItToo) {
  const std::string race = program("race");
  const std::string expected = run(hermetic({race})).out;
  EXPECT_EQ(run_here(skidless({"profile", "--hermetic", "--", race})).out, expected);
  EXPECT_EQ(run(skidless({"run", "--hermetic", "--", race})).out, expected);
}

TEST_F(Hermetic, BadOptionsAreExplained) {
  const auto complaint = [&](const Argv& options) {
    const Outcome outcome = run(counted({"echo", "ran"}, options));
    EXPECT_EQ(outcome.exit_status, 125);
    EXPECT_EQ(outcome.out, "");
    return outcome.err;
  };
  EXPECT_THAT(complaint({"--seed", "1"}), HasSubstr("add --hermetic"));
  EXPECT_THAT(complaint({"--verify"}), HasSubstr("add --hermetic"));
  EXPECT_THAT(complaint({"--hermetic", "--cpus", "0"}), HasSubstr("from 1 to 1024"));
  EXPECT_THAT(complaint({"--hermetic", "--seed", "1x"}), HasSubstr("--seed '1x'"));
  EXPECT_THAT(complaint({"--hermetic", "--env", "=x"}), HasSubstr("no name"));
  EXPECT_THAT(complaint({"--hermetic", "--env", "SKIDLESS_NOT_SET"}), HasSubstr("not set"));
}

}  // namespace
}  // namespace skidless::test
