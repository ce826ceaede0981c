#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "support/files.h"
#include "support/process.h"

namespace skidless::test {

using nlohmann::json;
using testing::HasSubstr;

inline Argv skidless(const Argv& arguments) { return Argv{skidless_path()} + arguments; }
inline Argv shell(const std::string& script, const Argv& arguments = {}) {
  return Argv{"sh", "-c", script, "sh"} + arguments;
}

class StatTest : public testing::Test {
 protected:
  // `command` under skidless, in a way that leaves stdout and stderr to it.
  Argv counted(const Argv& command, const Argv& options = {}) const {
    return skidless({"stat", "--json", "-o", report_path}) + options + Argv{"--"} + command;
  }
  json report() const { return json::parse(read_file(report_path)); }
  uint64_t instructions() const { return report().at("counts").at("instructions"); }

  // Returns the native outcome, so that a test can show that it reached its case.
  Outcome expect_as_native(const Argv& command, const RunOptions& options = {}) const {
    Outcome native = run(command, options);
    EXPECT_EQ(run(counted(command), options), native);
    return native;
  }

  TempDir dir;
  const std::string report_path = dir / "report.json";
};

}  // namespace skidless::test
