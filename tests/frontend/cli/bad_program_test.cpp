#include <elf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

namespace fs = std::filesystem;

class BadProgram : public StatTest {
 protected:
  void expect_no_start(const std::string& program, int status, const RunOptions& options = {}) const {
    SCOPED_TRACE(program);
    const Outcome outcome = run(counted({program}), options);
    EXPECT_EQ(outcome.exit_status, status);
    EXPECT_THAT(outcome.err, testing::AllOf(testing::StartsWith("skidless: "), HasSubstr(program)));
    EXPECT_FALSE(fs::exists(report_path));
  }

  void expect_uncounted(const Argv& command, const std::string& name, const std::string& reason) const {
    expect_as_native(command);
    const json uncounted = report().at("uncounted");
    ASSERT_EQ(uncounted.size(), 1U) << uncounted;
    EXPECT_THAT(uncounted[0].at("subject").get<std::string>(), HasSubstr(name));
    EXPECT_THAT(uncounted[0].at("reason").get<std::string>(), HasSubstr(reason));
    EXPECT_EQ(report().at("complete"), false);
    EXPECT_THAT(run(skidless({"stat"}) + command).err, testing::ContainsRegex("not counted: .*" + name));
  }

  // A command whose program belongs to another user.
  Argv setuid_command() const {
    if (geteuid() != 0) return {"/bin/su", "--version"};
    constexpr uid_t kNobody = 65534;
    const std::string program = dir.write("id", read_file("/usr/bin/id"));
    EXPECT_EQ(chown(program.c_str(), kNobody, kNobody), 0);
    EXPECT_EQ(chmod(program.c_str(), 04755), 0);
    return {program, "-u"};
  }
};

TEST_F(BadProgram, AMissingOneExits127) {
  expect_no_start("no-such-program", 127);
  expect_no_start(dir / "absent", 127);
  expect_no_start("", 127);
  expect_no_start(dir.write("script", "#!/no/such/interpreter\n", 0755), 127);
}

TEST_F(BadProgram, OneThatCannotBeExecutedExits126) {
  expect_no_start(dir.write("data", "echo\n"), 126);
  expect_no_start("data", 126, {.environment = {{"PATH=" + dir.path()}}});
  expect_no_start(dir.path(), 126);
}

TEST_F(BadProgram, ATruncatedElfExits125) {
  const std::string whole = read_file("/bin/true");
  for (const size_t length : {20UL, sizeof(Elf64_Ehdr), whole.size() / 4}) {
    expect_no_start(dir.write(fmt::format("first-{}", length), whole.substr(0, length), 0755), 125);
  }
}

TEST_F(BadProgram, AForeignElfExits125) {
  std::string image = read_file("/bin/true");
  image[offsetof(Elf64_Ehdr, e_machine)] = EM_IA_64;  // no emulator claims it through binfmt_misc
  expect_no_start(dir.write("foreign", image, 0755), 125);
}

TEST_F(BadProgram, AnInvalidInstructionGetsItsSigill) {
  for (const char* invalid : {"ud2", ".byte 0x06"}) {
    EXPECT_EQ(expect_as_native({dir.assemble("invalid", fmt::format("nop; nop; {}", invalid))}).signal,
              SIGILL);
    EXPECT_EQ(instructions(), 2U);
    EXPECT_EQ(report().at("signal"), SIGILL);
  }
}

TEST_F(BadProgram, ASetuidOneRunsAndIsNamedAsUncounted) {
  const Argv command = setuid_command();
  if ((fs::status(command[0]).permissions() & fs::perms::set_uid) == fs::perms::none) {
    GTEST_SKIP() << command[0] << " is not setuid here";
  }
  const std::string name = fs::path(command[0]).filename();
  expect_uncounted(command, name, "setuid");
  expect_uncounted(shell("\"$@\"; echo $?", command), name, "setuid");
  EXPECT_GT(instructions(), 0U);
}

TEST_F(BadProgram, A32BitOneRunsAndIsNamedAsUncounted) {
  const Argv command{dir.assemble("narrow", "mov $1, %eax; mov $7, %ebx; int $0x80", "-m32")};
  if (run(command).exit_status != 7) GTEST_SKIP() << "this kernel runs no 32-bit programs";
  expect_uncounted(command, "narrow", "32-bit");
}

TEST_F(BadProgram, AMissingRuntimeExits125) {
  const std::string alone = dir.write("bin/skidless", read_file(skidless_path()), 0755);
  const Outcome missing = run({alone, "stat", "true"});
  EXPECT_EQ(missing.exit_status, 125);
  EXPECT_THAT(missing.err, HasSubstr("cannot open the runtime"));

  dir.write("libexec/skidless/skidless-runtime", "");
  const Outcome unusable = run({alone, "stat", "true"});
  EXPECT_EQ(unusable.exit_status, 125);
  EXPECT_THAT(unusable.err, HasSubstr("cannot start the runtime"));
}

}  // namespace
}  // namespace skidless::test
