#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

using testing::ContainsRegex;
using testing::Not;

class Compare : public testing::Test {
 protected:
  static json report_with(uint64_t instructions) {
    return {{"format_version", 1},    {"counting_rules", 1},
            {"command", {"./bench"}}, {"hermetic", {{"cpus", 1}, {"seed", 0}}},
            {"exit_status", 0},       {"counts", {{"instructions", instructions}}}};
  }
  static json named(const std::string& name, uint64_t instructions) {
    return {{"name", name}, {"object", "/bench"}, {"counts", {{"instructions", instructions}}}};
  }

  Outcome compare_files(const Argv& options = {}) const {
    return run(skidless({"compare", "old.json", "new.json"}) + options, {.directory = dir.path()});
  }
  Outcome compare(const json& before, const json& after, const Argv& options = {}) const {
    dir.write("old.json", before.dump());
    dir.write("new.json", after.dump());
    return compare_files(options);
  }
  int status_at(uint64_t before, uint64_t after, const std::string& threshold) const {
    return compare(report_with(before), report_with(after), {"--threshold", threshold}).exit_status;
  }
  void expect_refused(const std::string& text, const std::string& cause) const {
    dir.write("old.json", report_with(1).dump());
    dir.write("new.json", text);
    const Outcome outcome = compare_files();
    EXPECT_EQ(outcome.exit_status, 125) << cause;
    EXPECT_THAT(outcome.err, HasSubstr("'new.json'"));
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_EQ(outcome.out, "");
  }

  // Counts a C program whose function `changed` has so many nops.
  void count(const std::string& name, int nops) const {
    const std::string program = dir.compile(name,
                                            fmt::format(R"(
        __attribute__((noipa)) void changed(void) {{ asm volatile(".rept {}; nop; .endr"); }}
        __attribute__((noipa)) void same(void) {{ for (volatile int i = 0; i < 1000; i++); }}
        int main(void) {{ changed(); same(); }})",
                                                        nops),
                                            "-O2");
    const Outcome outcome =
        run(skidless({"stat", "--hermetic", "--by-function", "--json", "-o", program + ".json", program}));
    ASSERT_EQ(outcome.exit_status, 0) << outcome;
  }

  TempDir dir;
};

TEST_F(Compare, OneAddedInstructionIsPlusOneInItsFunction) {
  count("old", 1);
  count("new", 2);
  const Outcome outcome = compare_files({"--json"});
  EXPECT_EQ(outcome.exit_status, 1);
  const json result = json::parse(outcome.out);
  EXPECT_EQ(result.at("events").at(0).at("change"), 1);
  ASSERT_EQ(result.at("functions").size(), 1U) << result;
  EXPECT_EQ(result["functions"][0].at("name"), "changed");
  EXPECT_EQ(result["functions"][0].at("change"), 1);
  EXPECT_THAT(compare_files().out, ContainsRegex(R"(2 +3 +\+1 +\+50.000% +changed \(new\))"));
  EXPECT_EQ(compare_files({"--threshold", "0.5%"}).exit_status, 0);
}

TEST_F(Compare, TheFunctionsOfAReportAddUpToItsTotals) {
  count("old", 1);
  const json report = json::parse(read_file(dir / "old.json"));
  for (const char* event : {"instructions", "branches"}) {
    uint64_t sum = 0;
    for (const json& function : report.at("functions")) {
      EXPECT_NE(function.at("name"), "[unattributed]");
      sum += function.at("counts").at(event).get<uint64_t>();
    }
    EXPECT_EQ(sum, report.at("counts").at(event));
  }
}

TEST_F(Compare, ACountJustAtTheThresholdIsWithinIt) {
  EXPECT_EQ(status_at(1000, 1001, "0.1%"), 0);
  EXPECT_EQ(status_at(1'000'000'000'000'000'000, 1'001'000'000'000'000'001, "0.1%"), 1);
  EXPECT_EQ(status_at(1000, 1, "0%"), 0);
  EXPECT_EQ(status_at(0, 0, "0%"), 0);
  EXPECT_EQ(status_at(0, 1, "900%"), 1);
}

TEST_F(Compare, SpellingsOfAThresholdMeanTheSame) {
  for (const char* threshold : {"0.5%", "0,5%", "0.5 %", ".5%", "0,500\u00a0%"}) {
    EXPECT_EQ(status_at(1000, 1005, threshold), 0) << threshold;
    EXPECT_EQ(status_at(1000, 1006, threshold), 1) << threshold;
  }
  for (const char* threshold : {"0.5", "5", "1,000%"})
    EXPECT_THAT(compare_files({"--threshold", threshold}).err, HasSubstr("ambiguous")) << threshold;
  for (const char* threshold : {"", "%", "-1%", "1e3%", "1.2.3%", "nan%", "0.5%%", "9999999999%"})
    EXPECT_EQ(status_at(1, 1, threshold), 125) << threshold;
}

