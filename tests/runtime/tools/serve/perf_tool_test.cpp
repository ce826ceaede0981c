// Debian's perf, unmodified, under `skidless run`.
#include <regex>

#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

using testing::ContainsRegex;

class PerfTool : public testing::Test {
 protected:
  // Keeps perf's cache of build ids out of the real home.
  Outcome in_directory(const Argv& command) const {
    return run(Argv{"env", "HOME=" + dir.path(), "DEBUGINFOD_URLS="} + command, {.directory = dir.path()});
  }
  Outcome served(const Argv& arguments) const {
    return in_directory(skidless({"run", "--", "perf"}) + arguments);
  }

  // Records hot_and_cold, and returns what `perf report` says natively.
  std::string report_of(const Argv& record, const Argv& report = {}, std::string_view flags = "-O1") const {
    const std::string program = dir.compile(
        "hot", read_file(source_path("tests/runtime/tools/serve/programs/hot_and_cold.c")), flags);
    const Outcome recorded = served(Argv{"record", "-o", "perf.data"} + record + Argv{"--", program});
    EXPECT_EQ(recorded.exit_status, 0) << recorded;
    EXPECT_THAT(recorded.err, testing::Not(HasSubstr("skidless:")));
    const Outcome reported = in_directory(Argv{"perf", "report", "-i", "perf.data", "--stdio"} + report);
    EXPECT_EQ(reported.exit_status, 0) << reported;
    return reported.out;
  }

  // The first percentage on the line of a symbol.
  static double share_of(const std::string& report, const std::string& symbol) {
    std::smatch match;
    return std::regex_search(report, match, std::regex(R"(([\d.]+)%[^\n]*\[\.\] )" + symbol + R"(\b)"))
               ? std::stod(match[1])
               : 0;
  }

  void expect_callers(const Argv& options, std::string_view flags) const {
    const std::string report = report_of(Argv{"-e", "instructions:u", "-c", "200003"} + options,
                                         {"--children", "-g", "none"}, flags);
    EXPECT_NEAR(share_of(report, "often"), 90, 2) << report;
    EXPECT_NEAR(share_of(report, "seldom"), 10, 2) << report;
  }

  TempDir dir;
};

TEST_F(PerfTool, StatPrintsTheExpectedCountsOfEveryCountedGuest) {
  int guests = 0;
  for (const auto& source : std::filesystem::directory_iterator(source_path("tests/guests/counted"))) {
    const std::string text = read_file(source.path());
    std::smatch expected;
    ASSERT_TRUE(
        std::regex_search(text, expected, std::regex(R"(// expect: instructions=(\d+) branches=(\d+))")))
        << source;
    std::smatch flags;
    std::regex_search(text, flags, std::regex("// flags:(.*)"));
    ASSERT_EQ(in_directory(shell("gcc -nostdlib -static \"$1\" -o guest " + flags.str(1), {source.path()}))
                  .exit_status,
              0);
    const Outcome outcome = served({"stat", "-x,", "-e", "instructions:u,branches:u", "./guest"});
    EXPECT_THAT(outcome.err, ContainsRegex(fmt::format("^{},,instructions:u,.*\n{},,branches:u,",
                                                       expected.str(1), expected.str(2))))
        << source;
    guests++;
  }
  EXPECT_GE(guests, 8);
}

TEST_F(PerfTool, StatKnowsTheCpuPmu) {
  const std::string program =
      dir.assemble("loop", "mov $1000, %ecx; 1: loop 1b; mov $231, %eax; xor %edi, %edi; syscall");
  const Outcome outcome = served(
      {"stat", "-x;", "-e", "cpu/event=0xc0/u,cpu/conditional-branches,no_freeze/,bus-cycles", program});
  EXPECT_THAT(outcome.err, ContainsRegex("^1004;.*\n1000;.*\n<not supported>;"));
}

TEST_F(PerfTool, StatHasItsDefaultsAndEveryNameOnEachModel) {
  const std::string program =
      dir.assemble("calls", "push $0; call 1f; mov $231, %eax; pop %rdi; syscall; 1: ret");
  for (const char* model : {"zen3", "skylake", "icelake"}) {
    const Argv stat = skidless({"run", "--cpu-model", model, "--", "perf", "stat", "-x;"});
    EXPECT_THAT(in_directory(stat + Argv{program}).err, HasSubstr("\n6;;instructions")) << model;
    EXPECT_THAT(in_directory(stat + Argv{"-e", "cpu/calls/,cpu/mem-loads/,cpu/mem-stores/", program}).err,
                ContainsRegex("^1;.*\n2;.*\n2;"))
        << model;
  }
}

