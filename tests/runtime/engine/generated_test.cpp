// RC_PARAMS="seed=7 max_success=1000" tries other programs, and more of them.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdlib>
#include <map>
#include <sstream>

#include "common/saved_code/directory.h"
#include "comparison.h"
#include "generator.h"
#include "support/files.h"

namespace skidless::engine::test {
namespace {

using counts::Event;
using counts::EventSet;

constexpr const char* kFixedParameters = "seed=1 max_success=48 max_size=80";

constexpr int kMissEvents =
    static_cast<int>(Event::BranchMisses) + 1 - static_cast<int>(Event::L1FetchMisses);

template <typename T>
T any_below(T limit) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<T>(0, limit));
}

Event any_pace() {
  const Event event{any_below<uint8_t>(counts::kBasicEventCount)};
  return event == Event::Instructions || event == Event::Syscalls ? Event::Cycles : event;
}

InstrumentSet any_subset(InstrumentSet set) {
  return {any_below(2) == 0 ? 0 : set.bits & any_below(UINT32_MAX)};
}

EngineOptions any_options() {
  // Instructions alone are the common case.
  const EventSet events{any_below(2) == 0 ? 0 : any_below(1U << counts::kBasicEventCount)};
  return {.events = events,
          .amd = any_below(2) == 0,
          .pace = any_below(4) == 0 ? any_pace() : Event::Instructions,
          .instruments = any_subset(kAllInstruments)};
}

// An event set for each set of tallies that events can ask for.
std::vector<EventSet> every_tally_set() {
  std::map<uint32_t, EventSet> by_tallies;
  for (EventSet events; events.bits < 1U << counts::kBasicEventCount; events.bits++) {
    by_tallies[counts::tallies_for(events).bits].bits |= events.bits;
  }
  std::vector<EventSet> sets;
  sets.reserve(by_tallies.size());
  for (const auto& [tallies, events] : by_tallies) sets.push_back(events);
  return sets;
}

void require_agreement(const std::string& difference) {
  if (!difference.empty()) RC_FAIL(difference);
}

std::vector<uint64_t> any_seeds() {
  const auto seed = rc::gen::noShrink(rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<uint64_t>()));
  return *rc::gen::container<std::vector<uint64_t>>(seed);
}

// A costly property takes only one in `thinning` of the usual number of programs.
template <typename Testable>
testing::AssertionResult holds(const Testable& property, int thinning = 1) {
  setenv("RC_PARAMS", kFixedParameters, 0);
  rc::detail::TestParams parameters = rc::detail::configuration().testParams;
  parameters.maxSuccess /= thinning;
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata{}, parameters);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  return testing::AssertionResult(result.template is<rc::detail::SuccessResult>()) << message.str();
}

using Property = void (*)(const Program&, const NativeTrace&);

testing::AssertionResult holds_for_programs(const Ingredients& ingredients, Property property,
                                            int thinning = 1) {
  const auto for_one_program = [&] {
    const std::string text = generate_program(any_seeds(), ingredients);
    RC_LOG() << text;
    const Program program(text, kPlacements[any_below(kPlacements.size())], ingredients.code);
    const NativeTrace trace = trace_natively(program);
    RC_ASSERT(ingredients.faults || trace.faults.empty());
    property(program, trace);
  };
  return holds(for_one_program, thinning);
}

void stops_exactly(const Program& program, const NativeTrace& trace) {
  const EngineOptions options = any_options();
  for (int i = 0; i < 3; i++) {
    Comparison cold(program, trace, options);
    require_agreement(cold.run_until(any_below(trace.length() + 1)));
    require_agreement(cold.run_to_end());
  }
  Comparison warm(program, trace, options);
  require_agreement(warm.run_to_end());
  require_agreement(warm.stop_everywhere());
  for (const uint64_t hop : {uint64_t{1}, 2 + any_below(kMaxBetweenChecks), kMaxBetweenChecks + 1,
                             kMaxBetweenChecks + 2 + any_below(kMaxBetweenChecks)}) {
    require_agreement(warm.run_in_hops(hop));
  }
}

void is_instrumented_rightly(const Program& program, const NativeTrace& trace) {
  EngineOptions options = any_options();
  std::vector<InstrumentSet> sets{kAllInstruments, kInstrumentsThatNeverStop};
  for (uint32_t one = 1; one < kAllInstruments.bits; one *= 2) sets.push_back({one});
  for (const InstrumentSet set : sets) {
    options.instruments = set;
    Comparison comparison(program, trace, options);
    for (const uint64_t hop :
         {InsnCount::never().raw, InsnCount::never().raw, 1 + any_below(2 * kMaxBetweenChecks)})
      require_agreement(comparison.run_in_hops(hop));
  }
}