TEST_F(Compare, ARegionCanFailByItself) {
  json before = report_with(1'000'000);
  json after = before;
  before["regions"] = {named("parse", 100), named("gone", 5)};
  after["regions"] = {named("parse", 102)};
  const Outcome outcome = compare(before, after, {"--threshold", "1%"});
  EXPECT_EQ(outcome.exit_status, 1);
  EXPECT_THAT(outcome.out, HasSubstr("+2.000%  parse (instructions)  <- past the threshold"));
  EXPECT_THAT(outcome.err, HasSubstr("'old.json' alone has the region 'gone'"));
}

TEST_F(Compare, WarnsOfDifferentSettings) {
  EXPECT_EQ(compare(report_with(1), report_with(1)).err, "");
  const auto warnings_with = [&](const json& patch) {
    json after = report_with(1);
    after.merge_patch(patch);
    return compare(report_with(1), after).err;
  };
  EXPECT_THAT(warnings_with({{"counting_rules", 2}}), HasSubstr("the counting rules differ: 1 and 2"));
  EXPECT_THAT(warnings_with({{"hermetic", {{"cpus", 4}}}}), HasSubstr("differ in cpus: 1 and 4"));
  EXPECT_THAT(warnings_with({{"hermetic", nullptr}}), HasSubstr("'new.json' was taken without --hermetic"));
  EXPECT_THAT(warnings_with({{"command", {"./other"}}}), HasSubstr("the commands differ"));
  EXPECT_THAT(warnings_with({{"counts", {{"calls", 1}}}}), HasSubstr("alone has the event calls"));
  EXPECT_THAT(warnings_with({{"exit_status", 1}}), HasSubstr("a command that failed"));
  EXPECT_THAT(warnings_with({{"complete", false}}), HasSubstr("incomplete"));
}

TEST_F(Compare, RunsThatCannotBeComparedAreNeverWithinTheThreshold) {
  json before = report_with(1000);
  before["regions"] = {named("parse", 5)};
  json unfinished = before["regions"];
  unfinished[0]["unfinished"] = 1;
  for (const json& patch : std::vector<json>{{{"exit_status", nullptr}, {"signal", 11}},
                                             {{"exit_status", 1}},
                                             {{"complete", false}},
                                             {{"hermetic", nullptr}},
                                             {{"hermetic", {{"seed", 1}}}},
                                             {{"counting_rules", 2}},
                                             {{"scope", "--only-function 'f'"}},
                                             {{"regions", json::array()}},
                                             {{"regions", unfinished}}}) {
    json after = before;
    after["counts"]["instructions"] = 500;
    after.merge_patch(patch);
    const Outcome outcome = compare(before, after);
    EXPECT_EQ(outcome.exit_status, 0) << patch;
    EXPECT_THAT(outcome.out, HasSubstr("The runs cannot be compared:\n  ")) << patch;
    EXPECT_THAT(outcome.out, Not(HasSubstr("Within")));
    const Outcome strict = compare_files({"--strict", "--json"});
    EXPECT_EQ(strict.exit_status, 1) << patch;
    EXPECT_EQ(json::parse(strict.out).at("comparable"), false);
  }
  EXPECT_EQ(compare(report_with(1000), before, {"--strict"}).exit_status, 0) << "a new region is no fault";
}

TEST_F(Compare, AMeanJustAtTheThresholdIsWithinIt) {
  const auto with_region = [](uint64_t instructions, uint64_t entries) {
    json report = report_with(1);
    report["regions"] = {named("step", instructions)};
    report["regions"][0]["entries"] = entries;
    return report;
  };
  EXPECT_EQ(compare(with_region(1000, 3), with_region(2002, 6), {"--threshold", "0.1%"}).exit_status, 0);
  EXPECT_EQ(compare(with_region(1000, 3), with_region(2003, 6), {"--threshold", "0.1%"}).exit_status, 1);
  EXPECT_EQ(
      compare(with_region(UINT64_MAX, 1 << 30), with_region(UINT64_MAX, 1 << 29), {"--threshold", "99%"})
          .exit_status,
      1);
}

