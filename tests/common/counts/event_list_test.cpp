#include "common/counts/event_list.h"

#include <gmock/gmock.h>

#include "support/files.h"

namespace skidless::counts {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using enum Event;

std::vector<Event> events_in(const std::vector<std::string>& lists) {
  const auto parsed = parse_event_lists(lists);
  if (!parsed) throw std::runtime_error(parsed.error().message());
  std::vector<Event> events;
  for (const NamedEvent& named : *parsed) events.push_back(named.event);
  return events;
}

std::string complaint_about(const std::string& list) {
  const auto parsed = parse_event_lists({&list, 1});
  return parsed ? "" : parsed.error().message();
}

TEST(EventList, KnowsEveryNameAndAlias) {
  for (const EventInfo& known : all_events()) {
    EXPECT_EQ(info(known.event).name, known.name);
    EXPECT_THAT(events_in({std::string(known.name)}), ElementsAre(known.event));
    for (const std::string_view alias : known.aliases) {
      if (alias.empty()) continue;
      EXPECT_THAT(events_in({std::string(alias)}), ElementsAre(known.event));
      EXPECT_THAT(events_in({std::string(alias) + ":u"}), ElementsAre(known.event));
    }
  }
}

TEST(EventList, TakesPerfsSyntaxInAnyCase) {
  EXPECT_THAT(events_in({"{Calls:U, RETURNS}:upp,loads", "Branch-Instructions:u", "{cycles}"}),
              ElementsAre(Calls, Returns, Loads, Branches, Cycles));
}

TEST(EventList, ListsARepeatedEventOnceInItsFirstSpelling) {
  const std::vector<std::string> lists{"cpu-cycles:u,calls", "cycles"};
  const auto parsed = parse_event_lists(lists);
  ASSERT_TRUE(parsed);
  ASSERT_EQ(parsed->size(), 2U);
  EXPECT_EQ(parsed->front().spelling, "cpu-cycles:u");
}

TEST(EventList, SuggestsTheNearestEvent) {
  EXPECT_THAT(complaint_about("instrutcions"), HasSubstr("did you mean 'instructions'?"));
  EXPECT_THAT(complaint_about("calls,taken:u"), HasSubstr("did you mean 'taken-branches'?"));
  EXPECT_THAT(complaint_about("branch-mises"), HasSubstr("did you mean 'branch-misses'?"));
  EXPECT_THAT(complaint_about("temperature"), testing::Not(HasSubstr("did you mean")));
}

TEST(EventList, SaysThatItLacksOneOfPerfs) {
  for (const char* name :
       {"cs", "faults", "page-faults:u", "task-clock", "stalled-cycles-frontend", "LLC-prefetches",
        "node-loads", "r01c2", "cpu/event=0x3c/", "uops_issued.any", "sched:sched_switch"}) {
    EXPECT_THAT(complaint_about(name), HasSubstr("an event of perf's that skidless lacks")) << name;
    EXPECT_THAT(complaint_about(name), testing::Not(HasSubstr("did you mean"))) << name;
  }
}

TEST(EventList, RefusesKernelModeAndUnknownModifiers) {
  EXPECT_THAT(complaint_about("instructions:uk"), HasSubstr("user mode only"));
  EXPECT_THAT(complaint_about("{calls,returns}:k"), HasSubstr("user mode only"));
  EXPECT_THAT(complaint_about("calls:z"), HasSubstr("'z' is not an event modifier"));
}

TEST(EventList, RefusesMalformedLists) {
  for (const char* list :
       {"", ",", "calls,", "{calls", "calls}", "{}", "{{calls}}", "{calls}x", "{calls,{loads}"}) {
    EXPECT_THAT(complaint_about(list), HasSubstr("cannot read the event list")) << list;
  }
}

TEST(Events, AreAllInTheManual) {
  const std::string manual = test::read_file(test::source_path("docs/guide/events.md")) +
                             test::read_file(test::source_path("docs/guide/models.md"));
  for (const EventInfo& known : all_events()) {
    EXPECT_THAT(manual, HasSubstr("`" + std::string(known.name) + "`"));
    for (const std::string_view alias : known.aliases) EXPECT_THAT(manual, HasSubstr(std::string(alias)));
  }
}

}  // namespace
}  // namespace skidless::counts