void counts_alike_with_every_tally_set(const Program& program, const NativeTrace& trace) {
  const bool amd = any_below(2) == 0;
  std::optional<uint64_t> cycles;
  for (const EventSet events : every_tally_set()) {
    Comparison comparison(program, trace, {.events = events, .amd = amd});
    for (const uint64_t hop : {InsnCount::never().raw, kMaxBetweenChecks + events.bits % 16}) {
      require_agreement(comparison.run_in_hops(hop));
      // The oracle has no model of cycles, but every way of running must agree on them.
      if (!events.has(Event::Cycles)) continue;
      if (!cycles) cycles = comparison.counts()[Event::Cycles];
      RC_ASSERT(comparison.counts()[Event::Cycles] == *cycles);
    }
  }
  RC_ASSERT(cycles.value_or(0) >= trace.length());
}

void stops_short_of_any_count(const Program& program, const NativeTrace& trace) {
  const EngineOptions options{
      .amd = any_below(2) == 0, .pace = any_pace(), .instruments = any_subset(kInstrumentsThatNeverStop)};
  require_agreement(Comparison(program, trace, options).stop_short_of_every_count(options.pace));
}

void stops_before_any_miss(const Program& program, const NativeTrace& trace) {
  EngineOptions options = any_options();
  options.instruments = any_subset(kInstrumentsThatNeverStop);
  options.instruments.add(Instrument::ModelLog);
  options.events.add(Event::EstimatedCycles);
  for (int i = 0; i < 4; i++) {
    Comparison comparison(program, trace, options);
    // The second event's gates come on top of the first's.
    for (const uint64_t period : {uint64_t{1}, 2 + any_below(uint64_t{20})}) {
      const auto event = static_cast<Event>(static_cast<int>(Event::L1FetchMisses) + any_below(kMissEvents));
      require_agreement(
          comparison.sample_misses(event, event == Event::EstimatedCycles ? 300 * period : period));
    }
  }
}

struct SavedCode {
  SavedCode() {
    RC_ASSERT(static_cast<bool>(directory));
    location.inode = directory->inode();
    dir.path().copy(location.path.data(), dir.path().size());
  }

  skidless::test::TempDir dir;
  Result<saved_code::Directory, std::string> directory =
      saved_code::Directory::open(dir.path().c_str(), kGiB);
  saved_code::Location location{.max_bytes = kGiB};
};

// Each engine goes further than the one before, from what that has saved.
void stops_exactly_in_saved_code(const Program& program, const NativeTrace& trace) {
  const SavedCode saved;
  EngineOptions options = any_options();
  options.saved = &saved.location;
  options.instruments.bits &= kSavedInstruments.bits;
  for (const uint64_t retired : {trace.length() / 2, InsnCount::never().raw}) {
    Comparison growing(program, trace, options);
    require_agreement(growing.run_until(retired));
    growing.cache().save(program.code().range);
  }
  RC_ASSERT(saved.directory->list().size() == size_t{1});
  Comparison loaded(program, trace, options);
  require_agreement(loaded.run_to_end());
  RC_ASSERT_FALSE(loaded.cache().has_work_to_save(program.code().range));
  require_agreement(loaded.stop_everywhere());
}

EngineOptions any_options_for_hot_traces() {
  EngineOptions options = any_options();
  options.pace = Event::Instructions;
  options.events.bits &= ~(1U << static_cast<int>(Event::TakenBranches));
  options.instruments = any_subset(kInstrumentsOfHotTraces);
  return options;
}

std::optional<uint32_t> any_lies() {
  return any_below(2) == 0 ? std::nullopt : std::optional(any_below(UINT32_MAX));
}

// The traces are made at any point of a run.
void stops_exactly_in_hot_traces(const Program& program, const NativeTrace& trace) {
  Comparison comparison(program, trace, any_options_for_hot_traces());
  RC_ASSERT(comparison.cache().makes_hot_traces());
  require_agreement(comparison.run_until(any_below(trace.length() + 1)));
  comparison.promote(any_lies());
  require_agreement(comparison.run_to_end());
  require_agreement(comparison.stop_everywhere());
  for (const uint64_t hop : {kMaxBetweenChecks + 1, kMaxBetweenChecks + 2 + any_below(kMaxBetweenChecks)})
    require_agreement(comparison.run_in_hops(hop));
}

