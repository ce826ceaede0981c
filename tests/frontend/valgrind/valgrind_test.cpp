// Runs the same command line with Valgrind and with skidless-valgrind.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <regex>
#include <set>
#include <sstream>

#include "support/files.h"
#include "support/process.h"

namespace skidless::test {
namespace {

using testing::HasSubstr;
using Totals = std::map<std::string, uint64_t>;

class StandIn : public testing::Test {
 protected:
  std::string program_with(const std::string& source) const {
    return dir.compile("program", R"c(
        #include <pthread.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        #include <valgrind/callgrind.h>
        #define FUNCTION __attribute__((noipa))
        static volatile char lines[4096][64] __attribute__((aligned(64), used));
        FUNCTION void sweep(void) { for (int i = 0; i < 4096; i++) lines[i][0]; }
        FUNCTION void bench(void) { for (int i = 0; i < 5; i++) sweep(); }
        )c" + source,
                       "-O1 -g -pthread -Wl,-z,now");
  }

  // Each has a directory of its own.
  Outcome run_with(const std::string& who, const Argv& arguments) const {
    std::filesystem::create_directory(dir / who);
    return run(Argv{who == "ours" ? skidless_path() + "-valgrind" : "valgrind"} + arguments,
               {.directory = dir / who});
  }
  void run_both(const Argv& arguments) const {
    for (const char* who : {"ours", "theirs"}) {
      const Outcome outcome = run_with(who, arguments);
      ASSERT_EQ(outcome.exit_status, 0) << who << outcome;
    }
  }

  std::multiset<std::string> files_of(const std::string& who) const {
    std::multiset<std::string> names;
    for (const auto& file : std::filesystem::directory_iterator(dir / who))
      names.insert(std::regex_replace(file.path().filename().string(), std::regex("pid[0-9]+"), "pid"));
    return names;
  }

  std::string line_of(const std::string& file, const std::string& key) const {
    const std::string text = read_file(dir / file);
    const size_t start = text.find("\n" + key);
    return start == std::string::npos
               ? ""
               : text.substr(start + key.size() + 1, text.find('\n', start + 1) - start - key.size() - 1);
  }
  Totals totals_of(const std::string& file, const std::string& key = "totals:") const {
    std::istringstream events(line_of(file, "events:"));
    std::istringstream counts(line_of(file, key));
    Totals totals;
    for (std::string event; events >> event;) counts >> totals[event];
    return totals;
  }

