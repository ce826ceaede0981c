#include <set>

#include "frontend/profile/profile_test.h"

namespace skidless::test {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAreArray;

class CallStacks : public ProfileTest {
 protected:
  void expect_split(const Argv& options, const std::string& flags) const {
    const Stacks stacks = stacks_of(options + Argv{"-c", "10007"}, {build("split.c", flags)});
    const auto share = [&](const std::string& frames) {
      return static_cast<double>(count_in(stacks, frames)) / static_cast<double>(count_in(stacks, "busy"));
    };
    EXPECT_NEAR(share("main;often;busy"), 0.9, 0.005);
    EXPECT_NEAR(share("main;seldom;busy"), 0.1, 0.005);
  }

  // The stacks that end in `busy`, without libc's frames on the outside.
  std::vector<std::string> ways_to_busy(const std::string& detour,
                                        const Argv& options = {"-c", "1009"}) const {
    std::vector<std::string> ways;
    for (const auto& [stack, count] :
         stacks_of(options, {build("detours.cpp", "-O2 -fno-reorder-blocks-and-partition"), detour})) {
      if (!stack.ends_with(";busy")) continue;
      const size_t main = stack.find(";main;");
      ways.push_back(main != std::string::npos ? stack.substr(main + 1) : stack);
    }
    return ways;
  }
};

TEST_F(CallStacks, TheDefaultNeedsNeitherFramePointersNorUnwindTables) {
  expect_split({}, "-O2 -fomit-frame-pointer -fno-asynchronous-unwind-tables");
}

TEST_F(CallStacks, ByFramePointers) { expect_split({"--call-graph", "fp"}, "-O0"); }

TEST_F(CallStacks, ByUnwindTables) {
  expect_split({"--call-graph", "dwarf,1024"}, "-O2 -fomit-frame-pointer");
}

TEST_F(CallStacks, ByDebugFrame) {
  expect_split({"--call-graph", "dwarf,1024"}, "-O2 -g -fno-asynchronous-unwind-tables");
}

TEST_F(CallStacks, UnwindTablesLeadOutOfASignalHandler) {
  EXPECT_THAT(ways_to_busy("signal", {"-c", "1009", "--call-graph", "dwarf,32768"}),
              testing::Contains(testing::MatchesRegex("main;by_signal;signalled;[^;]*;handler;busy")));
}

TEST_F(CallStacks, NoneHasJustTheFunction) {
  EXPECT_THAT(ways_to_busy("tail_call", {"-c", "1009", "--call-graph", "none"}), ElementsAre("detours;busy"));
}

TEST_F(CallStacks, SurviveLongjmp) {
  EXPECT_THAT(ways_to_busy("longjmp"),
              ElementsAre("main;by_longjmp;above_jumper;jumper;busy", "main;by_longjmp;after;busy"));
}

TEST_F(CallStacks, SurviveExceptions) {
  EXPECT_THAT(ways_to_busy("exception"),
              ElementsAre("main;by_exception;above_thrower;thrower;busy", "main;by_exception;after;busy"));
}

TEST_F(CallStacks, ShowWhatASignalInterrupted) {
  for (const char* detour : {"signal", "signal_stack"}) {
    EXPECT_THAT(ways_to_busy(detour), ElementsAre(fmt::format("main;by_{};signalled;after;busy", detour),
                                                  fmt::format("main;by_{};signalled;handler;busy", detour)));
  }
}

TEST_F(CallStacks, SurviveAJumpOutOfAHandler) {
  EXPECT_THAT(
      ways_to_busy("jump_from_handler"),
      ElementsAre("main;by_jump_from_handler;after;busy", "main;by_jump_from_handler;faulter;handler;busy"));
}

TEST_F(CallStacks, SurviveTailCalls) {
  EXPECT_THAT(ways_to_busy("tail_call"),
              ElementsAre("main;by_tail_call;roomy;busy", "main;by_tail_call;tail_caller;after;busy"));
}

TEST_F(CallStacks, SurviveSwitchedStacks) {
  for (const char* detour : {"other_stacks", "inner_stacks"}) {
    std::vector expected{fmt::format("main;by_{};schedule;after;busy", detour)};
    for (const char* coroutine : {"first", "second"}) {
      for (const char* callee : {"", "after;", "yield_from;"})
        expected.push_back(fmt::format("detours;{}_coroutine;{}busy", coroutine, callee));
    }
    EXPECT_THAT(ways_to_busy(detour), UnorderedElementsAreArray(expected));
  }
}

TEST_F(CallStacks, SurviveALargeAlloca) {
  EXPECT_THAT(ways_to_busy("alloca"), ElementsAre("main;by_alloca;after;busy", "main;by_alloca;busy"));
}

TEST_F(CallStacks, HaveAnyDepth) {
  std::string deep = "main;by_recursion;";
  for (int depth = 0; depth < 20000; depth++) deep += "descend;";
  const auto ways =
      ways_to_busy("recursion", {"-c", "30011", "--flamegraph", "graph.svg", "--callgrind", "calls"});
  EXPECT_TRUE(ways == (std::vector<std::string>{"main;by_recursion;after;busy", deep + "busy"}));
  EXPECT_THAT(perf({"script", "-F", "ip,sym"}), HasSubstr("descend"));
}

TEST_F(CallStacks, StartAnewInAThread) {
  EXPECT_THAT(ways_to_busy("thread"),
              ElementsAre("main;by_thread;after;busy", testing::MatchesRegex("worker;.*;in_thread;busy")));
}

TEST_F(CallStacks, GoOnInAForkedChild) {
  EXPECT_THAT(ways_to_busy("fork"), ElementsAre("main;by_fork;after;busy", "main;by_fork;in_child;busy"));
}

// A call's sample is not yet in the callee, and a return's is still in it.
TEST_F(CallStacks, AreThoseBeforeTheSampledInstruction) {
  std::set<std::string> seen;
  for (const auto& [stack, count] : stacks_of({"-c", "1"}, {build("winding.S", "-nostdlib -static")}))
    seen.insert(stack);
  EXPECT_THAT(
      seen, ElementsAre("winding;_start", "winding;_start;next_number", "winding;_start;next_number;halve"));
}

TEST_F(CallStacks, FollowGoroutinesWhoseStacksMove) {
  dir.write("grow.go", R"(package main
    var sink int
    //go:noinline
    func busy() { defer func() {}(); for i := 0; i < 3000000; i++ { sink += i } }
    //go:noinline
    func grow(depth int) { var room [99]int; if depth > 0 { grow(depth - 1) }; sink += room[depth%99] }
    //go:noinline
    func middle(done chan int) { grow(200); busy(); done <- 0 }
    func main() { done := make(chan int); go func() { middle(done); sink++ }(); <-done })");
  shell("HOME=$PWD GOCACHE=$PWD/cache GOPROXY=off GOFLAGS= go build -o grow grow.go");
  const Stacks stacks = stacks_of({"-c", "100003"}, {"./grow"});
  EXPECT_GT(count_in(stacks, "main.busy"), 0U);
  EXPECT_EQ(count_in(stacks, "main.main.func1;main.middle;main.busy"), count_in(stacks, "main.busy"));
}

}  // namespace
}  // namespace skidless::test
