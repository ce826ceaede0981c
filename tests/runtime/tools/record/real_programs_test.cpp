// Large programs replay. `--gtest_repeat=20` makes that twenty recordings of each.
#include "runtime/tools/record/record_test.h"

namespace skidless::test {
namespace {

class RealReplay : public RecordTest {
 protected:
  void expect_output(const Argv& command, const std::string& part) {
    const Outcome recorded = expect_replays(command);
    EXPECT_THAT(recorded.out, HasSubstr(part));
    EXPECT_EQ(recorded.exit_status, 0) << recorded.err;
  }
  void prepare(const std::string& script) {
    ASSERT_EQ(run(shell(script), {.directory = dir.path()}).exit_status, 0);
  }
};

TEST_F(RealReplay, PythonWithThreadsAndATimer) {
  expect_output({"/usr/bin/python3", "-c", R"(
import signal, threading, time
ticks, seen = [], []
signal.signal(signal.SIGALRM, lambda *_: ticks.append(len(seen)))
signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
def work(n):
    for i in range(60000):
        if i % 5000 == 0: seen.append(n)
threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
[t.start() for t in threads], [t.join() for t in threads]
signal.setitimer(signal.ITIMER_REAL, 0)
print(len(seen), "marks", seen, ticks, time.time(), hash("text"))
)"},
                "48 marks");
}

TEST_F(RealReplay, NodeWithAJitLoopEndedByATimeout) {
  expect_output({"node", "-e", R"(
      let laps = 0;
      globalThis.spin = () => { for (;;) laps++; };
      try { require("vm").runInThisContext('spin()', {timeout: 200}); }
      catch (error) { console.log(error.code, laps, Math.random()); })"},
                "ERR_SCRIPT_EXECUTION_TIMEOUT");
}

TEST_F(RealReplay, Java) {
  dir.write("Race.java", R"(public class Race { static int total;
      public static void main(String[] none) throws Exception {
        Runnable add = new Runnable() { public void run() { for (int i = 0; i < 300000; i++) total += new int[i % 9].length; } };
        Thread other = new Thread(add);
        other.start(); add.run(); other.join();
        System.gc();
        System.out.print("total "); System.out.println(total ^ System.nanoTime()); } })");
  prepare("javac -J-XX:TieredStopAtLevel=1 Race.java");
  expect_output({"java", "Race"}, "total ");
}

TEST_F(RealReplay, Go) {
  dir.write("race.go", R"(package main
      import ("runtime"; "time")
      func main() {
        laps := 0
        go func() { for { laps++ } }()
        results := make(chan int)
        for i := 0; i < 8; i++ { go func(n int) { runtime.GC(); results <- n }(i) }
        for i := 0; i < 8; i++ { print(<-results, " ") }
        for key := range map[int]bool{1: true, 2: true, 3: true} { print(key) }
        println(" done", laps, time.Now().UnixNano())
      })");
  prepare("GOCACHE=${GOCACHE:-$PWD/cache} go build race.go");
  expect_output(shell("./race 2>&1"), " done ");
}

TEST_F(RealReplay, Make) {
  for (const char* name : {"a", "b"})
    dir.write(fmt::format("{}.c", name), fmt::format("int {}() {{ return 1; }}", name));
  dir.write("m.c", "int a(), b(); int main() { return a() - b(); }");
  dir.write("Makefile", "run: a.o b.o m.o\n\tcc -o ab $^ && ./ab && echo linked\n");
  expect_output({"make", "-j2"}, "\nlinked");
}

TEST_F(RealReplay, BashPipeline) {
  expect_output(
      {"bash", "-c", "seq 5000 | shuf | head -3; yes | head -1; cat <(date +%N); echo $RANDOM $$ end"},
      " end");
}

TEST_F(RealReplay, Git) {
  expect_output(
      shell("export HOME=$PWD; git init -q r; cd r; date +%N >a; git add a;"
            "git -c user.name=a -c user.email=a@b.example commit -qm subject; git repack -q; git log -p"),
      "    subject");
}

TEST_F(RealReplay, SqliteOnAFile) {
  expect_output({"sqlite3", "data.db",
                 "pragma journal_mode=wal; pragma mmap_size=1000000; create table t(x);"
                 "insert into t select random() from generate_series(1, 5000); pragma wal_checkpoint;"
                 "select count(*), max(x) from t"},
                "5000|");
}

TEST_F(RealReplay, LoopbackHttpServerAndClient) {
  dir.write("page", "served\n");
  dir.write("server.py", R"(
import http.server, subprocess
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
client = subprocess.Popen(["busybox", "wget", "-Y", "off", "-qO-", f"http://127.0.0.1:{server.server_port}/page"])
server.handle_request()
print(client.wait(), server.server_port)
)");
  expect_output({"/usr/bin/python3", "server.py"}, "served\n0 ");
}

}  // namespace
}  // namespace skidless::test
