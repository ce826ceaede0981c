// Large programs give the same output and status as natively.
#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

class RealPrograms : public StatTest {
 protected:
  void expect_output(const Argv& command, const std::string& part, int status = 0) {
    const Outcome native = expect_as_native(command, {.directory = dir.path()});
    EXPECT_THAT(native.out, HasSubstr(part));
    EXPECT_EQ(native.exit_status, status) << native.err;
    EXPECT_GT(instructions(), 10'000);
  }
  void prepare(const std::string& script) {
    ASSERT_EQ(run(shell(script), {.directory = dir.path()}).exit_status, 0);
  }
};

TEST_F(RealPrograms, Bash) {
  expect_output(
      {"bash", "-c",
       "trap 'echo bye' EXIT; seq 5000 | sort -r | head -3 | tr '\\n' +; cat <(yes | head -1); exit 4"},
      "999+998+997+y\nbye", 4);
}

TEST_F(RealPrograms, MakeWithGxx) {
  dir.write(
      "a.cpp",
      "#include <cstdio>\nint b(); int main() { try { b(); } catch (int n) { printf(\"caught %d\", n); } }");
  dir.write("b.cpp", "int b() { throw 7; }");
  dir.write("Makefile", "run: a.o b.o\n\tg++ -o ab $^ && ./ab && cksum ab\n");
  expect_output({"make", "-s", "-B", "-j2"}, "caught 7");
}

TEST_F(RealPrograms, Python) {
  expect_output({"/usr/bin/python3", "-c", R"(
import concurrent.futures as futures, hashlib, subprocess
with futures.ThreadPoolExecutor(4) as pool:
    print(list(pool.map(lambda n: hashlib.sha256(bytes(n)).hexdigest()[:4], range(8))))
print(subprocess.check_output(["echo", "child"]))
)"},
                "b'child");
}

TEST_F(RealPrograms, Node) {
  expect_output({"node", "-e",
                 "let s = 0; for (let i = 0; i < 7e6; i++) s += i % 7; setTimeout(() => console.log(s), 1)"},
                "21000000");
}

TEST_F(RealPrograms, Java) {
  dir.write("Sum.java", R"(public class Sum { public static void main(String[] none) {
      long sum = 0;
      for (int i = 0; i < 7000000; i++) try { sum += (i % 500000 == 0 ? null : "ab").length(); } catch (NullPointerException e) {}
      System.gc();
      System.out.println(sum); } })");
  prepare("javac Sum.java");
  expect_output({"java", "-Xshare:auto", "Sum"}, "13999972");
}

TEST_F(RealPrograms, Go) {
  // The spinning goroutine can be stopped for the collector only by a signal.
  dir.write("spin.go", R"(package main
      import ("fmt"; "runtime")
      func main() {
        defer func() { fmt.Println(recover()) }()
        go func() { for {} }()
        results := make(chan int)
        for i := 0; i < 8; i++ { go func(n int) { runtime.GC(); results <- n }(i) }
        sum := 0
        for i := 0; i < 8; i++ { sum += <-results }
        fmt.Println(sum)
        *(*int)(nil) = sum
      })");
  prepare("GOCACHE=$PWD/cache go build spin.go");
  expect_output({"./spin"}, "28\nruntime error");
}

TEST_F(RealPrograms, StaticBusybox) {
  expect_output({"busybox", "sh", "-c", "seq 100 | gzip | gunzip | awk '{ s += $1 } END { print s }'"},
                "5050");
}

TEST_F(RealPrograms, Musl) {
  dir.write("m.c",
            "#include <pthread.h>\n#include <stdio.h>\nvoid* f(void* p) { puts(p); return 0; }\n"
            "int main() { pthread_t t; pthread_create(&t, 0, f, \"musl\"); return pthread_join(t, 0); }");
  prepare("musl-gcc m.c -o dynamic && musl-gcc -static m.c -o static");
  expect_output(shell("./dynamic && ./static"), "musl\nmusl");
}

TEST_F(RealPrograms, AddressSanitizer) {
  const std::string program = dir.compile("asan", R"(
      #include <stdlib.h>
      int main(int argc, char** argv) {
        char* volatile block = malloc(8);
        if (argc == 1) free(block);
        if (argc == 2) block[8] = 1;
        block = 0;
      })",
                                          "-O0 -fsanitize=address");
  expect_output(
      shell(
          R"(for extra in '' a 'a b'; do "$1" $extra 2>log; echo $?; grep -o 'SUMMARY: [^ ]* [^ ]*' log; done; true)",
          {program}),
      "0\n1\nSUMMARY: AddressSanitizer: heap-buffer-overflow\n");
}

// The only pointer is in a frame far below where the thread last needed the runtime.
TEST_F(RealPrograms, LeakSanitizerSeesTheStackOfABlockedThread) {
  const std::string program = dir.compile("lsan", R"(
      #include <pthread.h>
      #include <stdlib.h>
      #include <sys/syscall.h>
      #include <unistd.h>
      int ends[2];
      volatile int laps;
      void* volatile handed;
      void hold(void) {
        void* volatile frame[2048];
        char byte;
        frame[0] = handed, handed = 0, laps++;
        syscall(SYS_read, ends[0], &byte, 1);
        handed = frame[0];
      }
      void* work(void* unused) { for (;;) hold(), syscall(SYS_umask, 022); }
      void hand_over(void) { handed = malloc(8); }
      void clear_stack(void) { volatile char zeros[8192] = {0}; }
      int main(void) {
        pthread_t thread;
        if (pipe(ends) != 0 || write(ends[1], "123", 3) != 3) return 2;
        hand_over(), clear_stack();
        pthread_create(&thread, 0, work, 0);
        while (laps < 4) usleep(1000);
        usleep(20000);
        return write(1, "done", 4) != 4;
      })",
                                          "-O0 -fsanitize=address");
  expect_output({program}, "done");
}

TEST_F(RealPrograms, CPythonsOwnTestOfMmap) {
  expect_output(shell("/usr/bin/python3 -m test test_mmap | grep -i result"), "SUCCESS");
}

}  // namespace
}  // namespace skidless::test