TEST_F(Compare, ReadsGoogleBenchmarksUnitsAndAggregates) {
  const auto file_with = [](const std::string& rows) {
    return R"({"context": {"host_name": "skidless"}, "benchmarks": [)" + rows + "]}";
  };
  dir.write("old.json", file_with(R"({"name": "NaN", "real_time": 1.0, "time_unit": "us"},
                                     {"name": "NaN", "real_time": 3.0, "time_unit": "us"})"));
  dir.write("new.json", file_with(R"(
      {"run_name": "NaN", "run_type": "aggregate", "aggregate_name": "mean", "real_time": 2100, "time_unit": "ns"},
      {"run_name": "NaN", "run_type": "aggregate", "aggregate_name": "cv", "real_time": 0, "bytes": -NaN})"));
  EXPECT_THAT(compare_files().out, HasSubstr("2,000.00  2,100.00  +100.00  +5.000%  NaN  <- past"));
  dir.write("new.json",
            file_with(R"({"name": "NaN", "error_occurred": true, "real_time": 0, "time_unit": "ns"})"));
  EXPECT_THAT(compare_files().out, HasSubstr("has an error in the benchmark 'NaN'"));
  expect_refused(file_with(""), "skidless stat wrote one, and Google Benchmark the other");
  expect_refused(file_with(R"({"name": "a", "real_time": NaN, "time_unit": "ns"})"), "'a' has no time");
}

TEST_F(Compare, AFileThatHasBeenThroughWindowsComparesTheSame) {
  json after = report_with(2'000'000);
  after["regions"] = {named("größe 😀", 7)};
  json before = after;
  before["counts"]["instructions"] = before["regions"][0]["counts"]["instructions"] = 1;
  const Outcome expected = compare(before, after);
  ASSERT_THAT(expected.out, HasSubstr("größe 😀"));
  for (const char* saved :
       {R"(text.encode("utf-8-sig"))", R"(text.replace("\n", "\r\n").encode("utf-16"))",
        R"(("\ufeff" + text).encode("utf-16-be"))", R"(text.replace("2000000", "2e6").encode())",
        R"(json.dumps(dict(reversed(report.items())), indent="\t").encode())"}) {
    const std::string script = fmt::format(
        "import json, sys; report = json.load(sys.stdin)\n"
        "text = json.dumps(report, indent=4, ensure_ascii=False)\n"
        "open(sys.argv[1], 'wb').write({})",
        saved);
    ASSERT_EQ(
        run({"python3", "-c", script, dir / "new.json"}, {.input = after.dump(-1, ' ', true)}).exit_status,
        0);
    EXPECT_EQ(compare_files(), expected) << saved;
  }
}

TEST_F(Compare, ABadFileIsNamedWithItsFault) {
  const std::string whole = report_with(12345).dump();
  const auto patched = [](const json& patch) {
    json report = report_with(1);
    report.merge_patch(patch);
    return report.dump();
  };
  expect_refused("", "empty");
  expect_refused("\xef\xbb\xbf\r\n", "empty");
  for (const size_t size : {size_t{1}, whole.size() / 2, whole.size() - 1})
    expect_refused(whole.substr(0, size), "truncated");
  expect_refused("\n Performance counter stats", "not JSON in UTF-8 or UTF-16: line 2");
  expect_refused("[1, 2]", "no report of skidless stat");
  expect_refused(
      R"({"format_version": 1, "command": )" + std::string(500'000, '[') + std::string(500'000, ']') + "}",
      "no report");
  expect_refused(patched({{"format_version", 2}}), "newer");
  expect_refused(patched({{"counts", nullptr}}), "has no \"counts\"");
  for (const json& count : {json(-1), json(1.5), json("12"), json(1e30)})
    expect_refused(patched({{"counts", {{"instructions", count}}}}), "not a whole number");
  expect_refused(patched({{"functions", {{{"name", "f"}, {"counts", {{"calls", 1}}}}}}}),
                 "'f' has no count of instructions");
  expect_refused(patched({{"functions", {named("f", 1)}}, {"calls", {{{"callee", 1}}}}}), "names nothing");
  expect_refused(patched({{"counts", {{"instructions", nullptr}, {"calls", 1}}}}), "no event in common");
  EXPECT_THAT(run(skidless({"compare", "/dev/zero", "/dev/zero"})).err, HasSubstr("too large"));
  EXPECT_THAT(run(skidless({"compare", dir.path(), dir.path()})).err, HasSubstr("Is a directory"));
  EXPECT_THAT(run(skidless({"compare", dir / "old.json"})).err, HasSubstr("needs two reports"));
}

TEST_F(Compare, NamesStayTextInMarkdown) {
  json before = report_with(1);
  json after = before;
  before["functions"] = json::array();
  after["functions"] = {named("operator|(<img src=x>)\n# @all", 3), named("`tick`", 2), named("a\\|b", 1)};
  const std::string text = compare(before, after, {"--markdown"}).out;
  EXPECT_THAT(text, HasSubstr(R"(| `operator\|(<img src=x>)\x0a# @all` (`bench`) | 0 | 3 | +3 | new |)"));
  EXPECT_THAT(text, HasSubstr("| `` `tick` `` (`bench`) |"));
  EXPECT_THAT(text, HasSubstr(R"(| `a\x5c\|b` (`bench`) |)"));
  EXPECT_THAT(text, Not(HasSubstr("\n# ")));
}

}  // namespace
}  // namespace skidless::test
