#include "common/counts/event.h"
#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

using CommandLine = StatTest;

TEST_F(CommandLine, PrintsVersionAndHelpOnStdout) {
  const Outcome version = run(skidless({"--version"}));
  EXPECT_EQ(version.exit_status, 0);
  EXPECT_THAT(version.out, testing::MatchesRegex("skidless [0-9]+\\.[0-9]+\\.[0-9]+\n"));
  EXPECT_THAT(run(skidless({"--help"})).out, testing::AllOf(HasSubstr("stat"), HasSubstr("list")));
  const Outcome help = run(skidless({"stat", "--help"}));
  EXPECT_EQ(help.exit_status, 0);
  EXPECT_THAT(help.out, HasSubstr("--per-thread"));
}

TEST_F(CommandLine, ListDescribesEveryEvent) {
  const Outcome list = run(skidless({"list"}));
  EXPECT_EQ(list.exit_status, 0);
  for (const counts::EventInfo& event : counts::all_events()) {
    EXPECT_THAT(list.out, HasSubstr(std::string(event.name)));
    EXPECT_THAT(list.out, HasSubstr(std::string(event.description)));
  }
  EXPECT_EQ(run(shell("\"$@\" >/dev/full", skidless({"list"}))).exit_status, 125);
}

TEST_F(CommandLine, MistakesExit125BeforeTheProgramStarts) {
  const std::vector<std::pair<Argv, std::string>> mistakes{
      {{}, "no subcommand"},
      {{"stats", "echo"}, "no subcommand 'stats'"},
      {{"list", "echo"}, "'echo' is not expected"},
      {{"stat"}, "no program"},
      {{"stat", "--"}, "no program"},
      {{"stat", "-e"}, "--event"},
      {{"stat", "--per-core", "echo"}, "no option '--per-core'"},
      {{"stat", "-e", "brnches", "echo"}, "did you mean 'branches'?"},
      {{"stat", "-e", "", "echo"}, "an event name is missing"},
      {{"stat", "--json", "-x,", "echo"}, "both --json and -x"},
      {{"stat", "-x", "", "echo"}, "cannot separate"},
      {{"stat", "-x", "\"", "echo"}, "cannot separate"},
      {{"stat", "--code-cache", "127K", "echo"}, "out of range"},
      {{"stat", "--code-cache", "193M", "echo"}, "out of range"},
      {{"stat", "--code-cache", "1MB", "echo"}, "128K to 192M"},
      {{"stat", "--code-cache", "17592186044417M", "echo"}, "128K to 192M"},
      {{"stat", "-o", dir / "no/such", "echo"}, "No such file"},
      {{"stat", "-o", dir.path(), "echo"}, "Is a directory"},
      {{"stat", "-o", "", "echo"}, "cannot write"},
  };
  for (const auto& [arguments, complaint] : mistakes) {
    SCOPED_TRACE(testing::PrintToString(arguments));
    const Outcome outcome = run(skidless(arguments));
    EXPECT_EQ(outcome.exit_status, 125);
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, testing::AllOf(HasSubstr(complaint), HasSubstr("cause:"), HasSubstr("remedy:")));
  }
}

TEST_F(CommandLine, AllAfterTheProgramBelongsToIt) {
  const Argv command{"printf", "<%s>",  "-e", "--json", "--help", "--",
                     "",       "[a,b]", "[]", "list",   "++",     "\xff"};
  const std::string native = run(command).out;
  EXPECT_EQ(run(skidless({"stat", "-e", "calls"}) + command).out, native);
  EXPECT_EQ(run(skidless({"stat", "-e", "calls", "--"}) + command).out, native);
}

TEST_F(CommandLine, AProgramMayBeNamedLikeASubcommandOrAnOption) {
  const RunOptions options{.environment = {{"PATH=" + dir.path()}}};
  for (const char* name : {"list", "stat", "--json"}) dir.write(name, "#!/bin/sh\necho ran\n", 0755);
  EXPECT_EQ(run(skidless({"stat", "list"}), options).out, "ran\n");
  EXPECT_EQ(run(skidless({"stat", "stat"}), options).out, "ran\n");
  EXPECT_EQ(run(skidless({"stat", "--", "--json"}), options).out, "ran\n");
}

TEST_F(CommandLine, TheCodeCachesSizeChangesNoCount) {
  const Argv command{dir.compile("hello", "#include <stdio.h>\nint main() { puts(\"hello\"); }", "-static")};
  ASSERT_EQ(run(counted(command)).out, "hello\n");
  const uint64_t by_default = instructions();
  for (const char* size : {"128K", "131073", "192m"}) {
    EXPECT_EQ(run(counted(command, {"--code-cache", size})).out, "hello\n") << size;
    EXPECT_EQ(instructions(), by_default) << size;
  }
}

}  // namespace
}  // namespace skidless::test
