// The real kernel says what each program in programs/ should print.
#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

class AsNative : public StatTest, public testing::WithParamInterface<const char*> {};

TEST_P(AsNative, PrintsTheSame) {
  const std::string directory = source_path("tests/runtime/guest/programs");
  const std::string program =
      dir.compile(GetParam(), read_file(fmt::format("{}/{}.c", directory, GetParam())),
                  fmt::format("-w -pthread -D_GNU_SOURCE -I{}", directory));
  const Outcome native = expect_as_native({program}, {.directory = dir.path()});
  EXPECT_EQ(native.exit_status, 0);
  EXPECT_GE(std::ranges::count(native.out, '\n'), 10);
}

INSTANTIATE_TEST_SUITE_P(Programs, AsNative,
                         testing::Values("descriptors", "direct_calls", "exceptions", "exec_cases",
                                         "forwarders", "mappings", "odd_entries", "seccomp",
                                         "signal_settings"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace skidless::test
