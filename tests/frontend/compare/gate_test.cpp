// Runs the shell lines of the CI jobs in docs/guide/ci.md, on merges into a base branch that has moved on.
#include <filesystem>
#include <sstream>

#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

// The lines that are indented under `key`, without a list's dashes.
std::string script_under(std::string_view key) {
  std::istringstream page(read_file(source_path("docs/guide/ci.md")));
  std::string line;
  while (std::getline(page, line) && !line.ends_with(key)) continue;
  std::string script;
  while (std::getline(page, line) && line.starts_with(' '))
    script += line.substr(line.find_first_not_of(" -")) + "\n";
  return script;
}

// Each branch starts at `fork`. Since then one base has become slower, which a harmless branch must not be
// blamed for, and another faster, which must not hide a slow one.
class Gate : public testing::Test {
 protected:
  void SetUp() override {
    dir.write("Makefile", "CFLAGS = -O1\nbench: bench.c\n");
    dir.write("bench.c", R"(#include "ours.h"
#include "theirs.h"
void work(void) { for (volatile int i = 0; i < OURS + THEIRS; i++); }
int main(void) { work(); }
)");
    const Outcome made = in_directory(".", R"(
      set_to() { echo "#define ${1^^} $2" > $1.h; }
      commit() { git add .; git commit --quiet -m $1; git branch $1; }
      change() { git checkout --quiet --detach fork; set_to $2 $3; commit $1; }
      merge() { git checkout --quiet --detach $2; git merge --quiet --no-ff -m merge $1; git branch $1-merged; }
      git init --quiet; git config user.name test; git config user.email test@invalid
      set_to ours 500000; set_to theirs 500000; commit fork
      change harmless ours 501000; change slow ours 520000
      change slower-base theirs 600000; change faster-base theirs 400000
      merge harmless slower-base; merge slow faster-base)");
    ASSERT_EQ(made.exit_status, 0) << made;
  }

  Outcome in_directory(const std::string& directory, const std::string& script,
                       const Argv& variables = {}) const {
    const std::string tools = std::filesystem::path(skidless_path()).parent_path();
    return run(Argv{"env", "-i", "HOME=" + dir.path(), fmt::format("PATH={}:/usr/bin:/bin", tools)} +
                   variables + Argv{"bash", "-ec", script},
               {.directory = dir / directory});
  }

  TempDir dir;
};

std::string value_of(const std::string& key) {
  const std::string page = read_file(source_path("docs/guide/ci.md"));
  const size_t start = page.find(key) + key.size();
  return page.substr(start, page.find('\n', start) - start);
}

TEST_F(Gate, InGitHubActions) {
  // As actions/checkout does, with only as much history as the job asks for.
  const auto job = [&](const std::string& branch) {
    const Outcome cloned =
        in_directory(".", R"(git clone --quiet --depth "$DEPTH" -b "$B-merged" "file://$PWD" "$B")",
                     {"DEPTH=" + value_of("fetch-depth: "), "B=" + branch});
    EXPECT_EQ(cloned.exit_status, 0) << cloned;
    return in_directory(branch, "GITHUB_SHA=$(git rev-parse HEAD)\n" + script_under("run: |"),
                        {"GITHUB_STEP_SUMMARY=" + dir / (branch + ".md")});
  };
  EXPECT_EQ(job("harmless").exit_status, 0);
  EXPECT_THAT(read_file(dir / "harmless.md"), HasSubstr("### Within the threshold of 0.5%"));
  const Outcome slow = job("slow");
  EXPECT_EQ(slow.exit_status, 1);
  EXPECT_EQ(slow.err, "");
  EXPECT_THAT(read_file(dir / "slow.md"), HasSubstr("| `work` (`bench`) |"));
}

class GitLabGate : public Gate {
 protected:
  Outcome job(const std::string& head, const std::string& target) const {
    return in_directory(".", script_under("script:"),
                        {"CI_MERGE_REQUEST_DIFF_BASE_SHA=fork",
                         "CI_MERGE_REQUEST_TARGET_BRANCH_SHA=" + target, "CI_COMMIT_SHA=" + head});
  }
};

