// The virtual files of /proc and /sys. tests/faults has the routes that lead to them.
#include "runtime/tools/hermetic/hermetic_test.h"

namespace skidless::test {
namespace {

using Overlay = HermeticTest;

TEST_F(Overlay, CpuInfoAgreesWithCpuidForEveryModel) {
  const std::string identity =
      dir.compile("identity", read_file(source_path("tests/faults/run/cpuinfo_identity.c")));
  const std::string flags =
      dir.compile("flags", read_file(source_path("tests/faults/portable/cpuinfo_flags.c")));
  for (const Argv& mode :
       {Argv{"run", "--cpu-model", "skylake"}, Argv{"run", "--cpu-model", "zen3"},
        Argv{"run", "--hermetic", "--cpus", "3"}, Argv{"record", "--cpu", "portable", "-o", dir / "trace"}}) {
    EXPECT_EQ(run(skidless(mode) + Argv{"--"} + shell(R"("$1" && "$2")", {identity, flags})).out, "ok\nok\n")
        << mode[2];
  }
}

TEST_F(Overlay, HiddenFilesAreHiddenFromEveryCall) {
  const Outcome outcome = run_here(hermetic(python(R"(
import os
os.symlink("/sys/devices/system/node", "nodes")
os.chdir("/sys/devices/system")
for path in "node", "cpu/cpu0", "../../fs/cgroup", "/proc/thread-self/cgroup", "//proc/2/stat", os.environ["HERE"] + "/nodes":
    for call in os.stat, os.statvfs, os.chdir, os.listxattr, lambda path: os.open(path, os.O_PATH):
        try: print(path, call(path))
        except FileNotFoundError: pass
    if os.access(path, os.F_OK): print(path)
print("node" in os.listdir(), sorted(os.listdir("cpu")), [name for name in os.listdir("/proc") if name.isdigit()])
)"),
                                            {"--env", "HERE=" + dir.path()}));
  EXPECT_EQ(outcome, (Outcome{0, 0, "False ['online', 'possible', 'present'] ['5000000', '5000003']\n"}));
}

TEST_F(Overlay, AProcessLooksTheSameInEveryRun) {
  const Argv look = hermetic(shell(R"(
    sleep 9 & sleep 1; cd /proc/$!
    cat stat statm status limits task/$!/stat /proc/$$/task/$$/children /proc/self/smaps; /bin/pwd
    echo | readlink /proc/self/fd/0 /proc/self/cwd /proc/self/ns/uts; echo | cat /proc/self/fdinfo/0)"));
  const Outcome first = run(look);
  EXPECT_THAT(first.out, testing::StartsWith("5000004 (sleep) S 5000003 5000001 5000002 "));
  EXPECT_THAT(first.out, HasSubstr("\n/proc/5000004\npipe:["));
  EXPECT_EQ(first.err, "");
  EXPECT_EQ(run(look), first);
}

}  // namespace
}  // namespace skidless::test
