// Saved code runs only where the guest has the very bytes that it was made from.
#include <fstream>

#include "common/saved_code/cache_test.h"

namespace skidless::test {
namespace {

using SavedCode = CacheTest;

// `answer` lies in none of the pages that name an entry.
constexpr std::string_view kLibrary = R"(
asm(".text; .fill 3 * 4096, 1, 0xcc; .globl answer; answer: mov $" VALUE ", %eax; ret; .fill 20 * 4096, 1, 0xcc");)";

constexpr std::string_view kPrelude = R"(
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
typedef int Answer(void);
static void* library;
static Answer* load(const char* path) { return dlsym(library = dlopen(path, RTLD_NOW), "answer"); }
static void* page_of(void* address) { return (void*)((long)address & -4096); }
)";

std::string library(const TempDir& dir, int value) {
  return dir.compile(fmt::format("lib{}.so", value), fmt::format("#define VALUE \"{}\"\n{}", value, kLibrary),
                     "-shared -Wl,--build-id=none");
}

std::string program(const TempDir& dir, std::string_view text) {
  return dir.compile("program", fmt::format("{}{}", kPrelude, text), "-pthread");
}

// Neither the file's identity nor its size or time changes.
void overwrite_in_place(const std::string& path, const std::string& with) {
  const auto time = fs::last_write_time(path);
  ASSERT_EQ(fs::file_size(path), fs::file_size(with));
  std::fstream(path, std::ios::in | std::ios::out | std::ios::binary) << read_file(with);
  fs::last_write_time(path, time);
}

TEST_F(SavedCode, IsMappedByTheNextRun) {
  EXPECT_FALSE(runs_saved_code());
  EXPECT_TRUE(runs_saved_code());
  EXPECT_FALSE(runs_saved_code({"--no-cache"}));
  EXPECT_FALSE(runs_saved_code({"--code-cache", "1M"}));
  EXPECT_FALSE(runs_saved_code({"-e", "loads"}));
  set_variable("SKIDLESS_CACHE=off");
  EXPECT_FALSE(runs_saved_code());
}

TEST_F(SavedCode, ServesAHermeticRunThatCannotTell) {
  const Argv command = shell(
      "cat /proc/$$/maps /proc/$$/smaps /proc/self/maps /proc/$$/status; ls /proc/$$/fd /proc/$$/map_files; "
      "ls /usr | sort");
  const Shown expected = result_of(command, {"--hermetic", "--no-cache"});
  EXPECT_TRUE(entries().empty());
  for (int i = 0; i < 3; i++) EXPECT_EQ(result_of(command, {"--hermetic"}), expected) << "run " << i;
  EXPECT_FALSE(entries().empty());
}

TEST_F(SavedCode, OfOneChildServesItsParentsLaterChildren) {
  const std::string server = program(dir, R"(
      #include <stdlib.h>
      int main(void) {
        for (int i = 0; i < 3; i++) {
          int status = 0, sum = 0;
          if (fork() == 0) {
            asm(".rept 3000; add $1, %0; jnz 1f; 1: call 2f; jmp 3f; 2: ret; 3: nop; .endr" : "+r"(sum));
            exit(sum != 3000);
          }
          if (wait(&status) < 0 || status != 0) return 1;
        }
        return system("ls -l /proc/$PPID/map_files | grep -q '[.]code'") != 0;
      })");
  EXPECT_EQ(run(skidless({"stat", "--no-cache", "--", server}), in_environment).exit_status, 1);
  EXPECT_EQ(run(skidless({"stat", "--", server}), in_environment).exit_status, 0);
}

// The code cache is always at the same addresses.
TEST_F(SavedCode, IsNotMadeOfTranslationsThatTheProgramHasOverwritten) {
  const std::string overwrites = program(dir, R"(
      #include <string.h>
      static __attribute__((noipa)) int answer(void) { return 0x1badcafe; }
      int main(int argc, char** argv) {
        printf("%x\n", answer());
        fflush(stdout);
        if (argc == 1) return 0;
        int overwritten = 0, zeros = open("/dev/zero", O_RDONLY);
        for (char* page = (char*)0x551070000000; page < (char*)0x551180000000; page += 4096) {
          unsigned char is_there = 0;
          char* at = mincore(page, 4096, &is_there) == 0 && is_there ? page : NULL;
          for (; at && (at = memmem(at, page + 4096 - at, "\xb8\xfe\xca\xad\x1b", 5)); at++)
            overwritten += read(zeros, at + 1, 1) == 1;
        }
        if (overwritten > 0 && argc == 3) execlp("true", "true", NULL);
        return overwritten == 0;
      })");
  for (const Argv& ending : {Argv{}, Argv{"exec"}}) {
    fs::remove_all(directory);
    ASSERT_EQ(result_of(Argv{overwrites, "overwrite"} + ending).outcome.exit_status, 0);
    EXPECT_EQ(result_of({overwrites}).outcome.out, "1badcafe\n");
  }
}

