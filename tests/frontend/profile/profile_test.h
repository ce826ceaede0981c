#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <map>

#include "support/files.h"
#include "support/process.h"

namespace skidless::test {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// Events by stack.
using Stacks = std::map<std::string, uint64_t>;

std::vector<std::string> lines_of(const std::string& text);
// Of the stacks that hold these frames, such as "main;f". With a ";" in front, they must end so.
uint64_t count_in(const Stacks& stacks, const std::string& frames);
uint64_t total_of(const Stacks& stacks);

class ProfileTest : public testing::Test {
 protected:
  RunOptions in_directory() const { return {.directory = dir.path()}; }
  Argv profile_command(const Argv& options, const Argv& command) const;
  // Expects the command to succeed.
  Outcome profile(const Argv& options, const Argv& command) const;
  Stacks stacks_of(const Argv& options, const Argv& command) const;
  // Of the last profile.
  Stacks stacks() const;
  // Expects it to succeed without a warning, and returns its output.
  std::string perf(const Argv& arguments) const;
  uint64_t stat(const std::string& event, const Argv& command) const;
  void shell(const std::string& script, const Argv& arguments = {}) const;

  // Builds a file of tests/frontend/profile/programs, as the file's name without its ending.
  std::string build(const std::string& source, const std::string& flags = "-O2 -g") const;

  TempDir dir;
};

}  // namespace skidless::test
