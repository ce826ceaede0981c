// The count does not depend on the host's CPU.
#include <gnu/libc-version.h>

#include <csignal>
#include <filesystem>

#include "common/cpuid/extensions.h"
#include "runtime/tools/hermetic/hermetic_test.h"

namespace skidless::test {
namespace {

class PortableCpu : public HermeticTest {
 protected:
  // The same command, with the runtime of other_host.cpp.
  Argv on_other_host(Argv command) const {
    namespace fs = std::filesystem;
    if (fs::create_directory(dir / "bin")) {
      fs::copy_file(skidless_path(), dir / "bin/skidless");
      fs::create_directory_symlink(SKIDLESS_OTHER_HOST "/libexec", dir / "libexec");
    }
    command[0] = dir / "bin/skidless";
    return command;
  }
  uint64_t count(const Argv& command) const {
    EXPECT_EQ(run(command).exit_status, 0);
    return instructions();
  }
};

TEST_F(PortableCpu, AnotherHostMovesAPlainCountButNoHermeticOne) {
  for (const char* linking : {"-static", ""}) {
    const Argv strings{program("strings", fmt::format("-O1 -fno-builtin {}", linking))};
    EXPECT_GT(count(on_other_host(counted(strings))), count(counted(strings)) + 10'000);
    EXPECT_EQ(count(on_other_host(hermetic(strings))), count(hermetic(strings)));
  }
}

// The program prints how many instructions it spent on its strings. Every host must give this number.
TEST_F(PortableCpu, GlibcChoosesTheSameStringFunctionsEverywhere) {
  if (std::string_view(gnu_get_libc_version()) != "2.36" || __GNUC__ != 12)
    GTEST_SKIP() << "the count is Debian 12's";
  EXPECT_EQ(run(hermetic({program("strings", "-O1 -fno-builtin -static")})).out, "10797810\n");
}

TEST_F(PortableCpu, SavesItsStateInOneForm) {
  EXPECT_EQ(
      run(hermetic({program("vector_state", "-mavx2 -mxsave -mfxsr")})).out,
      "x86-64-v3 1, avx512f 0, xcr0 7, second-level cache 262144, least signal stack 1776\n"
      "xsave: components 7, control 0x37f, last instruction 0, mask 0xffff, ymm5 1 to 4, written up to 832\n"
      "xsave of SSE alone: components 2, written up to 520\n"
      "fxsave: last instruction 0, written up to 416\n"
      "fnstenv: last instruction 0\n"
      "restored: ymm5 1 to 4\n"
      "frame: size 832, components 7\n"
      "fault at the guard page 1, misaligned 1\n");
}

TEST_F(PortableCpu, HasNoAvx512) {
  EXPECT_EQ(run(hermetic({dir.assemble("wide", "vpxord %zmm1, %zmm1, %zmm1; hlt")})).signal, SIGILL);
}

TEST_F(PortableCpu, ExtensionsHaveTheKernelsNames) {
  const std::string facts = read_file("/proc/cpuinfo");
  for (const std::string& name : x86::shown_extensions(true)) EXPECT_THAT(facts, HasSubstr(" " + name));
  EXPECT_THAT(x86::shown_extensions(false), testing::IsSupersetOf(x86::shown_extensions(true)));
  EXPECT_THAT(x86::shown_extensions(true), testing::Contains("avx2"));
  EXPECT_THAT(x86::missing_extensions(std::vector<std::string>{"avx2", "avx2048"}),
              testing::ElementsAre("avx2048"));
}

}  // namespace
}  // namespace skidless::test
