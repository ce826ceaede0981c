#include <filesystem>
#include <regex>

#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

constexpr const char* kCrasher = R"(#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
volatile int started;
void* spinner(void* unused) { asm volatile("mov $0x1234, %%r11; lock incl %0; 1: jmp 1b" : "+m"(started) : : "r11"); }
void* sleeper(void* unused) { pause(); }
void crasher(int aborts) {
  if (aborts) abort();
  asm volatile("mov $0x77, %r11; movq %r11, %xmm5; movb $0, 8");
}
int main(int count, char** arguments) {
  pthread_t thread;
  pthread_create(&thread, 0, sleeper, 0);
  pthread_create(&thread, 0, spinner, 0);
  while (!started) continue;
  usleep(200000);
  crasher(count > 1);
})";

class CoreDump : public StatTest {
 protected:
  // What gdb says of the core, without addresses. Empty if there is none here.
  std::string core_of(const Argv& command) const {
    run(shell(R"(rm -f core*; ulimit -c unlimited && exec "$@")", command), {.directory = dir.path()});
    const Outcome shown = run(
        shell(
            R"(exec gdb -q -batch -ex 'echo shown\n' -ex 'thread apply all -q bt 1' -ex bt "$@" crasher core*)",
            {"-ex", "p $_siginfo.si_signo", "-ex", "x/i $pc", "-ex",
             "thread apply all -q -s p/x unused ? 0 : $r11 == 0x1234", "-ex", "p $xmm5.v2_int64[0] == 0x77"}),
        {.directory = dir.path()});
    if (shown.out.find("terminated with signal") == std::string::npos) return "";
    const std::string text = std::regex_replace(shown.out.substr(shown.out.find("shown\n")),
                                                std::regex("warning: .*\n|0x[0-9a-f]{5,}|\\$[0-9]+ ="), "_");
    // The kernel lists the threads in any order.
    return run({"sort"}, {.input = text}).out;
  }
};

TEST_F(CoreDump, HasTheGuestsThreadsAndRegisters) {
  const std::string program = dir.compile("crasher", kCrasher, "-g -w -pthread");
  for (const Argv& command : {Argv{program}, Argv{program, "abort"}}) {
    const std::string native = core_of(command);
    if (native.empty()) GTEST_SKIP() << "this machine writes no core to the working directory";
    EXPECT_THAT(native, HasSubstr("spinner"));
    EXPECT_EQ(core_of(counted(command)), native);
    EXPECT_EQ(report().at("approximate"), false);
    EXPECT_EQ(core_of(skidless({"run"}) + command), native);
  }
}

}  // namespace
}  // namespace skidless::test
