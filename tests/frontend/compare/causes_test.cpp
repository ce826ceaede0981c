// What compare says of where a change comes from, on real programs.
#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

using testing::ContainsRegex;
using testing::Not;

constexpr const char* kProgram = R"(#include <string>
#include <vector>
#include "skidless.h"
#define FUNCTION __attribute__((noipa))
FUNCTION int first(PARAMETER word) { return word[0]; }
FUNCTION int spin(int n) { for (volatile int i = 0; i < n; i = i + 1); return n; }
FUNCTION int scan(const std::vector<std::string>& words) {
  int sum = spin(9000);
  for (const std::string& word : words) sum += first(word);
  sum += spin(SPINS);
  return sum + spin(500000);
}
int main() {
  const std::vector<std::string> words(1000, std::string(100, 'x'));
  for (int i = 0; i < ENTRIES; i++) { SKIDLESS_BEGIN("scan"); scan(words); SKIDLESS_END(); }
  SKIDLESS_BEGIN("idle"); spin(10); SKIDLESS_END();
})";

class Causes : public testing::Test {
 protected:
  void count(const std::string& name, const std::string& parameter, int spins, int entries) const {
    // Lines move between builds.
    dir.write("bench.cpp", (name == "old" ? "\n\n" : "") + std::string(kProgram));
    const Outcome outcome = run(
        shell(R"(g++ -O2 -g -Wl,-z,now -I"$1" -DPARAMETER="$2" -DSPINS=$3 -DENTRIES=$4 bench.cpp -o bench &&
                     "$5" stat --hermetic --by-function --json -o $6.json ./bench)",
              {source_path("include"), parameter, std::to_string(spins), std::to_string(entries),
               skidless_path(), name}),
        {.directory = dir.path()});
    ASSERT_EQ(outcome.exit_status, 0) << outcome;
  }
  Outcome compare(const Argv& options = {}) const {
    return run(skidless({"compare", "old.json", "new.json", "--strict"}) + options,
               {.directory = dir.path()});
  }
  std::vector<json> causes_in(const json& region) const {
    const json result = json::parse(compare({"--json"}).out);
    std::vector<json> causes;
    for (const json& cause : result.at("causes")) {
      if (cause.at("region") == region && cause.at("event") == "instructions") causes.push_back(cause);
    }
    return causes;
  }

  const std::string reference = "const std::string&";
  TempDir dir;
};

TEST_F(Causes, AnAccidentalCopyIsChargedToItsLine) {
  count("old", reference, 100, 1);
  count("new", "std::string", 100, 1);
  for (const json& region : {json(), json("scan")}) {
    const std::vector<json> causes = causes_in(region);
    ASSERT_FALSE(causes.empty());
    EXPECT_THAT(causes[0].at("caller").dump(), HasSubstr("scan("));
    EXPECT_EQ(causes[0].at("line"), 9);
    EXPECT_EQ(causes[0].at("old_calls"), 0);
    EXPECT_EQ(causes[0].at("new_calls"), 1000);
  }
  const std::string text = compare({"--flamegraph", "changes.svg"}).out;
  EXPECT_THAT(text, HasSubstr("_M_create(unsigned long&, unsigned long) (bench.cpp:9, 0 -> 1,000 calls)"));
  EXPECT_THAT(text, HasSubstr("and 2 unchanged"));
  EXPECT_THAT(text, Not(HasSubstr("idle")));
  EXPECT_LT(std::ranges::count(text, '\n'), 40);
  const std::string picture = read_file(dir / "changes.svg");
  EXPECT_THAT(picture,
              ContainsRegex("<title>operator new\\(unsigned long\\)\n0 -&#62; [^<]*</title>[^>]*hsl\\(4,"));
  EXPECT_THAT(picture, ContainsRegex("<title>spin\\(int\\)\n[^<]*\\+0</title>[^>]*#e4e4e4"));
  EXPECT_EQ(
      run({"python3", "-c", "import sys, xml.dom.minidom as d; d.parse(sys.stdin)"}, {.input = picture}).err,
      "");
}

// As under a harness that runs for a fixed time.
TEST_F(Causes, ASlowerRegionThatIsEnteredLessOftenFails) {
  count("old", reference, 100, 10);
  count("new", reference, 100'000, 7);
  const Outcome outcome = compare({"--threshold", "1%"});
  EXPECT_EQ(outcome.exit_status, 1);
  EXPECT_THAT(outcome.out, ContainsRegex(R"(-[0-9.]+%  instructions)"));
  EXPECT_THAT(outcome.out,
              HasSubstr("scan (instructions for each of 10 -> 7 entries)  <- past the threshold"));
  // Of the three calls of spin, the one that has changed.
  EXPECT_THAT(outcome.out, HasSubstr("spin(int) (bench.cpp:10)"));
  const std::vector<json> causes = causes_in("scan");
  ASSERT_EQ(causes.size(), 1U);
  EXPECT_EQ(causes[0].at("caller"), "spin(int)");
  EXPECT_EQ(causes[0].at("callee"), json());
}

}  // namespace
}  // namespace skidless::test