TEST_F(SavedCode, IsNotMadeOfAChangeToTheFileThatWasUndone) {
  const std::string path = library(dir, 1);
  const std::string changes = program(dir, R"(
      #include <string.h>
      int main(int argc, char** argv) {
        Answer* answer = load(argv[1]);
        if (argc == 2) return answer();
        Dl_info place;
        dladdr(answer, &place);
        // The `ret` alone, so that the page is known as it was.
        ((Answer*)((char*)answer + 5))();
        long offset = (char*)answer + 1 - (char*)place.dli_fbase;
        int file = open(argv[1], O_WRONLY);
        pwrite(file, "\2", 1, offset);
        int changed = answer();
        pwrite(file, "\1", 1, offset);
        return changed;
      })");
  ASSERT_EQ(result_of({changes, path, "change"}).outcome.exit_status, 2);
  EXPECT_EQ(result_of({changes, path}).outcome.exit_status, 1);
}

TEST_F(SavedCode, CountsAsFreshCodeDoes) {
  expect_same_with_cache({"sort", source_path("README.md")});
  // More of the same files, so that saved code grows.
  expect_same_with_cache({"sort", "--parallel=1", "-rfk2", source_path("README.md")});
  EXPECT_FALSE(entries().empty());
}

TEST_F(SavedCode, FollowsAFileThatIsRewrittenInPlace) {
  const Argv command{program(dir, R"(int main(int n, char** paths) { printf("%d", load(paths[1])()); })"),
                     library(dir, 1)};
  expect_same_with_cache(command);
  overwrite_in_place(command[1], library(dir, 2));
  EXPECT_EQ(result_of(command).outcome.out, "2");
  expect_same_with_cache(command);
}

TEST_F(SavedCode, IsNotKeptIfItsFileChangedUnderIt) {
  const Argv command{program(dir, R"(
    int main(int n, char** paths) {
      Answer* answer = load(paths[1]);
      Dl_info info;
      dladdr(answer, &info);
      printf("%d", answer());
      pwrite(open(paths[1], O_WRONLY), "\2", 1, (char*)answer + 1 - (char*)info.dli_fbase);
    })"),
                     library(dir, 1)};
  EXPECT_EQ(result_of(command).outcome.out, "1");
  EXPECT_EQ(result_of(command).outcome.out, "2");
}

TEST_F(SavedCode, GoesWithItsLibrary) {
  expect_same_with_cache({program(dir, R"(
    static void caught(int signal) { puts("gone"); fflush(stdout); _exit(0); }
    int main(int n, char** paths) {
      Answer* answer = 0;
      for (int i = 0; i < 6; i++, dlclose(library)) printf("%d ", (answer = load(paths[1 + i % 2]))());
      signal(SIGSEGV, caught);
      return answer();
    })"),
                          library(dir, 1), library(dir, 2)});
}

// It leaves blocks in the middle, and its libraries take turns at one range of block counters.
TEST_F(SavedCode, GivesTheSameExactProfile) {
  const Argv command{program(dir, R"(
    #include <setjmp.h>
    static sigjmp_buf back;
    static void caught(int signal) { siglongjmp(back, 1); }
    int main(int n, char** paths) {
      signal(SIGSEGV, caught);
      for (volatile int i = 0; i < 6; i++, dlclose(library)) {
        printf("%d ", load(paths[1 + i % 2])());
        if (!sigsetjmp(back, 1)) printf(i % 2 ? (char*)8 : "even ", i);
      }
      if (fork()) wait(0);
    })"),
                     library(dir, 1), library(dir, 2)};
  const auto profile = [&](const Argv& options) {
    const Argv exact{"profile", "--exact", "--hermetic", "-o", dir / "perf.data", "--callgrind", dir / "out"};
    const Outcome outcome = run(skidless(exact + options + Argv{"--"} + command), in_environment);
    EXPECT_THAT(outcome.out, HasSubstr("1 even 2 1 even 2"));
    return read_file(dir / "out");
  };
  const std::string expected = profile({"--no-cache"});
  EXPECT_THAT(expected, HasSubstr("answer"));
  for (int i = 0; i < 3; i++) EXPECT_EQ(profile({}), expected) << "run " << i;
  EXPECT_FALSE(entries().empty());
}