// Hot traces replace part of a saved segment, and are then saved with the rest.
void stops_exactly_in_saved_hot_traces(const Program& program, const NativeTrace& trace) {
  const SavedCode saved;
  EngineOptions options = any_options_for_hot_traces();
  options.saved = &saved.location;
  for (const uint64_t retired : {trace.length() / 2, trace.length()}) {
    Comparison growing(program, trace, options);
    require_agreement(growing.run_until(retired));
    if (retired == trace.length() || any_below(2) == 0) growing.promote(any_lies());
    require_agreement(growing.run_in_hops(InsnCount::never().raw));
    growing.cache().save(program.code().range);
  }
  Comparison loaded(program, trace, options);
  require_agreement(loaded.run_to_end());
  RC_ASSERT_FALSE(loaded.cache().has_work_to_save(program.code().range));
  require_agreement(loaded.stop_everywhere());
}

TEST(GeneratedPrograms, StopExactlyInHotTraces) {
  EXPECT_TRUE(holds_for_programs({.faults = true}, stops_exactly_in_hot_traces));
}

TEST(GeneratedPrograms, StopExactlyInSavedHotTraces) {
  EXPECT_TRUE(holds_for_programs({.faults = true}, stops_exactly_in_saved_hot_traces));
}

// These are too long for the oracle. A count of taken branches rules hot traces out.
TEST(GeneratedPrograms, AreTheSameWithTheHotTracesThatSamplingFinds) {
  const auto property = [] {
    const std::string text = generate_program(any_seeds(), {.rounds = INT32_MAX});
    RC_LOG() << text;
    const Program program(text, kPlacements[any_below(kPlacements.size())]);
    const EngineOptions with{.events = any_options_for_hot_traces().events};
    EngineOptions without = with;
    without.events.add(Event::TakenBranches);
    const InsnCount deadline{250'000'000 + any_below(1000U)};
    const auto last_state = [&](const EngineOptions& options) {
      Engine engine({program.code()}, options);
      GuestThread thread(engine);
      program.restore();
      thread.restart(program.first_registers());
      return program.snapshot(thread, thread.cpu.run_until(deadline));
    };
    const Snapshot expected = last_state(without);
    RC_ASSERT(expected.retired() == deadline.raw);
    require_agreement(differences(expected, last_state(with), with.events));
  };
  EXPECT_TRUE(holds(property, 16));
}

TEST(GeneratedPrograms, StopExactlyInSavedCode) {
  EXPECT_TRUE(holds_for_programs({.faults = true}, stops_exactly_in_saved_code));
}

TEST(GeneratedPrograms, StopJustShortOfAnyCountOfAnyEvent) {
  EXPECT_TRUE(holds_for_programs({}, stops_short_of_any_count));
}

TEST(GeneratedPrograms, StopBeforeTheInstructionThatMisses) {
  for (const Code code : {Code::ReadOnly, Code::Writable})
    EXPECT_TRUE(holds_for_programs({.faults = true, .code = code}, stops_before_any_miss, 2));
}

TEST(GeneratedPrograms, StopExactly) { EXPECT_TRUE(holds_for_programs({}, stops_exactly)); }

TEST(GeneratedPrograms, StopExactlyAmongFaults) {
  EXPECT_TRUE(holds_for_programs({.faults = true}, stops_exactly));
}

TEST(GeneratedPrograms, StopExactlyWhileRewritingThemselves) {
  EXPECT_TRUE(holds_for_programs({.faults = true, .code = Code::Writable}, stops_exactly));
}

TEST(GeneratedPrograms, AreReportedRightlyByEachInstrument) {
  for (const Code code : {Code::ReadOnly, Code::Writable})
    EXPECT_TRUE(holds_for_programs({.faults = true, .code = code}, is_instrumented_rightly, 2));
}

TEST(GeneratedPrograms, CountAlikeWithEveryTallySet) {
  EXPECT_TRUE(holds_for_programs({.faults = true}, counts_alike_with_every_tally_set, 6));
}

TEST(GeneratedPrograms, StopExactlyAfterTheirCodeIsReplaced) {
  EXPECT_TRUE(holds([] {
    const Placement placement = kPlacements[any_below(kPlacements.size())];
    std::vector<uint64_t> seeds = any_seeds();
    RC_PRE(!seeds.empty());
    std::optional<Program> program(std::in_place, generate_program(seeds, {}), placement);
    NativeTrace trace = trace_natively(*program);
    Comparison comparison(*program, trace, any_options());
    if (any_below(2) == 0) comparison.promote();
    require_agreement(comparison.stop_everywhere());

    seeds[any_below(seeds.size())]++;
    program.emplace(generate_program(seeds, {}), placement);
    trace = trace_natively(*program);
    RC_LOG() << generate_program(seeds, {});
    comparison.switch_to(*program, trace);
    require_agreement(comparison.run_to_end());
    require_agreement(comparison.stop_everywhere());
  }));
}

}  // namespace
}  // namespace skidless::engine::test
