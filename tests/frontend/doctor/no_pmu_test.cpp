// A seccomp filter takes the PMU away, so these pass on a machine that has one too.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

RunOptions failing_with(uint32_t error) {
  return {.prepare = [error] {
    sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
                            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
                            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const sock_fprog program{std::size(filter), filter};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) _exit(99);
  }};
}

TEST(DoctorWithoutPmu, SaysWhyAndFindsNothing) {
  const json unavailable{
      {"pinned-group", "unavailable"}, {"pebs-storm", "unavailable"}, {"freeze-undercount", "unavailable"}};
  for (const auto& [error, state] : {std::pair{ENOENT, "absent"},
                                     {ENOSYS, "absent"},
                                     {EACCES, "forbidden"},
                                     {EPERM, "forbidden"},
                                     {EBUSY, "unusable"}}) {
    SCOPED_TRACE(error);
    const Outcome outcome = run(skidless({"doctor", "--json"}), failing_with(error));
    ASSERT_EQ(outcome.exit_status, 0) << outcome;
    const json report = json::parse(outcome.out);
    EXPECT_EQ(report.at("format_version"), 1);
    EXPECT_EQ(report.at("pmu"), state);
    EXPECT_EQ(report.at("probes"), unavailable);
    EXPECT_THAT(report.at("findings").at("pmu").at("remedy").get<std::string>(), HasSubstr("skidless run"));
  }
}

TEST(DoctorWithoutPmu, PointsToRunInItsText) {
  const Outcome absent = run(skidless({"doctor"}), failing_with(ENOENT));
  EXPECT_EQ(absent.exit_status, 0);
  EXPECT_THAT(absent.out, testing::AllOf(HasSubstr("no PMU"), HasSubstr("skidless run"),
                                         HasSubstr("pebs-storm: unavailable\n")));
  EXPECT_THAT(run(skidless({"doctor"}), failing_with(EACCES)).out, HasSubstr("not permitted"));
}

TEST(DoctorCommandLine, MistakesExit125) {
  for (const char* word : {"--jsn", "now"}) {
    const Outcome outcome = run(skidless({"doctor", word}));
    EXPECT_EQ(outcome.exit_status, 125);
    EXPECT_EQ(outcome.out, "");
  }
  EXPECT_EQ(run(shell("\"$@\" >/dev/full", skidless({"doctor"}))).exit_status, 125);
}

}  // namespace
}  // namespace skidless::test