// The other thread would see its descriptors' numbers change.
TEST_F(SavedCode, IsLoadedAndSavedBehindTheBackOfAnotherThread) {
  // Only the entry of so many branches is mapped, rather than read.
  std::string code;
  for (int i = 0; i < 3000; i++) code.append("\x74\0", 2);
  code.append("\xb8\1\0\0\0\xc3", 6).resize(8192);
  const Argv command{program(dir, R"(
    #include <stdlib.h>
    static volatile int is_done, is_disturbed;
    static void* watch(void* unused) {
      for (int first = dup(1), fd = first; close(fd) == 0 && !is_done;) is_disturbed |= (fd = dup(1)) != first;
      return 0;
    }
    int main(int n, char** paths) {
      int file = open(paths[1], O_RDONLY), sum = 0;
      pthread_t thread;
      pthread_create(&thread, 0, watch, 0);
      Answer* answer = 0;
      for (int i = 0; i < 200; i++) {
        if (answer) munmap(answer, 8192);
        sum += (answer = mmap((void*)0x10000000, 8192, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0))();
      }
      is_done = 1;
      pthread_join(thread, 0);
      printf("%d %d %d", sum, is_disturbed, system("ls -l /proc/$PPID/map_files | grep -q '[.]code'"));
    })"),
                     dir.write("code", code)};
  // The rest of the program's code first ran before the thread, and has no entries yet.
  EXPECT_EQ(result_of(command).outcome.out, "200 0 0");
}

TEST_F(SavedCode, GivesWayToAPatch) {
  expect_same_with_cache({program(dir, R"(
    int main(int n, char** paths) {
      Answer* answer = load(paths[1]);
      for (int value = 5; value < 9; value++) {
        printf("%d ", answer());
        mprotect(page_of(answer), 8192, PROT_READ | PROT_WRITE);
        ((char*)answer)[1] = value;
        mprotect(page_of(answer), 8192, PROT_READ | PROT_EXEC);
      }
      printf("%d ", answer());
      madvise(page_of(answer), 8192, MADV_DONTNEED);
      printf("%d", answer());
    })"),
                          library(dir, 1)});
}

TEST_F(SavedCode, GivesWayToAPatchUnderAnotherThread) {
  const Argv command{program(dir, R"(
    static Answer* answer;
    static volatile int laps;
    static void* wait_for_patch(void* unused) { while (answer() == 1) laps++; return 0; }
    int main(int n, char** paths) {
      pthread_t thread;
      (answer = load(paths[1]))();
      pthread_create(&thread, 0, wait_for_patch, 0);
      while (laps < 1000) {}
      mprotect(page_of(answer), 8192, PROT_READ | PROT_WRITE | PROT_EXEC);
      ((char*)answer)[1] = 7;
      pthread_join(thread, 0);
      printf("%d", answer());
    })"),
                     library(dir, 1)};
  for (int i = 0; i < 3; i++) EXPECT_EQ(result_of(command).outcome.out, "7");
}

// The two mappings have a page of data between them, so each is a module.
TEST_F(SavedCode, KeepsNoLinkToAnotherModule) {
  const std::string code = dir.write("code", std::string("\xe9\xfb\x1f\0\0", 5).append(4091, '\xcc') +
                                                 std::string("\xb8\1\0\0\0\xc3", 6).append(4090, '\xcc') +
                                                 std::string("\xb8\2\0\0\0\xc3", 6).append(4090, '\xcc'));
  const std::string path = program(dir, R"(
    int main(int n, char** paths) {
      int file = open(paths[1], O_RDONLY);
      char* jump = mmap((void*)0x10000000, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file, 0);
      for (int i = 0; i < n; i++) {
        mmap(jump + 8192, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file, 4096 << (n + i) % 2);
        for (int lap = 0; lap < 3; lap++) printf("%d", ((Answer*)jump)());
      }
    })");
  expect_same_with_cache({path, code});
  expect_same_with_cache({path, code, "the other first"});
}

TEST_F(SavedCode, KeepsNoLinkThatCameFromAPointer) {
  const std::string path = program(dir, R"(
    Answer forward;
    Answer* pointers[512] __attribute__((aligned(4096)));
    asm(".text; forward: jmp *pointers(%rip);");
    static int one(void) { return 1; }
    static int two(void) { return 2; }
    int main(int n, char** words) {
      pointers[0] = n == 1 ? one : two;
      mprotect(pointers, sizeof pointers, PROT_READ);
      for (int lap = 0; lap < 3; lap++) printf("%d", forward());
    })");
  expect_same_with_cache({path});
  expect_same_with_cache({path, "the other"});
}

TEST_F(SavedCode, OfARecordingServesItsReplayWhichSavesNothing) {
  const Argv replay = skidless({"replay", dir / "trace"});
  const Outcome recorded =
      run(skidless({"record", "-o", dir / "trace", "--", "date", "+%N"}), in_environment);
  EXPECT_FALSE(entries().empty());
  EXPECT_EQ(run(replay, in_environment).out, recorded.out);
  fs::remove_all(directory);
  EXPECT_EQ(run(replay, in_environment).out, recorded.out);
  EXPECT_FALSE(fs::exists(directory));
}

}  // namespace
}  // namespace skidless::test
