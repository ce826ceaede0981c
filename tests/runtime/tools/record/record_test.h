#pragma once

#include <filesystem>

#include "frontend/cli/stat_test.h"

namespace skidless::test {

namespace fs = std::filesystem;

class RecordTest : public testing::Test {
 protected:
  Argv recording(const Argv& command, const Argv& options = {}) const {
    return skidless({"record", "-o", trace}) + options + Argv{"--"} + command;
  }
  Outcome record(const Argv& command, const Argv& options = {}) const {
    return run(recording(command, options), {.directory = dir.path()});
  }
  Outcome replay() const { return run(skidless({"replay", trace}), {.directory = "/"}); }
  json info() const { return json::parse(run(skidless({"trace", "info", "--json", trace})).out); }

  // Returns what was recorded, so that a test can show that it reached its case.
  Outcome expect_replays(const Argv& command, const Argv& options = {}) const {
    fs::remove_all(trace);
    Outcome recorded = record(command, options);
    // Node asks for a protection key where the CPU has them, and does without.
    if (const size_t line = recorded.err.find("skidless: refused: system call pkey_alloc");
        line != std::string::npos)
      recorded.err.erase(line, recorded.err.find('\n', line) + 1 - line);
    EXPECT_EQ(replay(), recorded);
    EXPECT_EQ(run(skidless({"trace", "verify", trace})).exit_status, 0);
    return recorded;
  }

  std::string compile(const std::string& name) const {
    const std::string directory = source_path("tests/runtime/tools/record/programs");
    return dir.compile(name, read_file(fmt::format("{}/{}.c", directory, name)),
                       fmt::format("-O1 -w -pthread -I{}", directory));
  }

  TempDir dir;
  const std::string trace = dir / "trace";
};

}  // namespace skidless::test
