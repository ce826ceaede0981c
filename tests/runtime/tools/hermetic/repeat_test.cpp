// Real programs give one count and one output, whatever the caller's environment, CPUs and load.
#include <sched.h>

#include "runtime/tools/hermetic/hermetic_test.h"

namespace skidless::test {
namespace {

void keep_to_one_cpu() {
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
}

class Repeats : public HermeticTest {
 protected:
  // SKIDLESS_RUNS asks for more than the three that CI has time for. Returns the output.
  std::string expect_one_count(const Argv& command, const Argv& options = {},
                               const std::string& reset = ":") {
    const char* wanted = std::getenv("SKIDLESS_RUNS");
    Outcome first;
    json counts;
    for (int i = 0; i < (wanted != nullptr ? std::stoi(wanted) : 3); i++) {
      run_here(shell(reset));
      RunOptions varied{.directory = dir.path()};
      varied.environment = {"PATH=/usr/bin:/bin"};
      for (int more = 0; more < i * 17; more++) varied.environment->push_back(fmt::format("EXTRA{}=x", more));
      if (i % 3 == 1) varied.prepare = keep_to_one_cpu;
      std::optional<Process> load;
      if (i % 3 == 2) load.emplace(shell("while :; do :; done"));

      const Outcome outcome = run(hermetic(command, options), varied);
      if (i == 0) {
        first = outcome;
        counts = report().at("counts");
      }
      EXPECT_EQ(outcome, first) << "in run " << i;
      EXPECT_EQ(report().at("counts"), counts) << "in run " << i;
    }
    EXPECT_EQ(first.exit_status, 0) << first;
    EXPECT_EQ(report().at("complete"), true);
    return first.out;
  }
};

TEST_F(Repeats, Sort) {
  run_here(shell("seq 30000 | shuf > lines"));
  EXPECT_THAT(expect_one_count({"sort", "-n", "lines"}, {"--cpus", "4"}), testing::StartsWith("1\n2\n3\n"));
}

TEST_F(Repeats, PythonWithDictionariesAndThreads) {
  EXPECT_THAT(expect_one_count(python(R"(
import os, random, threading, time
shared = {}
def fill(step):
    for i in range(20000): shared[str(i * step)] = i
threads = [threading.Thread(target=fill, args=(step,)) for step in (1, 2, 3)]
for thread in threads: thread.start()
for thread in threads: thread.join()
print(len(shared), list(shared)[30000], list({"a", "b", "c"}), random.random(), os.getpid(), time.time(), id(shared))
)")),
              testing::StartsWith("40000 "));
}

TEST_F(Repeats, TheCoreNumberOnEachCoreOfTheHost) {
  const std::string source = source_path("tests/faults/run/instructions_agree_with_cpuid.c");
  ASSERT_EQ(run_here({"cc", "-O2", source, "-o", "agree"}).exit_status, 0);
  cpu_set_t allowed{};
  ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  for (int core = 0; core < CPU_SETSIZE; core++) {
    if (!CPU_ISSET(core, &allowed)) continue;
    Argv pinned = hermetic({"./agree"});
    pinned.insert(pinned.begin(), {"taskset", "--cpu-list", std::to_string(core)});
    EXPECT_EQ(run_here(pinned).out, "ok\n") << "on core " << core;
  }
}

TEST_F(Repeats, Gxx) {
  dir.write("a.cpp", "#include <utility>\nint main() { return std::pair(1, 0).second; }");
  expect_one_count({"g++", "-O1", "a.cpp", "-o", "a"}, {}, "rm -f a");
}

TEST_F(Repeats, BashPipeline) {
  const std::string script =
      "seq 50000 | sed s/1/x/ | sort -r | head -1; cat <(yes | head -1); echo $RANDOM $$; ls -f /usr";
  EXPECT_THAT(expect_one_count({"bash", "-c", script}), testing::StartsWith("x9999\ny\n"));
}

TEST_F(Repeats, ParallelMake) {
  dir.write("src/a.c", "int b(void), c(void); int main(void) { return b() - c(); }");
  dir.write("src/b.c", "int b(void) { return 7; }");
  dir.write("src/c.c", "int c(void) { return 7; }");
  dir.write("src/Makefile", "abc: a.o b.o c.o\n\tcc -o $@ $^ && ./$@ && echo built\n");
  EXPECT_THAT(expect_one_count({"make", "-j2", "-C", "src"}, {}, "rm -f src/abc src/*.o"),
              HasSubstr("\nbuilt\n"));
}

TEST_F(Repeats, RaceUnderATimer) {
  EXPECT_THAT(expect_one_count({program("race")}), HasSubstr("updates were lost"));
}

TEST_F(Repeats, Go) {
  dir.write("maps.go", R"(package main
import ("fmt"; "sync"; "time")
func main() {
  var group sync.WaitGroup
  var lock sync.Mutex
  texts := map[int]string{}
  for step := 1; step <= 3; step++ {
    group.Add(1)
    go func(step int) {
      defer group.Done()
      for i := 0; i < 20000; i++ { lock.Lock(); texts[i*step] = fmt.Sprint(i); lock.Unlock() }
    }(step)
  }
  group.Wait()
  time.Sleep(time.Minute)
  for key, text := range texts { fmt.Println(len(texts), key, text); break }
})");
  ASSERT_EQ(run_here(shell("GOCACHE=$PWD/cache go build maps.go")).exit_status, 0);
  EXPECT_THAT(expect_one_count({"./maps"}, {"--cpus", "4"}), testing::StartsWith("40000 "));
}

TEST_F(Repeats, Node) {
  const std::string script =
      "let s = 0; for (let i = 0; i < 7e6; i++) s += i % 7;"
      "setTimeout(() => require('fs').readdir('/usr', () => console.log(s, Math.random(), Date.now())), "
      "3600e3)";
  EXPECT_THAT(expect_one_count({"node", "-e", script}), testing::StartsWith("21000000 "));
}

TEST_F(Repeats, Java) {
  dir.write("Maps.java",
            "public class Maps { public static void main(String[] args) {"
            "var map = new java.util.HashMap<Object, Integer>(); for (int i = 0; i < 100000; i++) "
            "map.put(new Object(), i);"
            "System.out.println(map.size()); System.out.println(map.values().iterator().next()); } }");
  ASSERT_EQ(run_here({"javac", "Maps.java"}).exit_status, 0);
  // Otherwise the JVM looks through /tmp/hsperfdata_USER, which is input.
  EXPECT_THAT(expect_one_count({"java", "-XX:-UsePerfData", "Maps"}, {"--cpus", "2"}),
              testing::StartsWith("100000\n"));
}

TEST_F(Repeats, TheCallsThatWait) { expect_one_count({program("waits")}, {}, "rm -rf directory fifo lock"); }

}  // namespace
}  // namespace skidless::test
