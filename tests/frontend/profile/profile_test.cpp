#include "frontend/profile/profile_test.h"

#include <sstream>

namespace skidless::test {

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

uint64_t count_in(const Stacks& stacks, const std::string& frames) {
  uint64_t sum = 0;
  for (const auto& [stack, count] : stacks) {
    const bool matches =
        frames.starts_with(';')
            ? stack.ends_with(frames)
            : fmt::format(";{};", stack).find(fmt::format(";{};", frames)) != std::string::npos;
    if (matches) sum += count;
  }
  return sum;
}

uint64_t total_of(const Stacks& stacks) {
  uint64_t sum = 0;
  for (const auto& [stack, count] : stacks) sum += count;
  return sum;
}

Argv ProfileTest::profile_command(const Argv& options, const Argv& command) const {
  return Argv{skidless_path(), "profile", "--folded", dir / "stacks"} + options + Argv{"--"} + command;
}

Outcome ProfileTest::profile(const Argv& options, const Argv& command) const {
  Outcome outcome = run(profile_command(options, command), in_directory());
  EXPECT_EQ(outcome.exit_status, 0) << outcome;
  return outcome;
}

Stacks ProfileTest::stacks_of(const Argv& options, const Argv& command) const {
  profile(options, command);
  return stacks();
}

Stacks ProfileTest::stacks() const {
  Stacks stacks;
  for (const std::string& line : lines_of(read_file(dir / "stacks")))
    stacks[line.substr(0, line.rfind(' '))] = std::stoull(line.substr(line.rfind(' ')));
  return stacks;
}

std::string ProfileTest::perf(const Argv& arguments) const {
  const Outcome outcome =
      run(Argv{"env", "HOME=" + dir.path(), "DEBUGINFOD_URLS=", "perf"} + arguments, in_directory());
  EXPECT_EQ(outcome.exit_status, 0) << outcome.err;
  EXPECT_EQ(outcome.err, "") << "from perf " << arguments[0];
  return outcome.out;
}

uint64_t ProfileTest::stat(const std::string& event, const Argv& command) const {
  run(Argv{skidless_path(), "stat", "-x,", "-e", event, "-o", "counts", "--"} + command, in_directory());
  for (const std::string& line : lines_of(read_file(dir / "counts"))) {
    if (!line.starts_with('#')) return std::stoull(line);
  }
  return 0;
}

void ProfileTest::shell(const std::string& script, const Argv& arguments) const {
  const Outcome outcome = run(Argv{"sh", "-ec", script, "sh"} + arguments, in_directory());
  EXPECT_EQ(outcome.exit_status, 0) << script << outcome;
}

std::string ProfileTest::build(const std::string& source, const std::string& flags) const {
  std::string program = dir / source.substr(0, source.find('.'));
  shell(fmt::format(R"({} "$1" -o "$2" {})", source.ends_with(".cpp") ? "g++" : "gcc", flags),
        {source_path("tests/frontend/profile/programs/" + source), program});
  return program;
}

}  // namespace skidless::test