TEST_F(PerfTool, RecordsWithItsDefaults) { EXPECT_GT(share_of(report_of({}), "busy"), 80); }

TEST_F(PerfTool, RecordsPreciseSamples) {
  EXPECT_GT(share_of(report_of({"-e", "instructions:upp", "-c", "100003"}), "busy"), 98);
}

constexpr const char* kWalker = R"(
    volatile char memory[64 << 20];
    __attribute__((noinline)) void dense(void) { for (int i = 0; i < 1000000; i++) memory[i % 4096]; }
    __attribute__((noinline)) void sparse(void) { for (int i = 0; i < 1000000; i++) memory[i * 64]; }
    int main(void) { dense(); sparse(); })";

TEST_F(PerfTool, StatInDetailHasTheMissesOfSkidlessStat) {
  const std::string program =
      dir.assemble("walk",
                   "lea m(%rip), %rax; mov $5000, %ecx; 1: mov (%rax), %dl; add $64, %rax; loop 1b;"
                   "mov $231, %eax; xor %edi, %edi; syscall; .bss; .balign 4096; m: .skip 1 << 20");
  const std::string table = served({"stat", "-dd", "-x;", program}).err;
  const std::string own = in_directory(skidless({"stat", "-x;", "-e", "branch-misses", program})).err;
  for (const std::string& row :
       Argv{"5000;;L1-dcache-load-misses", "5000;;LLC-loads", "5000;;LLC-load-misses", "79;;dTLB-load-misses",
            "1;;L1-icache-load-misses", "1;;iTLB-load-misses",
            own.substr(0, own.find(';')) + ";;branch-misses"})
    EXPECT_THAT(table, HasSubstr("\n" + row));
  EXPECT_THAT(table, testing::Not(HasSubstr("not supported")));
}

TEST_F(PerfTool, RecordsWhereTheCachesMiss) {
  ASSERT_EQ(
      served({"record", "-o", "perf.data", "-e", "cache-misses:pp", dir.compile("walker", kWalker, "-O1")})
          .exit_status,
      0);
  EXPECT_GT(share_of(in_directory({"perf", "report", "-i", "perf.data", "--stdio"}).out, "sparse"), 95);
}

TEST_F(PerfTool, MemSaysWhereEachLoadFoundItsLine) {
  const std::string program = dir.compile("walker", kWalker, "-O1");
  for (const char* model : {"zen3", "skylake"}) {
    const Outcome recorded = in_directory(
        skidless({"run", "--cpu-model", model, "--", "perf", "mem", "record", "-o", "perf.data", program}));
    ASSERT_EQ(recorded.exit_status, 0) << recorded;
    const std::string report =
        in_directory({"perf", "mem", "report", "-i", "perf.data", "--stdio", "--sort", "mem,sym"}).out;
    EXPECT_THAT(report, ContainsRegex(R"(RAM hit +\[\.\] sparse)")) << model;
    EXPECT_THAT(report, testing::Not(ContainsRegex(R"(L[23] hit +\[\.\] sparse)"))) << model;
  }
}

TEST_F(PerfTool, RecordsCallersByFramePointer) { expect_callers({"-g"}, "-O0"); }

TEST_F(PerfTool, RecordsCallersByLbr) { expect_callers({"--call-graph", "lbr"}, "-O1"); }

TEST_F(PerfTool, RecordsCallersByDwarf) { expect_callers({"--call-graph", "dwarf,1024"}, "-O1 -g"); }

TEST_F(PerfTool, RecordsBranches) {
  EXPECT_THAT(report_of({"-b", "-c", "100003"}, {"--sort", "symbol_from,symbol_to"}),
              ContainsRegex(R"(9[0-9.]+% +\[\.\] busy +\[\.\] busy)"));
}

TEST_F(PerfTool, RecordsAGroupInEachSample) {
  const std::string report =
      report_of({"-e", "{cycles,instructions,branches}:S", "-c", "100003"}, {"--group"});
  EXPECT_THAT(report, ContainsRegex(R"(9[0-9.]+% +9[0-9.]+% +9[0-9.]+% +hot +hot +\[\.\] busy)"));
}

}  // namespace
}  // namespace skidless::test
