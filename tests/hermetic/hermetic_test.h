#pragma once

#include "cli/stat_test.h"

namespace skidless::test {

class HermeticTest : public StatTest {
 protected:
  Argv hermetic(const Argv& command, const Argv& options = {}) const {
    return counted(command, Argv{"--hermetic"} + options);
  }
  Outcome run_here(const Argv& command) const { return run(command, {.directory = dir.path()}); }

  // Builds one of tests/hermetic/programs.
  std::string program(std::string_view name, std::string_view flags = "") const {
    return dir.compile(
        name, read_file(source_path(fmt::format("tests/hermetic/programs/{}.c", name))),
        fmt::format("-w -pthread -D_GNU_SOURCE -I{} {}", source_path("tests/guest/programs"), flags));
  }
};

inline Argv python(const std::string& script) { return {"/usr/bin/python3", "-B", "-c", script}; }

}  // namespace skidless::test
