#pragma once

#include <filesystem>
#include <vector>

#include "frontend/cli/stat_test.h"

namespace skidless::test {

namespace fs = std::filesystem;

// What a run shows.
struct Shown {
  Outcome outcome;
  json counts;

  bool operator==(const Shown&) const = default;
};

inline std::ostream& operator<<(std::ostream& stream, const Shown& result) {
  return stream << result.outcome << result.counts;
}

class CacheTest : public StatTest {
 protected:
  Shown result_of(const Argv& command, const Argv& options = {}) const {
    const Outcome outcome = run(counted(command, options), in_environment);
    return {outcome, report().at("counts")};
  }
  Shown result_without_cache(const Argv& command) const { return result_of(command, {"--no-cache"}); }

  // Cold, and twice warm, since the first of those may save more.
  void expect_same_with_cache(const Argv& command) const {
    const Shown expected = result_without_cache(command);
    EXPECT_EQ(expected.outcome, run(command, in_environment));
    for (int i = 0; i < 3; i++) EXPECT_EQ(result_of(command), expected) << "run " << i;
  }

  std::vector<fs::path> entries() const {
    std::vector<fs::path> found;
    std::error_code missing;
    for (const auto& file : fs::directory_iterator(directory, missing)) {
      if (file.path().extension() == ".code") found.push_back(file.path());
    }
    return found;
  }

  // One process looks at another's mappings, which the overlay leaves alone.
  bool runs_saved_code(const Argv& options = {}) const {
    const Outcome maps = run(counted(shell("ls -l /proc/$$/map_files; true"), options), in_environment);
    EXPECT_THAT(maps.out, HasSubstr("libc"));
    return maps.out.find(".code") != std::string::npos;
  }

  void set_variable(const std::string& assignment) {
    if (in_environment.environment) in_environment.environment->push_back(assignment);
  }

  const std::string directory = dir / "caches/skidless";
  RunOptions in_environment{.environment = {{"PATH=/usr/bin:/bin", "XDG_CACHE_HOME=" + dir / "caches"}}};
};

}  // namespace skidless::test
