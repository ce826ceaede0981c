// The first screen, and `skidless report`.
#include <filesystem>

#include "frontend/profile/profile_test.h"

namespace skidless::test {
namespace {

class Report : public ProfileTest {
 protected:
  Outcome try_report(const Argv& options) const {
    return run(Argv{"env", "COLUMNS=100", skidless_path(), "report"} + options, in_directory());
  }
  std::string report(const Argv& options = {}) const {
    const Outcome outcome = try_report(options);
    EXPECT_EQ(outcome.exit_status, 0) << outcome;
    return outcome.out;
  }
  void expect_refusal(const Argv& options, const std::string& cause) const {
    const Outcome outcome = try_report(options);
    EXPECT_EQ(outcome.exit_status, 125) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
};

// The first row of the table of the user's lines.
std::string first_own_line(const std::string& screen) {
  const size_t titles = screen.find("Your code");
  return titles == std::string::npos ? screen : lines_of(screen.substr(titles)).at(1);
}

TEST_F(Report, TheFirstScreenFitsAndNamesTheLineThatCopies) {
  const std::string program = build("orders.cpp");
  for (const Argv& mode : {Argv{}, Argv{"--exact"}}) {
    const std::string screen =
        run(Argv{"env", "COLUMNS=80"} + profile_command(mode, {program}), in_directory()).err;
    for (const std::string& line : lines_of(screen.substr(0, screen.find(" Wrote"))))
      EXPECT_LE(line.size(), 80U) << line;
    EXPECT_THAT(first_own_line(screen), ContainsRegex(R"(total\(.* orders.cpp:16 +Order::~?Order\()"));
    EXPECT_THAT(screen, Not(HasSubstr("__libc_start")));
  }
  EXPECT_THAT(report({"--full-names"}),
              HasSubstr("total(std::vector<Order, std::allocator<Order> > const&)"));
  EXPECT_THAT(report({"--hide-libraries", "inlined"}), Not(HasSubstr("(inlined)  malloc.c")));
  EXPECT_THAT(report({"--hide-libraries", "all"}), ContainsRegex(R"(9[0-9.]+% +9[0-9.]+% .* total\()"));
  EXPECT_THAT(report({"--source"}),
              ContainsRegex("16 +const size_t size = size_of[^\n]*\n[^\n]*=> [0-9]+,000 x "));
}

TEST_F(Report, AnExactTableHasInclusiveCountsAndCalls) {
  const std::string screen = profile({"--exact"}, {build("split.c", "-O2 -g -static"), "100000"}).err;
  EXPECT_THAT(screen, ContainsRegex("Self +Inclusive +Self count +Calls +Function"));
  EXPECT_THAT(screen, ContainsRegex(R"(99\.9[0-9]% +[0-9,]+ +40 +busy )"));
  EXPECT_THAT(screen, ContainsRegex(R"((89\.9[0-9]|90\.00)% +[0-9,]+ +20 +often )"));
  EXPECT_THAT(profile({"--exact", "--call-graph", "none"}, {"./split"}).err, Not(HasSubstr("Inclusive")));
  expect_refusal({"--top-down"}, "no stacks");
}

TEST_F(Report, ShowsTreesWithoutTheProgram) {
  const std::string program = build("split.c");
  const std::string screen =
      run(Argv{"env", "COLUMNS=100"} + profile_command({"-c", "10007"}, {program}), in_directory()).err;
  std::filesystem::remove(program);
  EXPECT_THAT(screen, testing::StartsWith(report()));
  EXPECT_THAT(report({"--top-down"}),
              ContainsRegex("Source\n[^\n]*\\* main[^\n]*\n +(8[89]|9[01])[^\n]*\\|-often.*`-seldom"));
  EXPECT_THAT(report({"--bottom-up", "--filter", "busy"}),
              ContainsRegex("Source\n[^\n]*\\* busy[^\n]*\n[^\n]*\\|-often.*`-seldom"));
  EXPECT_THAT(report({"--filter", "seldom"}), Not(HasSubstr("often")));
  EXPECT_THAT(report({"--top-down", "--limit", "2"}), AllOf(HasSubstr("often"), Not(HasSubstr("busy"))));
  EXPECT_THAT(report({"--top-down", "--percent-limit", "20"}), Not(HasSubstr("seldom")));
  EXPECT_THAT(report({"--top-down", "--library", "often", "--hide-libraries", "all"}),
              Not(HasSubstr("often")));
  EXPECT_THAT(report({"--source"}), ContainsRegex(R"(15 +busy\(9 \* rounds\);)"
                                                  "\n +(8[89]|9[01])[0-9.]+% +=> busy"));
}

TEST_F(Report, RefusesWhatItCannotShow) {
  expect_refusal({}, "No such file");
  profile({"-e", "instructions,calls"}, {"true"});
  EXPECT_THAT(report({"-e", "calls"}), Not(HasSubstr("instructions")));
  expect_refusal({"-e", "loads"}, "only instructions, calls");
  expect_refusal({"--filter", "no such function"}, "no function");
  expect_refusal({"--top-down", "--source"}, "more than one");
  expect_refusal({"--limit", "0"}, "whole number");
  expect_refusal({"--percent-limit", "nan"}, "0 to 100");

  const std::string whole = read_file(dir / "perf.data");
  for (const auto& [from_end, cause] : {std::pair(40, "damaged"), {16, "version"}, {1, "not from"}}) {
    std::string bytes = whole;
    bytes[bytes.size() - from_end] ^= 2;
    expect_refusal({dir.write("changed", bytes)}, cause);
  }
}

using RealLanguages = Report;

TEST_F(RealLanguages, GoAndRustShowTheUsersInlinedFunction) {
  dir.write("join.go", R"(package main
      import "strconv"
      func render(text string, row int) string {
        return text + strconv.Itoa(row)
      }
      func main() { text := ""; for row := 0; row < 100000; row++ { text = render(text[:len(text)%99], row) } })");
  dir.write("upper.rs", R"(#[inline(always)] fn shout(word: &str) -> usize {
        word.to_uppercase().len()
      }
      fn main() { println!("{}", (0..20000).map(|_| shout("a few quiet words")).sum::<usize>()) })");
  shell("GOCACHE=$PWD/cache go build join.go; /usr/bin/rustc -O -g upper.rs");
  EXPECT_THAT(first_own_line(profile({}, {"./join"}).err), ContainsRegex("main.render.* join.go:4 "));
  EXPECT_THAT(first_own_line(profile({}, {"./upper"}).err),
              ContainsRegex("upper::shout.* upper.rs:2 .*to_upper"));
}

TEST_F(RealLanguages, InterpretersGetAHintThatWorks) {
  EXPECT_THAT(profile({}, {"/usr/bin/python3", "-Sc", "for i in range(300000): pass"}).err,
              HasSubstr("python3 -X perf"));

  dir.write("fib.js",
            "function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) }\n"
            "fib(33); process.stdout.write(`/tmp/perf-${process.pid}.map`)");
  const std::string plain = profile({"--hermetic"}, {"node", "fib.js"}).err;
  EXPECT_THAT(plain, HasSubstr("node --perf-basic-prof"));
  EXPECT_GT(count_in(stacks(), "Builtins_InterpreterEntryTrampoline"), 0U);
  const Outcome named =
      profile({}, {"node", "--perf-basic-prof", "--interpreted-frames-native-stack", "fib.js"});
  std::filesystem::remove(named.out);
  EXPECT_THAT(first_own_line(named.err), ContainsRegex("fib +fib.js:1"));
  EXPECT_THAT(named.err, Not(HasSubstr("no names")));
}

}  // namespace
}  // namespace skidless::test
