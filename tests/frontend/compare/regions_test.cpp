// include/skidless.h, as `skidless stat` reports it.
#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

class Regions : public StatTest {
 protected:
  // SPIN(n) is n + 1 instructions, and n of them are branches.
  std::string program_with(const std::string& source, const std::string& flags = "") const {
    return dir.compile("marked", R"(
        #include <pthread.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        #include "skidless.h"
        #define SPIN(n) __asm__ volatile("mov $" #n ", %%ecx; 1: loop 1b" : : : "rcx")
        )" + source,
                       fmt::format("-O1 -pthread -Wall -Werror -I{} {}", source_path("include"), flags));
  }

  // By name.
  json regions_of(const std::string& source, const Argv& options = {}) const {
    const Outcome outcome = run(counted({program_with(source)}, options));
    EXPECT_EQ(outcome.exit_status, 0) << outcome;
    const json whole = report();
    json regions = json::object();
    for (const json& region : whole.at("regions")) regions[region.at("name").get<std::string>()] = region;
    return regions;
  }
};

TEST_F(Regions, CountExactlyWhatIsBetweenTheMarks) {
  const json regions = regions_of(R"(int main(void) {
        SKIDLESS_BEGIN("empty"); SKIDLESS_END();
        for (volatile int i = 0; i < 3; i++) { SPIN(500); SKIDLESS_BEGIN("spin"); SPIN(1000); SKIDLESS_END(); }
      })",
                                  {"-e", "instructions,branches,taken-branches,cycles"});
  EXPECT_EQ(regions["empty"]["counts"],
            (json{{"instructions", 0}, {"branches", 0}, {"taken-branches", 0}, {"cycles", 0}}));
  EXPECT_EQ(regions["spin"]["counts"],
            (json{{"instructions", 3003}, {"branches", 3000}, {"taken-branches", 2997}, {"cycles", 3003}}));
  EXPECT_EQ(regions["spin"]["entries"], 3);
}

TEST_F(Regions, NestAndCountRecursionOnce) {
  const json regions = regions_of(R"(int main(void) {
        SKIDLESS_BEGIN("outer"); SPIN(10);
        SKIDLESS_BEGIN("inner"); SPIN(100);
        SKIDLESS_BEGIN("outer"); SPIN(1000); SKIDLESS_END();
        SKIDLESS_END(); SKIDLESS_END();
      })",
                                  {"--by-function"});
  EXPECT_EQ(regions["outer"]["counts"]["branches"], 1110);
  EXPECT_EQ(regions["outer"]["entries"], 1);
  EXPECT_EQ(regions["inner"]["counts"]["branches"], 1100);
}

TEST_F(Regions, AddUpOverThreadsAndProcesses) {
  const json regions = regions_of(R"(
      void* work(void* unused) { SKIDLESS_BEGIN("work"); SPIN(100000); SKIDLESS_END(); return unused; }
      int main(void) {
        pthread_t threads[3];
        SKIDLESS_BEGIN("fork");
        const int child = fork();
        SKIDLESS_END();
        for (int i = 0; i < 3; i++) pthread_create(&threads[i], 0, work, 0);
        for (int i = 0; i < 3; i++) pthread_join(threads[i], 0);
        if (child != 0) wait(0);
      })");
  EXPECT_EQ(regions["work"]["counts"]["instructions"], 600006);
  EXPECT_EQ(regions["fork"]["entries"], 1);
  EXPECT_EQ(report().at("refused"), json::array());
}

TEST_F(Regions, MistakesAreReported) {
  const json regions = regions_of(R"(int main(void) {
        SKIDLESS_END();
        SKIDLESS_BEGIN((const char*)8); SKIDLESS_END();
        SKIDLESS_BEGIN("open"); SPIN(10); exit(0);
      })");
  EXPECT_EQ(regions, (json{{"open",
                            {{"name", "open"},
                             {"entries", 0},
                             {"unfinished", 1},
                             {"counts", {{"instructions", 0}, {"branches", 0}}}}}}));
  EXPECT_EQ(report().at("refused").size(), 2U);
  EXPECT_THAT(run(skidless({"stat", dir / "marked"})).err, HasSubstr("unfinished: region 'open'"));
}

TEST_F(Regions, TheHeaderWorksNativelyInOldCAndInCpp) {
  for (const char* language : {"-std=c89 -pedantic", "-x c++"}) {
    const std::string source =
        dir.write("plain.c",
                  "#include \"skidless.h\"\n"
                  "int main(void) { SKIDLESS_BEGIN(\"a\"); SKIDLESS_END(); return 7; }\n");
    const std::string script =
        fmt::format(R"(gcc {} -Wall -Wextra -Werror -I"$1" "$2" -o "$3" && "$3")", language);
    EXPECT_EQ(run(shell(script, {source_path("include"), source, dir / "plain"})).exit_status, 7) << language;
    EXPECT_THAT(run(skidless({"stat", dir / "plain"})).err, HasSubstr("Region 'a', 1 time:"));
  }
}

}  // namespace
}  // namespace skidless::test
