// Exact inclusive counts and call counts, and the scopes that narrow a run.
#include <nlohmann/json.hpp>

#include "frontend/profile/profile_test.h"

namespace skidless::test {
namespace {

using nlohmann::json;

// SPIN(n) is n + 1 instructions.
constexpr const char* kMarked = R"c(
    #include <pthread.h>
    #include <valgrind/callgrind.h>
    #include "skidless.h"
    #define SPIN(n) __asm__ volatile("mov $" #n ", %%ecx; 1: loop 1b" : : : "rcx")
    #define FUNCTION __attribute__((noipa))
    FUNCTION void inside(void) { SPIN(100000); }
    FUNCTION void outside(void) { SPIN(7000000); }
    )c";

// leaf is 12 instructions, middle 3 + 2 * 12, and down(n) 4 for each level above the last, which has 3.
constexpr const char* kCountable = R"(
    call middle; call leaf; mov $5, %edi; call down
    mov $60, %eax; xor %edi, %edi; syscall
    .size _start, . - _start
    .type leaf, @function; leaf: mov $10, %ecx; 1: loop 1b; ret; .size leaf, . - leaf
    .type middle, @function; middle: call leaf; call leaf; ret; .size middle, . - middle
    .type down, @function; down: dec %edi; jz 1f; call down; 1: ret; .size down, . - down)";

class Calls : public ProfileTest {
 protected:
  json report_of(const Argv& options, const Argv& command) const {
    const Outcome outcome = run(Argv{skidless_path(), "stat", "--json", "-o", dir / "report.json"} + options +
                                Argv{"--"} + command);
    EXPECT_EQ(outcome.exit_status, 0) << outcome;
    return json::parse(read_file(dir / "report.json"));
  }
  uint64_t instructions_of(const Argv& options, const Argv& command) const {
    return report_of(options, command).at("counts").at("instructions");
  }
  static json function_in(const json& report, const std::string& name) {
    for (const json& function : report.at("functions")) {
      if (function.at("name") == name) return function;
    }
    return {};
  }
  std::string marked(const std::string& source) const {
    return dir.compile("marked", kMarked + source, "-O1 -g -pthread -I" + source_path("include"));
  }
};

TEST_F(Calls, AreCountedByHand) {
  const json report = report_of({"--by-function"}, {dir.assemble("countable", kCountable)});
  for (const auto& [name, calls, inclusive] :
       {std::tuple("leaf", 3, 36), {"middle", 1, 27}, {"down", 5, 4 * 4 + 3}}) {
    EXPECT_EQ(function_in(report, name).at("calls"), calls) << name;
    EXPECT_EQ(function_in(report, name).at("inclusive").at("instructions"), inclusive) << name;
  }
  std::map<std::string, uint64_t> stacks;
  std::vector<std::string> paths;
  for (const json& stack : report.at("stacks")) {
    const std::string name = report["functions"][stack.at("function").get<size_t>()].at("name");
    paths.push_back(stack.at("parent").is_null() ? "" : paths[stack["parent"].get<size_t>()] + ";" + name);
    stacks[paths.back()] = stack.at("inclusive").at("instructions");
  }
  EXPECT_EQ(stacks[""], report["counts"]["instructions"]);
  EXPECT_EQ(stacks[";middle;leaf"], 24U);
  EXPECT_EQ(stacks[";leaf"], 12U);
  EXPECT_EQ(stacks[";down"], 19U);
}

TEST_F(Calls, AreInTheCallgrindFile) {
  profile({"--exact", "--callgrind", "out"}, {dir.assemble("countable", kCountable)});
  const Outcome tree =
      run({"callgrind_annotate", "--tree=caller", "--threshold=100", "--auto=no", dir / "out"});
  EXPECT_THAT(tree.out, ContainsRegex(R"(24 [^<]*< [^ ]*middle \(2x\))"));
}

// The two are found in different ways: from a log of transfers, and by stopping the thread.
TEST_F(Calls, AFunctionsInclusiveCountIsWhatItsScopeCounts) {
  const std::string program = build("detours.cpp", "-O2 -g -pthread -Wl,-z,now");
  for (const std::string name : {"longjmp", "signal", "tail_call", "alloca", "recursion"}) {
    const json function = function_in(report_of({"--by-function"}, {program, name}), "by_" + name);
    EXPECT_EQ(function.at("calls"), 3) << name;
    EXPECT_EQ(function.at("inclusive").at("instructions"),
              instructions_of({"--only-function", "by_" + name}, {program, name}))
        << name;
  }
}

