// Traces that begin in mid-run: those of --keep-last and of trace cut.
#include <csignal>
#include <random>

#include "runtime/tools/record/record_test.h"

namespace skidless::test {
namespace {

using testing::EndsWith;
using testing::Not;

class Snapshots : public RecordTest {
 protected:
  // Returns what the replay has printed.
  static std::string expect_ending_of(const Outcome& recorded, const std::string& path) {
    const Outcome replayed = run(skidless({"replay", path}));
    EXPECT_EQ(replayed.err, "");
    EXPECT_THAT(recorded.out, EndsWith(replayed.out));
    EXPECT_EQ(std::tie(replayed.exit_status, replayed.signal),
              std::tie(recorded.exit_status, recorded.signal));
    EXPECT_EQ(run(skidless({"trace", "verify", path})).exit_status, 0);
    return replayed.out;
  }
  Outcome cut(const std::string& from, const std::string& position, const std::string& to) const {
    fs::remove_all(dir / to);
    return run(skidless({"trace", "cut", dir / from, "--at", position, "-o", dir / to}));
  }
  json events_of(const std::string& name) const {
    return json::parse(run(skidless({"trace", "events", "--json", dir / name})).out).at("events");
  }
  void expect_bounded_crash(const char* which) const {
    const Outcome recorded = record({compile("long_run"), which}, {"--keep-last", "1M"});
    ASSERT_EQ(recorded.signal, SIGSEGV) << recorded.err;
    EXPECT_THAT(expect_ending_of(recorded, trace),
                testing::AllOf(HasSubstr("lap 149"), Not(HasSubstr("lap 80"))));
    EXPECT_LT(info().at("event_bytes"), 3'000'000);
    EXPECT_EQ(info().at("ends_early"), false);
    EXPECT_EQ(info().at("streams").at(0).at("begun_by"), "snapshot");
  }
};

TEST_F(Snapshots, KeepLastLeavesABoundedTraceOfACrash) {
  expect_bounded_crash("server");
  const Outcome debugged =
      run(skidless({"debug", trace, "--", "-batch", "-ex", "continue", "-ex", "break getrandom", "-ex",
                    "reverse-continue", "-ex", "bt", "-ex", "info threads"}));
  EXPECT_THAT(debugged.out, testing::ContainsRegex("SIGSEGV.*Breakpoint 1.*main.*read")) << debugged.err;
}

TEST_F(Snapshots, KeepLastFollowsAProgramThatGivesUpRoot) {
  if (geteuid() != 0) GTEST_SKIP() << "it needs root";
  expect_bounded_crash("server_without_root");
}

TEST_F(Snapshots, KeepLastDropsFilesThatAreNoLongerMapped) {
  const Outcome recorded = record({compile("long_run"), "mapping_new_files"}, {"--keep-last", "1M"});
  EXPECT_THAT(expect_ending_of(recorded, trace), HasSubstr("lap 199"));
  EXPECT_LT(info().at("files"), 60);
}

TEST_F(Snapshots, KeepLastKeepsAtLeastItsDuration) {
  const Outcome recorded =
      record(shell("echo old; sleep 1.1; echo kept; sleep 1.1; echo new"), {"--keep-last", "700ms"});
  EXPECT_EQ(expect_ending_of(recorded, trace), "kept\nnew\n");
  for (const char* limit : {"", "5", "0s", "1.5h", "-1M", "10K", "99999999999d"})
    EXPECT_THAT(record({"true"}, {"--keep-last", limit}).err, HasSubstr("cannot use --keep-last")) << limit;
}

TEST_F(Snapshots, KeepLastSurvivesSigkillAtAnyMoment) {
  std::mt19937 random(1);
  const Argv command{compile("long_run"), "for_ever"};
  for (int round = 0; round < 6; round++) {
    fs::remove_all(trace);
    Process recorder(recording(command, {"--keep-last", "1M"}),
                     {.environment = Argv{"TMPDIR=" + dir.path()}});
    std::string seen;
    for (size_t lines = 80 + random() % 200; lines > 0; lines--) seen += recorder.read_line() + '\n';
    kill(-recorder.pid(), SIGKILL);
    recorder.wait_for_end_of_output();
    seen += recorder.finish().out;

    const Outcome replayed = replay();
    EXPECT_THAT(replayed.err, HasSubstr("the trace ends early"));
    ASSERT_GT(replayed.out.size(), 200);
    // The last write may have been killed before it was recorded.
    EXPECT_THAT(seen.substr(seen.size() - replayed.out.size() - 40), HasSubstr(replayed.out));
  }
}

TEST_F(Snapshots, ACutAtAnyEventReplaysTheRest) {
  const Outcome recorded = record({compile("long_run"), "server"});
  const json events = events_of("trace");
  std::mt19937 random(1);
  std::set<size_t> sizes;
  for (int round = 0; round < 10; round++) {
    const std::string position = events[random() % events.size()].at("position");
    const Outcome made = cut("trace", position, "short");
    if (made.err.find("ends with event") != std::string::npos) continue;
    ASSERT_EQ(made, (Outcome{0})) << position;
    sizes.insert(expect_ending_of(recorded, dir / "short").size());
  }
  EXPECT_GT(sizes.size(), 3);
  ASSERT_EQ(cut("short", "0:1", "shorter"), (Outcome{0}));
  EXPECT_THAT(expect_ending_of(recorded, dir / "shorter"), HasSubstr("woken"));
}

TEST_F(Snapshots, ACutCanFallBetweenEvents) {
  record({dir.assemble("loop", "mov $1000, %ecx; 1: loop 1b; mov $60, %eax; mov $7, %edi; syscall")});
  ASSERT_EQ(cut("trace", "0:0+600", "short"), (Outcome{0}));
  EXPECT_EQ(events_of("short").back().at("instructions"), 1003 - 600);
  EXPECT_EQ(run(skidless({"replay", dir / "short"})), (Outcome{7}));
  for (const char* position : {"0:0+1004", "0:1", "5:0", "end"}) {
    const Outcome refused = cut("trace", position, "none");
    EXPECT_EQ(refused.exit_status, 125);
    EXPECT_THAT(refused.err, HasSubstr(position));
    EXPECT_FALSE(fs::exists(dir / "none"));
  }
}

}  // namespace
}  // namespace skidless::test
