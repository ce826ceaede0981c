// Debian's perf and callgrind_annotate read our files.
#include "frontend/profile/profile_test.h"

namespace skidless::test {
namespace {

struct Mode {
  std::string name;
  Argv options;
};

class PerfReads : public ProfileTest, public testing::WithParamInterface<Mode> {};

TEST_P(PerfReads, WithNoWarning) {
  profile(GetParam().options, {"sh", "-c", build("split.c") + " && true"});
  EXPECT_THAT(perf({"report", "--stdio"}), HasSubstr("[.] busy"));
  EXPECT_THAT(perf({"script"}), ContainsRegex("split +[0-9]+ "));
  EXPECT_THAT(perf({"annotate", "--stdio", "-s", "busy"}),
              ContainsRegex("[1-9][0-9.]+ +: +[0-9a-f]+: +[a-z]+ "));
  EXPECT_THAT(perf({"report", "--header-only"}), HasSubstr("skidless profile"));
}

INSTANTIATE_TEST_SUITE_P(
    EveryMode, PerfReads,
    testing::Values(Mode{"Default", {}}, Mode{"NoStacks", {"--call-graph", "none"}},
                    Mode{"FramePointers", {"--call-graph", "fp"}}, Mode{"Dwarf", {"--call-graph", "dwarf"}},
                    Mode{"LargestDwarf", {"--call-graph", "dwarf,65528", "-b"}}, Mode{"Branches", {"-b"}},
                    Mode{"Group", {"-e", "{cycles,instructions,branches}:S"}},
                    Mode{"TwoEvents", {"-e", "loads,conditional-branches"}}, Mode{"Exact", {"--exact"}},
                    Mode{"ExactTwoEvents", {"--exact", "-e", "cycles,stores"}}),
    [](const auto& instance) { return instance.param.name; });

class Readers : public ProfileTest {
 protected:
  std::string callgrind_annotate(const Argv& options) const {
    const Outcome outcome = run(Argv{"callgrind_annotate"} + options + Argv{"calls"}, in_directory());
    EXPECT_EQ(outcome.exit_status, 0);
    EXPECT_EQ(outcome.err, "");
    return outcome.out;
  }
};

TEST_F(Readers, PerfShowsTheCallers) {
  for (const char* method : {"lbr", "dwarf"}) {
    profile({"-c", "10007", "--call-graph", method}, {build("split.c")});
    const std::string report = perf({"report", "--stdio", "--children", "-g", "none"});
    EXPECT_THAT(report, ContainsRegex(R"( (89|90)\.[0-9]+% [^%]+%[^%]+\[\.\] often)")) << method;
    EXPECT_THAT(report, ContainsRegex(R"( (9|10)\.[0-9]+% [^%]+%[^%]+\[\.\] seldom)")) << method;
  }
}

TEST_F(Readers, PerfTakesAShareOfTheTime) {
  profile({"-c", "10007"}, {build("split.c")});
  EXPECT_THAT(perf({"report", "--stdio", "--time", "50%-100%"}), HasSubstr("[.] busy"));
}

TEST_F(Readers, CallgrindAnnotateShowsTheCallers) {
  profile({"-c", "10007", "--callgrind", "calls"}, {build("split.c")});
  const std::string text = callgrind_annotate({"--inclusive=yes", "--tree=both", "--threshold=100"});
  EXPECT_THAT(text, ContainsRegex(R"(\((89|90)\.[0-9]+%\) +\* +[^ ]*split.c:often)"));
  EXPECT_THAT(text, ContainsRegex(R"(\( ?(9|10)\.[0-9]+%\) +\* +[^ ]*split.c:seldom)"));
}

TEST_F(Readers, CallgrindAnnotateShowsExactLines) {
  profile({"--exact", "-e", "instructions,conditional-branches", "--callgrind", "calls"},
          {build("split.c"), "1000"});
  EXPECT_THAT(callgrind_annotate({"--auto=yes"}),
              ContainsRegex(R"( 200,040 \([0-9. ]+%\) +for \(long i = 0; i < rounds)"));
}

TEST_F(Readers, ARecursiveFunctionIsNotCountedTwice) {
  const Outcome outcome =
      profile({"-c", "100003", "--callgrind", "calls"}, {build("detours.cpp"), "recursion"});
  EXPECT_THAT(outcome.err, ContainsRegex("% +[1-9][0-9]\\.[0-9]+% +[0-9,]+ +descend"));
  EXPECT_THAT(callgrind_annotate({"--inclusive=yes", "--auto=no"}),
              ContainsRegex(R"(\([1-9][0-9]\.[0-9]+%\) +[^ ]*:descend)"));
}

}  // namespace
}  // namespace skidless::test
