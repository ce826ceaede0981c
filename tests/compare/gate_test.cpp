// Runs the shell lines of the CI jobs in docs/ci.md, on a repository with a harmless commit and a slow one.
#include <filesystem>
#include <sstream>

#include "cli/stat_test.h"

namespace skidless::test {
namespace {

// The lines that are indented under `key`, without a list's dashes.
std::string script_under(std::string_view key) {
  std::istringstream page(read_file(source_path("docs/ci.md")));
  std::string line;
  while (std::getline(page, line) && !line.ends_with(key)) continue;
  std::string script;
  while (std::getline(page, line) && line.starts_with(' '))
    script += line.substr(line.find_first_not_of(" -")) + "\n";
  return script;
}

class Gate : public testing::Test {
 protected:
  void SetUp() override {
    dir.write("Makefile", "CFLAGS = -O1\nbench: bench.c\n");
    ASSERT_EQ(in_repository("git init --quiet").exit_status, 0);
    commit("base", 1'000'000);
    commit("harmless", 1'001'000);
    commit("slow", 1'020'000);
  }

  Outcome in_repository(const std::string& script, const Argv& variables = {}) const {
    const std::string tools = std::filesystem::path(skidless_path()).parent_path();
    return run(Argv{"env", "-i", "HOME=" + dir.path(), fmt::format("PATH={}:/usr/bin:/bin", tools)} +
                   variables + Argv{"bash", "-ec", script},
               {.directory = dir.path()});
  }
  void commit(const std::string& tag, int rounds) const {
    dir.write(
        "bench.c",
        fmt::format(
            "void work(void) {{ for (volatile int i = 0; i < {}; i++); }}\nint main(void) {{ work(); }}\n",
            rounds));
    const Outcome outcome =
        in_repository(fmt::format("git add Makefile bench.c; git -c user.name=test -c "
                                  "user.email=test@invalid commit --quiet -m {0}; git tag {0}",
                                  tag));
    ASSERT_EQ(outcome.exit_status, 0) << outcome;
  }

  TempDir dir;
};

TEST_F(Gate, InGitHubActions) {
  const auto job = [&](const std::string& head) {
    return in_repository(script_under("run: |"),
                         {"BASE=base", "GITHUB_SHA=" + head, "GITHUB_STEP_SUMMARY=" + dir / head});
  };
  EXPECT_EQ(job("harmless").exit_status, 0);
  EXPECT_THAT(read_file(dir / "harmless"), HasSubstr("### Within the threshold of 0.5%"));
  const Outcome slow = job("slow");
  EXPECT_EQ(slow.exit_status, 1);
  EXPECT_EQ(slow.err, "");
  EXPECT_THAT(read_file(dir / "slow"), HasSubstr("| `work` (`bench`) |"));
}

TEST_F(Gate, InGitLabCi) {
  const auto job = [&](const std::string& head) {
    return in_repository(script_under("script:"),
                         {"CI_MERGE_REQUEST_DIFF_BASE_SHA=base", "CI_COMMIT_SHA=" + head});
  };
  EXPECT_EQ(job("harmless").exit_status, 0);
  const Outcome slow = job("slow");
  EXPECT_EQ(slow.exit_status, 1);
  EXPECT_THAT(slow.out, HasSubstr("work (bench)"));
  EXPECT_THAT(slow.out, HasSubstr("Past the threshold of 0.5%"));
}

}  // namespace
}  // namespace skidless::test