TEST_F(Calls, OnlyFunctionTakesWildcardsAndSaysWhenNothingMatches) {
  const std::string program = dir.assemble("countable", kCountable);
  EXPECT_EQ(instructions_of({"--only-function", "l?a*"}, {program}), 36U);
  EXPECT_EQ(instructions_of({"--only-function", "middle", "--only-function", "leaf"}, {program}), 39U);
  const json missing = report_of({"--only-function", "absent"}, {program});
  EXPECT_EQ(missing.at("complete"), false);
  EXPECT_THAT(missing.at("uncounted").dump(), HasSubstr("absent"));
}

TEST_F(Calls, OnlyFunctionTakesDemangledNamesInEveryThread) {
  dir.write("threads.cpp", R"(#include <thread>
      namespace app { template <int N> __attribute__((noipa)) void work(const char*) {
        asm volatile("mov %0, %%ecx; 1: loop 1b" : : "i"(N) : "rcx"); } }
      int main() { std::thread other([] { app::work<1000>(""); }); app::work<20>(""); other.join(); })");
  shell("g++ -O2 -pthread -fcf-protection=none threads.cpp -o threads");
  EXPECT_EQ(instructions_of({"--only-function", "app::work<*>"}, {dir / "threads"}), 1002U + 22);
  EXPECT_EQ(instructions_of({"--only-function", "app::work<20>"}, {dir / "threads"}), 22U);
}

TEST_F(Calls, OnlyRegionCountsWhatTheRegionDoes) {
  const std::string program = marked(R"(int main(void) {
      for (int i = 0; i < 3; i++) { outside(); SKIDLESS_BEGIN("hot"); inside(); SKIDLESS_END(); }
      SKIDLESS_BEGIN("other"); outside(); SKIDLESS_END(); })");
  const json whole = report_of({}, {program});
  const json narrow = report_of({"--only-region", "hot", "--by-function"}, {program});
  for (const json& region : whole.at("regions")) {
    if (region.at("name") == "hot") {
      EXPECT_EQ(narrow.at("counts"), region.at("counts"));
    }
  }
  EXPECT_EQ(function_in(narrow, "inside").at("calls"), 3);
  EXPECT_EQ(function_in(narrow, "outside"), json());
}

TEST_F(Calls, SamplesLieInTheScope) {
  const std::string program =
      marked("int main(void) { for (int i = 0; i < 10; i++) { outside(); inside(); } }");
  const Stacks stacks = stacks_of({"-c", "1000", "--only-function", "inside"}, {program});
  EXPECT_EQ(total_of(stacks), 1'000'000U);
  EXPECT_EQ(count_in(stacks, "main;inside"), 1'000'000U);
}

TEST_F(Calls, AScopeWorksOnARecording) {
  const std::string program = marked("int main(void) { outside(); inside(); }");
  ASSERT_EQ(run({skidless_path(), "record", "-o", dir / "trace", program}).exit_status, 0);
  const Stacks stacks = stacks_of({"--exact", "--only-function", "inside", "--trace", dir / "trace"}, {});
  EXPECT_EQ(total_of(stacks), instructions_of({"--only-function", "inside"}, {program}));
}

TEST_F(Calls, ClientRequestsAreObeyedOnlyIfAskedFor) {
  const std::string program = marked(R"(int main(void) {
      outside(); CALLGRIND_START_INSTRUMENTATION; inside(); CALLGRIND_TOGGLE_COLLECT; outside();
      CALLGRIND_TOGGLE_COLLECT; inside(); CALLGRIND_STOP_INSTRUMENTATION; outside();
      return RUNNING_ON_VALGRIND; })");
  EXPECT_GT(instructions_of({}, {program}), 21'000'000U);
  EXPECT_NEAR(instructions_of({"--instr-atstart=no"}, {program}), 200'000, 100);
  EXPECT_NEAR(instructions_of({"--collect-atstart=no"}, {program}), 7'000'000, 100);
}

}  // namespace
}  // namespace skidless::test