  TempDir dir;
};

// With the options that Gungraun gives.
TEST_F(StandIn, CountsAToggledFunctionAsCallgrindDoes) {
  run_both({"--tool=callgrind", "--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64", "--cache-sim=yes",
            "--compress-pos=no", "--compress-strings=no", "--dump-line=yes", "--dump-instr=no",
            "--combine-dumps=no", "--separate-threads=no", "--trace-children=yes", "--fair-sched=try",
            "--error-exitcode=0", "--toggle-collect=b?nc*", "--callgrind-out-file=out", "--log-file=log",
            program_with("int main(void) { bench(); }")});
  Totals ours = totals_of("ours/out");
  Totals theirs = totals_of("theirs/out");
  EXPECT_EQ(line_of("ours/out", "events:"), line_of("theirs/out", "events:"));
  EXPECT_GT(theirs["D1mr"], 20'000U);
  for (const char* event : {"Ir", "Dr", "Dw"}) EXPECT_EQ(ours[event], theirs[event]) << event;
  for (const char* event : {"D1mr", "DLmr"}) EXPECT_NEAR(ours[event], theirs[event], 3) << event;
  EXPECT_THAT(read_file(dir / "ours/out"), HasSubstr("cfn=sweep\ncalls=5 "));
  EXPECT_THAT(read_file(dir / "ours/log"), testing::ContainsRegex("== Collected : [0-9]+ "));
}

TEST_F(StandIn, WritesWhatCgAnnotateReads) {
  run_both({"--tool=cachegrind", "--cache-sim=yes", "--branch-sim=yes", "--D1=32768,8,64",
            "--cachegrind-out-file=out",
            program_with("int main(void) { for (int i = 0; i < 50; i++) bench(); }")});
  Totals ours = totals_of("ours/out", "summary:");
  for (const auto& [event, count] : totals_of("theirs/out", "summary:")) {
    ASSERT_TRUE(ours.contains(event)) << event;
    // The two start up in different environments.
    if (count > 1'000'000) {
      EXPECT_NEAR(ours[event], count, count / 50.0) << event;
    }
  }
  const Outcome annotated = run({"cg_annotate", "--auto=no", dir / "ours/out"});
  EXPECT_EQ(annotated.err, "");
  EXPECT_THAT(annotated.out, testing::ContainsRegex("1,024,250 .*:sweep"));
}

TEST_F(StandIn, DumpsAndZeroesOnRequest) {
  run_both({"--tool=callgrind", "--callgrind-out-file=out", program_with(R"(int main(void) {
      bench(); CALLGRIND_ZERO_STATS; sweep(); CALLGRIND_DUMP_STATS_AT("one"); bench(); CALLGRIND_DUMP_STATS;
      return !RUNNING_ON_VALGRIND; })")});
  EXPECT_EQ(files_of("ours"), files_of("theirs"));
  EXPECT_EQ(line_of("ours/out.1", "desc: Trigger:"), line_of("theirs/out.1", "desc: Trigger:"));
  for (const std::string file : {"out.1", "out.2"})
    EXPECT_NEAR(totals_of("ours/" + file)["Ir"], totals_of("theirs/" + file)["Ir"], 30) << file;
}

TEST_F(StandIn, WritesAFileForEachProcessAndThread) {
  run_both({"--tool=callgrind", "--callgrind-out-file=out.pid%p", "--log-file=log.pid%p",
            "--trace-children=yes", "--separate-threads=yes", program_with(R"(
      void* in_thread(void* unused) { bench(); return unused; }
      int main(void) {
        pthread_t thread; pthread_create(&thread, 0, in_thread, 0); pthread_join(thread, 0);
        if (fork() == 0) execl("/bin/true", "true", NULL);
        wait(0); })")});
  std::multiset<std::string> theirs = files_of("theirs");
  // Callgrind leaves an empty file for each process as well.
  theirs.erase("out.pid");
  EXPECT_EQ(files_of("ours"), theirs);
}

TEST_F(StandIn, PassesOnTheProgramsOutputAndStatus) {
  const Outcome outcome = run_with("ours", {"-q", "--tool=callgrind", "sh", "-c", "echo --tool=x; exit 3"});
  EXPECT_EQ(outcome, (Outcome{3, 0, "--tool=x\n", ""}));
}

TEST_F(StandIn, RefusesWhatItLacksByName) {
  for (const auto& [arguments, name] : {std::pair(Argv{}, "memcheck"),
                                        {{"--tool=helgrind"}, "helgrind"},
                                        {{"--tool=callgrind", "--leak-check=full"}, "--leak-check"},
                                        {{"--tool=callgrind", "--collect-jumps=yes"}, "--collect-jumps"},
                                        {{"--tool=callgrind", "--D1=32768,8,32"}, "--D1"},
                                        {{"--tool=callgrind", "--callgrind-out-file=%q{ABSENT}"}, "ABSENT"},
                                        {{"--tool=cachegrind", "--toggle-collect=f"}, "--toggle-collect"}}) {
    const Outcome outcome = run_with("ours", arguments + Argv{"touch", "ran"});
    EXPECT_EQ(outcome.exit_status, 125) << name;
    EXPECT_THAT(outcome.err, HasSubstr(name));
  }
  EXPECT_THAT(files_of("ours"), testing::IsEmpty());
}

}  // namespace
}  // namespace skidless::test
