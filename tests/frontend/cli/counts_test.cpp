#include <csignal>

#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

using Counts = StatTest;
using testing::ContainsRegex;
using testing::MatchesRegex;

// 1 + 2 * 1000 + 3 instructions, of which 1000 are branches.
constexpr std::string_view kLoop = R"(
    mov $1000, %ecx
1:  dec %ecx
    jnz 1b
    mov $231, %eax
    xor %edi, %edi
    syscall)";

// Two processes, and a second thread in the first.
constexpr std::string_view kFamily = R"(
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
static void* work(void* name) { prctl(PR_SET_NAME, name); return 0; }
int main() {
  pthread_t thread;
  pthread_create(&thread, 0, work, "a,\"b\xff");
  pthread_join(thread, 0);
  if (fork() == 0) work("child"); else wait(0);
})";

std::vector<std::string> names_in(const json& tasks) {
  std::vector<std::string> names;
  for (const json& task : tasks) names.push_back(task.at("name"));
  return names;
}

uint64_t instructions_in(const json& tasks) {
  uint64_t sum = 0;
  for (const json& task : tasks) sum += task.at("counts").at("instructions").get<uint64_t>();
  return sum;
}

TEST_F(Counts, TheTableGoesToStderrWithInstructionsAndBranches) {
  const Outcome outcome = run(skidless({"stat", dir.assemble("loop", kLoop)}));
  EXPECT_EQ(outcome.exit_status, 0);
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err,
              ContainsRegex(" 2,004 +instructions\n +1,000 +branches\n\n.* seconds time elapsed"));
}

TEST_F(Counts, CsvKeepsTheUsersSpelling) {
  const Outcome outcome = run(skidless({"stat", "-x\\t", "-einstructions:u", dir.assemble("loop", kLoop)}));
  EXPECT_THAT(outcome.err, MatchesRegex("2004\t\tinstructions:u\t[0-9]+\t100.00\t\t\n"));
}

TEST_F(Counts, JsonUsesCanonicalNames) {
  const Argv command{dir.assemble("loop", kLoop), "\xff"};
  run(counted(command, {"-e", "{INSTRUCTIONS:u,branch-instructions}", "-e", "Taken-Branches,syscalls"}));
  const json result = report();
  EXPECT_EQ(result.at("counts"),
            (json{{"instructions", 2004}, {"branches", 1000}, {"taken-branches", 999}, {"syscalls", 1}}));
  EXPECT_EQ(result.at("command"), json::array({command[0], "\ufffd"}));
  EXPECT_EQ(result.at("exit_status"), 0);
  EXPECT_EQ(result.at("complete"), true);
  EXPECT_EQ(result.at("approximate"), false);
}

// The example in docs/guide/events.md.
TEST_F(Counts, LoadsStoresAndCyclesFollowTheManual) {
  const std::string program = dir.assemble("model", R"(
    push $6
    imul (%rsp), %eax
    lock incl (%rsp)
    mov $231, %eax
    xor %edi, %edi
    syscall)");
  run(counted({program}, {"-e", "loads,stores,cycles"}));
  EXPECT_EQ(report().at("counts"), (json{{"loads", 2}, {"stores", 2}, {"cycles", 2 + 4 + 22 + 1 + 1 + 100}}));
  EXPECT_EQ(report().at("modelled"), json::array({"cycles"}));
}

TEST_F(Counts, ThreadsAndProcessesAddUpToTheTotal) {
  run(counted({dir.compile("family", kFamily)}, {"--per-thread", "--per-process"}));
  const json result = report();
  EXPECT_THAT(names_in(result.at("processes")), testing::ElementsAre("family", "child"));
  EXPECT_THAT(names_in(result.at("threads")), testing::ElementsAre("family", "a,\"b\ufffd", "child"));
  EXPECT_EQ(instructions_in(result.at("processes")), instructions());
  EXPECT_EQ(instructions_in(result.at("threads")), instructions());
}

TEST_F(Counts, TheTableAndCsvBreakDownToo) {
  const std::string family = dir.compile("family", kFamily);
  EXPECT_THAT(run(skidless({"stat", "--per-process", family})).err,
              ContainsRegex(" child-[0-9]+ +[0-9,]+ +instructions\n"));
  EXPECT_THAT(run(skidless({"stat", "--per-thread", "-x,", family})).err,
              ContainsRegex(R"("a,""b\\xff-[0-9]+",[0-9]+,,instructions,)"));
}

TEST_F(Counts, AreExactForAProgramKilledInASystemCall) {
  const std::string program = dir.assemble("killed", R"(
    mov $39, %eax  # getpid
    syscall
    mov %eax, %edi
    mov $9, %esi
    mov $62, %eax  # kill
    syscall)");
  EXPECT_EQ(expect_as_native({program}).signal, SIGKILL);
  EXPECT_EQ(instructions(), 6U);
  EXPECT_EQ(report().at("approximate"), false);
  EXPECT_EQ(report().at("complete"), true);
}

TEST_F(Counts, AreApproximateForAChildKilledWhileItComputes) {
  const std::string program = dir.compile("killer", R"(
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
int main() {
  volatile long* laps = mmap(0, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const int child = fork();
  while (child == 0) ++*laps;
  while (*laps < 10000000) usleep(1000);
  kill(child, SIGKILL);
  wait(0);
})");
  EXPECT_EQ(run(counted({program})).exit_status, 0);
  EXPECT_GT(instructions(), 20'000'000U);
  EXPECT_EQ(report().at("approximate"), true);
}

TEST_F(Counts, NameAProcessThatOutlivesTheCommand) {
  const std::string program = dir.compile("daemon", R"(
#include <stdio.h>
#include <unistd.h>
int main() {
  int started[2];
  if (pipe(started) != 0) return 1;
  const int child = fork();
  close(started[1]);
  if (child == 0) pause();
  printf("%d", child);
  return read(started[0], started, 1);
})");
  const Outcome outcome = run(counted({program}));
  ASSERT_EQ(outcome.exit_status, 0) << outcome;
  EXPECT_EQ(report().at("still_running"),
            json::array({{{"pid", std::stoi(outcome.out)}, {"name", "daemon"}}}));
  EXPECT_EQ(report().at("complete"), false);
  EXPECT_THAT(run(skidless({"stat", program})).err, HasSubstr("still running: daemon-"));
}

}  // namespace
}  // namespace skidless::test
