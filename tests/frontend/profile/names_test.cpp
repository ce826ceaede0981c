// How addresses get their names.
#include <filesystem>
#include <random>

#include "frontend/profile/profile_test.h"

namespace skidless::test {
namespace {

class Names : public ProfileTest {
 protected:
  // Each mode has its own way from an address to a file.
  const std::vector<Argv> both_modes{{"-c", "1009"}, {"--exact", "--call-graph", "none"}};
};

TEST_F(Names, TheTableHasSelfInclusiveFileAndLine) {
  const Outcome outcome = profile({}, {build("split.c"), "100000"});
  EXPECT_THAT(outcome.err, ContainsRegex(R"([0-9.]+% +(99|100)\.[0-9]+% +[0-9,]+ +busy +split.c:10)"));
  EXPECT_THAT(outcome.err, ContainsRegex(R"(0\.00% +(8[89]|9[01])\.[0-9]+% +0 +often +split.c:14)"));
  EXPECT_THAT(outcome.err, ContainsRegex(R"(scramble \(inlined\) +split.c:6)"));
  EXPECT_THAT(outcome.err, HasSubstr("run: skidless report"));
}

TEST_F(Names, AreDemangledAlsoWhenInlined) {
  dir.write("shapes.cpp", R"(
      namespace shapes {
      template <typename T> struct Box {
        __attribute__((always_inline)) void turn(T by) { angle = angle * 3 + by; }
        __attribute__((noipa)) void spin(int times) { while (times--) turn(times); }
        volatile T angle;
      };
      }
      int main() { shapes::Box<long>().spin(100000); })");
  shell("g++ -O2 -g shapes.cpp -o shapes");
  EXPECT_GT(count_in(stacks_of({"-c", "1009"}, {"./shapes"}),
                     "main;shapes::Box<long>::spin(int);shapes::Box<long>::turn(long)"),
            0U);
}

TEST_F(Names, EachInlinedLambdaIsARowWithItsLine) {
  dir.write("lambdas.cpp", R"(volatile long sink;
      template <typename Step> static inline void repeat(int times, Step step) { while (times--) step(); }
      int main() {
        repeat(30000, [] { sink = sink * 3 + 1; });
        repeat(10000, [] { sink = sink * 5 + 1; });
      })");
  shell("g++ -O2 -g -static lambdas.cpp -o lambdas");
  const Outcome outcome = profile({"-c", "101"}, {"./lambdas"});
  for (const int line : {4, 5}) {
    EXPECT_THAT(outcome.err,
                ContainsRegex(fmt::format(
                    R"(main::\{{lambda@{0}:[0-9]+\}}::operator\(\) \(inlined\) +lambdas.cpp:{0})", line)));
  }
}

TEST_F(Names, OfRustHaveNoHashes) {
  dir.write("mill.rs", R"(
      #[inline(always)] fn turn(n: u64) -> u64 { n.wrapping_mul(n) ^ (n >> 3) }
      #[inline(never)] fn grind(times: u64) -> u64 { let mut n = times; for _ in 0..times { n = turn(n) + 1 } n }
      fn main() { println!("{}", grind(100000 + std::env::args().count() as u64)) })");
  for (const char* scheme : {"", "-Csymbol-mangling-version=v0"}) {
    shell("/usr/bin/rustc -O -g $1 mill.rs", {scheme});
    EXPECT_GT(count_in(stacks_of({"-c", "1009"}, {"./mill"}), "mill::main;mill::grind;mill::turn"), 0U)
        << scheme;
    const Outcome outcome = run({skidless_path(), "stat", "--by-function", "./mill"}, in_directory());
    EXPECT_THAT(outcome.err, HasSubstr(" mill::grind\n")) << scheme;
  }
}

TEST_F(Names, ComeFromSectionsThatZstdHasCompressed) {
  build("split.c", "-O2 -g -Wl,--compress-debug-sections=zstd");
  shell("readelf -t split | grep -q ZSTD");
  EXPECT_GT(count_in(stacks_of({}, {"./split"}), "often;busy;scramble"), 0U);
  shell(
      "objcopy --only-keep-debug --compress-debug-sections=zstd split split.debug; strip split; "
      "objcopy --add-gnu-debuglink=split.debug split");
  EXPECT_GT(count_in(stacks_of({}, {"./split"}), "often;busy;scramble"), 0U);
}

TEST_F(Names, AStrippedFunctionIsItsFilePlusItsOffset) {
  build("split.c");
  shell("nm split | sed -n 's/^0*\\(.*\\) T busy$/\\1/p' >offset; strip split");
  const Stacks stacks = stacks_of({"-c", "10007"}, {"./split"});
  EXPECT_GT(count_in(stacks, ";split+0x" + lines_of(read_file(dir / "offset")).at(0)),
            total_of(stacks) * 95 / 100);
}

TEST_F(Names, ComeFromADebugFileByBuildIdOrByLink) {
  build("split.c", "-O2 -g -Wl,--build-id=0x0123456789abcdef");
  shell(
      "mkdir -p debug/.build-id/01; objcopy --only-keep-debug split debug/.build-id/01/23456789abcdef.debug; "
      "strip split");
  EXPECT_EQ(count_in(stacks_of({}, {"./split"}), "busy"), 0U);
  EXPECT_GT(count_in(stacks_of({"--debug-dir", "debug"}, {"./split"}), "often;busy;scramble"), 0U);
  shell("mv debug/.build-id/01/*.debug split.debug; objcopy --add-gnu-debuglink=split.debug split");
  EXPECT_GT(count_in(stacks_of({}, {"./split"}), "often;busy;scramble"), 0U);
}

TEST_F(Names, APltEntryIsNamedAfterItsFunction) {
  const std::string program = dir.compile(
      "calls", "int getpid(void); int main(void) { for (int i = 0; i < 77; i++) getpid(); }", "-Wl,-z,now");
  EXPECT_EQ(
      count_in(stacks_of({"--exact", "--call-graph", "none", "-e", "branches"}, {program}), "getpid@plt"),
      77U);
}

TEST_F(Names, GeneratedCodeIsNamedByItsPerfMap) {
  const std::string program = dir.compile("jit", R"(
      #include <stdio.h>
      #include <string.h>
      #include <sys/mman.h>
      #include <unistd.h>
      int main(void) {
        char* code = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (int i = 0; i < 2; i++) memcpy(code + 16 * i, "\xb9\xa0\x86\x01\x00\xe2\xfe\xc3", 8);
        mprotect(code, 4096, PROT_READ | PROT_EXEC);
        char path[64];
        sprintf(path, "/tmp/perf-%d.map", getpid());
        FILE* map = fopen(path, "w");
        fprintf(map, "%lx 8 older\nnonsense\n%lx 8 JS:*hot loop\n", (long)code, (long)code);
        fclose(map);
        for (int i = 0; i < 2; i++) ((void (*)(void))(code + 16 * i))();
        printf("%s", path);
      })");
  for (const Argv& mode : both_modes) {
    std::filesystem::remove(profile(mode, {program}).out);
    EXPECT_NEAR(static_cast<double>(count_in(stacks(), ";JS:*hot loop")), 100002, 1009);
    EXPECT_NEAR(static_cast<double>(count_in(stacks(), ";[generated code]")), 100002, 1009);
  }
}

TEST_F(Names, OfAJitComeFromNoOtherRun) {
  // Another run has the same pid, and writes the same file.
  const std::string program = dir.compile("jit", R"(
      #include <fcntl.h>
      #include <stdio.h>
      #include <string.h>
      #include <sys/mman.h>
      #include <unistd.h>
      int main(int argc, char** argv) {
        char* code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(code, "\xb9\xa0\x86\x01\x00\xe2\xfe\xc3", 8);
        char path[64];
        sprintf(path, "/tmp/perf-%d.map", getpid());
        if (argv[1][0] != '-') {
          int map = open(path, O_WRONLY | O_CREAT | O_APPEND, 0666);
          dprintf(map, "%lx 8 ", (long)code);
          dprintf(map, "%s\n", argv[1]);
          close(map);
          dprintf(open("other", O_WRONLY | O_CREAT, 0666), "%lx 8 other\n", (long)code);
        }
        ((void (*)(void))code)();
        printf("%s", path);
      })");
  const std::string map = profile({"--hermetic", "--exact"}, {program, "first"}).out;
  EXPECT_EQ(count_in(stacks(), ";first"), 100002U);
  EXPECT_EQ(count_in(stacks_of({"--hermetic", "--exact"}, {program, "-"}), ";[generated code]"), 100002U);
  std::filesystem::remove(map);

  std::filesystem::remove(
      run({skidless_path(), "record", "-o", "trace", program, "recorded"}, in_directory()).out);
  run({skidless_path(), "profile", "--exact", "--folded", "stacks", "--trace", "trace"}, in_directory());
  EXPECT_EQ(count_in(stacks(), ";recorded"), 100002U);
}

TEST_F(Names, ALibraryInThePlaceOfAClosedOneKeepsItsOwn) {
  for (const auto& [name, rounds] : {std::pair("first", 100000), std::pair("second", 300000)}) {
    dir.compile(
        fmt::format("{}.so", name),
        fmt::format(
            R"(asm(".globl {0}; .type {0}, @function; {0}: mov ${1}, %ecx; 1: loop 1b; ret; .size {0}, . - {0}");)",
            name, rounds),
        "-shared");
  }
  const std::string program = dir.compile("host", R"(
      #include <dlfcn.h>
      void* call(const char* path, const char* name) {
        void* library = dlopen(path, RTLD_NOW);
        void (*function)(void) = dlsym(library, name);
        function();
        dlclose(library);
        return function;
      }
      int main(void) { return call("./first.so", "first") != call("./second.so", "second"); })");
  for (const Argv& mode : both_modes) {
    const Stacks stacks = stacks_of(mode, {program});
    EXPECT_NEAR(static_cast<double>(count_in(stacks, ";first")), 100002, 1009);
    EXPECT_NEAR(static_cast<double>(count_in(stacks, ";second")), 300002, 1009);
  }
}

TEST_F(Names, ProgramsAtTheSameAddressKeepTheirOwn) {
  for (const char* name : {"one", "two"})
    dir.assemble(
        name, fmt::format("nop; in_{}: mov $50000, %ecx; 1: loop 1b; mov $231, %eax; xor %edi, %edi; syscall",
                          name));
  for (const Argv& mode : both_modes) {
    const Stacks stacks = stacks_of(mode, {"sh", "-c", "./one & ./two; wait; exec ./two"});
    EXPECT_NEAR(static_cast<double>(count_in(stacks, "one;in_one")), 50004, 1009);
    EXPECT_NEAR(static_cast<double>(count_in(stacks, "two;in_two")), 100008, 2018);
    EXPECT_EQ(count_in(stacks, "one;in_two") + count_in(stacks, "two;in_one") + count_in(stacks, "[unknown]"),
              0U);
  }
}

TEST_F(Names, AFileThatIsOverwrittenLosesItsNamesRatherThanGetWrongOnes) {
  build("split.c");
  const Outcome outcome = profile({}, {"sh", "-c", "./split; cat /bin/sh >split"});
  EXPECT_THAT(outcome.err, ContainsRegex("no names: [^ ]*/split"));
  EXPECT_THAT(outcome.err, HasSubstr("split+0x"));
}

TEST_F(Names, BrokenDebugInformationCostsNamesAndNotTheProfile) {
  build("split.c");
  const uint64_t total =
      total_of(stacks_of({"-c", "10007", "--call-graph", "dwarf,512"}, {"./split", "1000"}));
  shell("mv split whole");
  std::mt19937 random(1);
  for (const char* section :
       {".debug_info", ".debug_abbrev", ".debug_line", ".debug_rnglists", ".debug_str", ".eh_frame"}) {
    shell(R"(objcopy --dump-section "$1=bytes" whole copy)", {section});
    std::string bytes = read_file(dir / "bytes");
    for (int round = 0; round < 3; round++) {
      for (size_t i = 0; i <= bytes.size() / 50; i++)
        bytes[random() % bytes.size()] = static_cast<char>(random());
      dir.write("bytes", bytes);
      shell(R"(objcopy --update-section "$1=bytes" whole split)", {section});
      const Stacks stacks = stacks_of({"-c", "10007", "--call-graph", "dwarf,512"}, {"./split", "1000"});
      EXPECT_EQ(total_of(stacks), total) << section;
      EXPECT_GT(count_in(stacks, "busy"), total * 9 / 10) << section;
    }
  }
}

TEST_F(Names, StayTextInEveryFormat) {
  const std::string odd = "a<b>&c;\"d'\ne\xff]]>\xef\xbf\xbf";
  const std::string shown = R"(a<b>&c;"d'\x0ae\xff]]>)";
  shell(
      R"(mkdir "$1"; cp "$2" "$1/$1.c"; gcc -O2 -g "$1/$1.c" -o "$1/$1"; objcopy --redefine-sym "busy=(1) $1" "$1/$1")",
      {odd, source_path("tests/frontend/profile/programs/split.c")});
  const Outcome outcome =
      profile({"--flamegraph", "graph.svg", "--callgrind", "calls"}, {fmt::format("./{0}/{0}", odd)});
  EXPECT_THAT(outcome.err, HasSubstr("(1) " + shown));
  EXPECT_THAT(outcome.err, Not(HasSubstr("\xff")));

  EXPECT_GT(count_in(stacks(), R"(often;(1) a<b>&c\x3b"d'\x0ae\xff]]>)"
                               "\xef\xbf\xbf"),
            0U);

  const Outcome parsed = run({"python3", "-c",
                              "import sys, xml.dom.minidom as x\n"
                              "for t in x.parse('graph.svg').getElementsByTagName('title'):\n"
                              "  print(t.firstChild.data)"},
                             in_directory());
  EXPECT_EQ(parsed.exit_status, 0) << parsed;
  EXPECT_THAT(parsed.out, HasSubstr("\n(1) " + shown +
                                    R"(\xef\xbf\xbf)"
                                    "\n"));

  const Outcome annotated = run({"callgrind_annotate", "--auto=no", "calls"}, in_directory());
  EXPECT_EQ(annotated.err, "");
  EXPECT_THAT(annotated.out, HasSubstr(".c:(1) " + shown));

  EXPECT_THAT(perf({"script", "-G", "-F", "ip,sym,dso"}),
              HasSubstr(fmt::format("(1) {0} ({1}/{0}/{0})", odd, dir.path())));
}

}  // namespace
}  // namespace skidless::test