TEST_F(GitLabGate, InAMergeRequestPipeline) {
  EXPECT_EQ(job("harmless", "").exit_status, 0);
  const Outcome slow = job("slow", "");
  EXPECT_EQ(slow.exit_status, 1);
  EXPECT_THAT(slow.out, HasSubstr("work (bench)"));
  EXPECT_THAT(slow.out, HasSubstr("Past the threshold of 0.5%"));
}

TEST_F(GitLabGate, InAMergedResultsPipeline) {
  EXPECT_EQ(job("harmless-merged", "slower-base").exit_status, 0);
  EXPECT_EQ(job("slow-merged", "faster-base").exit_status, 1);
}

// The block of the page that has this text.
std::vector<std::string> recipe_with(const std::string& text) {
  const std::string page = read_file(source_path("docs/guide/ci.md"));
  std::istringstream block(page.substr(page.rfind("```\n", page.find(text)) + 4));
  std::vector<std::string> lines;
  for (std::string line; std::getline(block, line) && line != "```";) lines.push_back(line);
  return lines;
}

// The recipes' lines count the old code, count the new, and judge.
class HarnessGate : public Gate {
 protected:
  void SetUp() override {}

  // `change` runs between the first two lines.
  Outcome job(const std::string& text, const std::string& change) const {
    const std::vector<std::string> lines = recipe_with(text);
    const bool has_old = std::filesystem::exists(dir / "old.json");
    return in_directory(".", fmt::format("{}\n{}\n{} || true\n{}", has_old ? "" : lines.at(0), change,
                                         lines.at(1), lines.at(2)));
  }
};

TEST_F(HarnessGate, WithGoogleBenchmark) {
  dir.write("bench.cpp", R"(#include <benchmark/benchmark.h>
#include <fstream>
static long steps() { long n = 0; std::ifstream("steps") >> n; return n; }
static void loop(benchmark::State& state, long n) {
  if (n == 0) state.SkipWithError("no steps");
  for (auto _ : state) for (long i = 0; i < n; i++) benchmark::ClobberMemory();
}
BENCHMARK_CAPTURE(loop, changed, steps());
BENCHMARK_CAPTURE(loop, same, 500);
BENCHMARK_MAIN();)");
  ASSERT_EQ(in_directory(".", "g++ -O1 bench.cpp -lbenchmark -o bench; echo 1000 > steps").exit_status, 0);
  const Outcome same = job("--benchmark_out", "");
  EXPECT_EQ(same.exit_status, 0) << same;
  EXPECT_THAT(same.err, testing::Not(HasSubstr("skidless: warning")));
  const Outcome slow = job("--benchmark_out", "echo 1370 > steps");
  EXPECT_EQ(slow.exit_status, 1);
  EXPECT_THAT(slow.out, testing::ContainsRegex(R"(\+3(6\.[89]|7\.0)[0-9]*%  loop/changed  <- past)"));
  EXPECT_THAT(slow.out, HasSubstr("and 1 unchanged"));
  const Outcome broken = job("--benchmark_out", "echo 0 > steps");
  EXPECT_EQ(broken.exit_status, 1);
  EXPECT_THAT(broken.out, HasSubstr("cannot be compared"));
}

TEST_F(HarnessGate, WithPytestBenchmark) {
  dir.write("test_sum.py", R"(def test_len(benchmark): benchmark(len, "")
def test_sum(benchmark): benchmark(sum, range(int(open("steps").read()))))");
  dir.write("steps", "10000");
  const Outcome slow = job("--benchmark-json", "echo 20000 > steps");
  EXPECT_EQ(slow.exit_status, 1) << slow;
  EXPECT_THAT(slow.err, testing::Not(HasSubstr("skidless: warning")));
  EXPECT_THAT(slow.out, testing::ContainsRegex(R"(\+(99|10.)\.[0-9]*%  test_sum.py::test_sum  <- past)"));
  const Outcome broken = job("--benchmark-json", "echo none > steps");
  EXPECT_EQ(broken.exit_status, 1) << broken;
  EXPECT_THAT(broken.out, HasSubstr("cannot be compared"));
}

}  // namespace
}  // namespace skidless::test
