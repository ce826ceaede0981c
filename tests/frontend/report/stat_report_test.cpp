#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "frontend/report/stat_formats.h"

namespace skidless::report {
namespace {

using namespace std::chrono_literals;
using counts::Event;
using nlohmann::json;
using run_shm::NoteKind;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

Task thread(int pid, int tid, uint32_t process, std::string name, uint64_t instructions) {
  Task task{.pid = pid, .tid = tid, .process = process, .name = std::move(name)};
  task.counts[Event::Instructions] = instructions;
  task.counts[Event::Cycles] = 2 * instructions;
  return task;
}

StatReport sample() {
  return {.command = {"make", "-j2"},
          .events = {{Event::Instructions, "Instructions:u"}, {Event::Cycles, "cpu-cycles"}},
          .ending = {.exit_status = 2},
          .times = {1500ms, 250ms, 5ms},
          .threads = {thread(10, 11, 0, "worker", 1'000'000), thread(20, 20, 2, "cc", 300),
                      thread(10, 10, 0, "make", 20)}};
}

StatReport instructions_only() {
  StatReport report = sample();
  report.events = {{Event::Instructions, "i"}};
  report.times = {};
  return report;
}

StatReport troubled() {
  StatReport report = sample();
  report.ending = {.signal = SIGKILL};
  report.threads[0].approximate = true;
  report.threads[1].running = true;
  report.notes = {{NoteKind::Uncounted, "/bin/su", "setuid", 2},
                  {NoteKind::Refused, "io_uring", "unsupported"},
                  {NoteKind::Failed, "ld", "no memory"}};
  return report;
}

TEST(Processes, AreNamedForTheirLeaderOrElseTheirFirstThread) {
  StatReport report = sample();
  EXPECT_EQ(report.processes()[0].name, "make");
  report.threads[2].tid = 12;
  EXPECT_EQ(report.processes()[0].name, "worker");
}

TEST(Processes, StayApartWhenAPidRepeats) {
  StatReport report = sample();
  report.threads.push_back(thread(20, 20, 3, "as", 1));
  EXPECT_EQ(report.processes().size(), 3U);
}

TEST(Completeness, IsLostWithCountsAndNotWithARefusal) {
  StatReport report = sample();
  for (const NoteKind kind : {NoteKind::Uncounted, NoteKind::Failed, NoteKind::Refused}) {
    report.notes = {{kind, "a", "b"}};
    EXPECT_EQ(report.complete(), kind == NoteKind::Refused);
  }
  report.threads[0].running = true;
  EXPECT_FALSE(report.complete());
}

TEST(Caveats, NameAllThatIsMissingOrInexact) {
  EXPECT_THAT(
      caveats(troubled()),
      ElementsAre("not counted: /bin/su (setuid), 2 times", "refused: io_uring (unsupported)",
                  "incomplete: skidless failed in ld (no memory)",
                  StartsWith("approximate: 1 thread was killed"), StartsWith("still running: cc-20 ")));
}

TEST(Caveats, CutALongListOfProcessesShort) {
  StatReport report;
  for (int pid = 1; pid <= 20; pid++) report.threads.push_back({.pid = pid, .name = "p", .running = true});
  EXPECT_THAT(caveats(report), ElementsAre(HasSubstr("p-7, p-8 and 12 more")));
}

TEST(Table, ReadsLikePerfs) {
  EXPECT_EQ(stat_table(sample()), R"(
 Performance counter stats for 'make -j2':

         1,000,320      Instructions:u
         2,000,640      cpu-cycles               # a model, not a measurement

       1.500000000 seconds time elapsed

       0.250000000 seconds user
       0.005000000 seconds sys

)");
}

TEST(Table, ListsProcessesAndThreads) {
  StatReport report = instructions_only();
  report.per_process = report.per_thread = true;
  EXPECT_THAT(stat_table(report), HasSubstr(R"(
 By process:

                 make-10          1,000,020      i
                   cc-20                300      i

 By thread:

               worker-11          1,000,000      i
                   cc-20                300      i
                 make-10                 20      i
)"));
}

TEST(Table, EndsWithTheSignalAndTheCaveats) {
  EXPECT_THAT(stat_table(troubled()), HasSubstr("sys\n\n ended by SIGKILL\n not counted: /bin/su"));
}

TEST(Table, LetsNoNameActOnTheTerminal) {
  StatReport report = troubled();
  report.per_thread = report.per_process = true;
  report.command[0] = report.threads[1].name = report.notes[0].subject = report.notes[0].reason = "\x1b[2J";
  EXPECT_THAT(stat_table(report), testing::Not(HasSubstr("\x1b")));
}

TEST(Formats, ShowNoZeroForWhatWasNeverCounted) {
  StatReport report = instructions_only();
  report.threads.clear();
  EXPECT_THAT(stat_table(report), HasSubstr("<not counted>      i\n"));
  EXPECT_THAT(stat_csv(report, ","), StartsWith("<not counted>,,i,"));
}

TEST(Csv, HasPerfsFieldOrder) {
  EXPECT_EQ(stat_csv(sample(), ";"),
            "1000320;;Instructions:u;255000000;100.00;;\n"
            "2000640;;cpu-cycles;255000000;100.00;;modelled\n");
}

TEST(Csv, PutsProcessAndThreadFirst) {
  StatReport report = instructions_only();
  report.per_process = true;
  EXPECT_EQ(stat_csv(report, ","), "make-10,1000020,,i,0,100.00,,\ncc-20,300,,i,0,100.00,,\n");
  report.per_thread = true;
  EXPECT_THAT(stat_csv(report, ","), StartsWith("make-10,worker-11,1000000,,i,"));
  report.per_process = false;
  EXPECT_THAT(stat_csv(report, ","), StartsWith("worker-11,1000000,,i,"));
}

TEST(Csv, KeepsEveryNameAsText) {
  const auto row_for = [](const std::string& name, std::string_view separator) {
    StatReport report = instructions_only();
    report.per_thread = true;
    report.threads = {thread(1, 1, 0, name, 5)};
    return stat_csv(report, separator);
  };
  EXPECT_THAT(row_for("a,b", ","), StartsWith(R"("a,b-1",5,)"));
  EXPECT_THAT(row_for("a\"b", ","), StartsWith(R"("a""b-1",5,)"));
  EXPECT_THAT(row_for("a\nb\xff", ","), StartsWith(R"(a\x0ab\xff-1,5,)"));
  EXPECT_THAT(row_for("=1+1", ","), StartsWith(R"(\x3d1+1-1,5,)"));
  EXPECT_THAT(row_for("#a", ","), StartsWith(R"(\x23a-1,5,)"));
  EXPECT_EQ(row_for("a", "."), "a-1.5..i.0.\"100.00\"..\n");
}

TEST(Csv, EndsWithTheCaveatsAsComments) {
  const std::string csv = stat_csv(troubled(), ",");
  EXPECT_THAT(csv, HasSubstr("modelled\n# not counted: /bin/su"));
  EXPECT_THAT(csv, EndsWith("\n# " + caveats(troubled()).back() + "\n"));
}

TEST(Json, HasThePromisedKeys) {
  json expected = json::parse(R"({
    "format_version": 1, "command": ["make", "-j2"], "exit_status": 2, "signal": null,
    "counts": {"instructions": 1000320, "cycles": 2000640}, "modelled": ["cycles"],
    "approximate": false, "complete": true, "uncounted": [], "refused": [], "failed": [], "still_running": [],
    "hermetic": null, "regions": [], "elapsed_seconds": 1.5, "user_seconds": 0.25, "system_seconds": 0.005})");
  expected["counting_rules"] = counts::kCountingRules;
  EXPECT_EQ(json::parse(stat_json(sample())), expected);
}

TEST(Json, TellsOfEveryTrouble) {
  const json report = json::parse(stat_json(troubled()));
  const json expected = json::parse(R"({
    "exit_status": null, "signal": 9, "approximate": true, "complete": false,
    "uncounted": [{"subject": "/bin/su", "reason": "setuid", "times": 2}],
    "refused": [{"subject": "io_uring", "reason": "unsupported", "times": 1}],
    "failed": [{"subject": "ld", "reason": "no memory", "times": 1}],
    "still_running": [{"pid": 20, "name": "cc"}]})");
  for (const auto& [key, value] : expected.items()) EXPECT_EQ(report.at(key), value) << key;
}

TEST(Json, ListsProcessesAndThreads) {
  StatReport report = troubled();
  report.per_process = report.per_thread = true;
  const json parsed = json::parse(stat_json(report));
  EXPECT_EQ(parsed.at("processes").at(0), json::parse(R"({"pid": 10, "name": "make", "approximate": true,
      "running": false, "counts": {"instructions": 1000020, "cycles": 2000040}})"));
  EXPECT_EQ(parsed.at("threads").at(1), json::parse(R"({"pid": 20, "tid": 20, "name": "cc",
      "approximate": false, "running": true, "counts": {"instructions": 300, "cycles": 600}})"));
}

TEST(Json, SurvivesInvalidUtf8AndKeepsLargeCountsWhole) {
  StatReport report = sample();
  report.per_thread = true;
  report.command = {"a\xff", "b\n"};
  report.threads = {thread(1, 1, 0, "cut\xe2\x82", (uint64_t{1} << 62) + 1)};
  const json parsed = json::parse(stat_json(report));
  EXPECT_EQ(parsed.at("command"), json::array({"a\ufffd", "b\n"}));
  EXPECT_EQ(parsed.at("threads").at(0).at("name"), "cut\ufffd");
  EXPECT_EQ(parsed.at("counts").at("instructions").dump(), "4611686018427387905");
}

}  // namespace
}  // namespace skidless::report
