#pragma once

#include "frontend/cli/stat_test.h"

namespace skidless::test {

class HermeticTest : public StatTest {
 protected:
  Argv hermetic(const Argv& command, const Argv& options = {}) const {
    return counted(command, Argv{"--hermetic"} + options);
  }
  Outcome run_here(const Argv& command) const { return run(command, {.directory = dir.path()}); }

  // Builds one of tests/runtime/tools/hermetic/programs.
  std::string program(std::string_view name, std::string_view flags = "") const {
    return dir.compile(
        name, read_file(source_path(fmt::format("tests/runtime/tools/hermetic/programs/{}.c", name))),
        fmt::format("-w -pthread -D_GNU_SOURCE -I{} {}", source_path("tests/runtime/guest/programs"), flags));
  }
};

inline Argv python(const std::string& script) { return {"/usr/bin/python3", "-B", "-c", script}; }

}  // namespace skidless::test
