// Where the samples fall, and how many there are.
#include <sstream>

#include "frontend/profile/profile_test.h"
#include "frontend/profile/single_step.h"

namespace skidless::test {
namespace {

class Sampling : public ProfileTest {
 protected:
  std::vector<uint64_t> addresses_sampled(const Argv& options) const {
    profile(options, {winding});
    std::vector<uint64_t> addresses;
    for (const std::string& line : lines_of(perf({"script", "-G", "-F", "ip"})))
      addresses.push_back(std::stoull(line, nullptr, 16));
    return addresses;
  }

  // Of the instructions that start with this byte, or of all.
  std::vector<uint64_t> every_nth(uint64_t period, std::optional<uint8_t> first_byte = {}) const {
    std::vector<uint64_t> addresses;
    for (uint64_t seen = 0; const Stepped& step : single_step(winding)) {
      if (first_byte.value_or(step.first_byte) == step.first_byte && ++seen % period == 0)
        addresses.push_back(step.pc);
    }
    EXPECT_FALSE(addresses.empty());
    return addresses;
  }

  const std::string winding = build("winding.S", "-nostdlib -static");
};

TEST_F(Sampling, EachSampleIsOfTheInstructionThatSingleSteppingGives) {
  for (const uint64_t period : {1, 2, 7, 101, 1000}) {
    EXPECT_EQ(addresses_sampled({"-c", std::to_string(period)}), every_nth(period)) << period;
  }
}

TEST_F(Sampling, TheWayToFindStacksDoesNotMoveSamples) {
  for (const char* method : {"none", "fp", "dwarf,64"})
    EXPECT_EQ(addresses_sampled({"-c", "113", "--call-graph", method}), every_nth(113)) << method;
}

TEST_F(Sampling, ASampleOfAnotherEventIsOfTheInstructionThatHadIt) {
  EXPECT_EQ(addresses_sampled({"-e", "calls", "-c", "17"}), every_nth(17, 0xe8));
  EXPECT_EQ(addresses_sampled({"-e", "returns", "-c", "1"}), every_nth(1, 0xc3));
  EXPECT_EQ(addresses_sampled({"-e", "syscalls", "-c", "2"}), every_nth(2, 0x0f));
}

TEST_F(Sampling, TheNumberOfSamplesIsTheCountDividedByThePeriod) {
  for (const char* event : {"instructions", "cycles", "branches", "taken-branches", "loads", "stores"}) {
    EXPECT_EQ(addresses_sampled({"-e", event, "-c", "37"}).size(), stat(event, {winding}) / 37) << event;
  }
}

TEST_F(Sampling, EventsOutsideAGroupAreSampledEachByItself) {
  const Outcome outcome = profile({"-e", "instructions,calls", "-c", "10"}, {winding});
  EXPECT_THAT(outcome.err, HasSubstr(fmt::format("instructions, in {} samples", every_nth(10).size())));
  EXPECT_THAT(outcome.err, HasSubstr(fmt::format("calls, in {} samples", every_nth(10, 0xe8).size())));
}

TEST_F(Sampling, APeriodGoesOnAcrossExec) {
  const Argv command{"env", "env", "env", winding};
  EXPECT_EQ(total_of(stacks_of({"-c", "90001"}, command)), stat("instructions", command) / 90001 * 90001);
}

TEST_F(Sampling, AGroupIsReadAtTheInstantOfEachSample) {
  profile({"-e", "{instructions,calls}:S", "-c", "100", "--call-graph", "none"}, {winding});
  std::string expected;
  uint64_t calls = 0;
  for (uint64_t seen = 0; const Stepped& step : single_step(winding)) {
    calls += step.first_byte == 0xe8 ? 1 : 0;
    if (++seen % 100 == 0) expected += fmt::format("100 instructions: {} calls: ", std::exchange(calls, 0));
  }
  // perf prints the difference between one read and the next.
  std::istringstream words(perf({"script", "-F", "period,event"}));
  std::string printed;
  for (std::string word; words >> word;) printed += word + " ";
  EXPECT_EQ(printed, expected);
}

TEST_F(Sampling, ReadsOfALeaderDifferByThePeriodThoughAnInstructionTakesManyCycles) {
  const std::string detours = build("detours.cpp");
  profile({"-e", "{cycles,instructions,branches}:S", "-c", "1009", "--call-graph", "none"},
          {detours, "thread"});
  size_t reads = 0;
  for (const std::string& line : lines_of(perf({"script", "-F", "period,event"}))) {
    if (line.find("cycles") == std::string::npos) continue;
    EXPECT_EQ(std::stoull(line), 1009U);
    reads++;
  }
  EXPECT_GT(reads, 200U);
}

TEST_F(Sampling, TheLastBranchesAreThoseThatSingleSteppingGives) {
  profile({"-b", "-c", "1000", "--call-graph", "none"}, {winding});
  const std::vector<Stepped> steps = single_step(winding);
  const std::string first_sample = lines_of(perf({"script", "-F", "brstack"})).at(0);
  std::istringstream entries(first_sample);
  size_t at = 1000;
  size_t seen = 0;
  for (std::string entry; entries >> entry; seen++, at--) {
    // No instruction of the program is longer than 5 bytes, and no branch is that short.
    while (steps[at].pc - steps[at - 1].pc <= 5) at--;
    EXPECT_THAT(entry, testing::StartsWith(fmt::format("{:#x}/{:#x}/", steps[at - 1].pc, steps[at].pc)));
  }
  EXPECT_EQ(seen, 32U);
}

// Its loop has 1,000 instructions, which divides any round period, and half are in each function.
TEST_F(Sampling, TheDefaultPeriodDoesNotBeatWithALoopAndRepeats) {
  const std::string program = dir.assemble("beat", R"(
      mov $300000, %ecx
      left: .fill 500, 1, 0x90
      right: .fill 498, 1, 0x90; dec %ecx; jnz left
      mov $231, %eax; xor %edi, %edi; syscall)");
  const Stacks fixed = stacks_of({"-c", "250000"}, {program});
  ASSERT_EQ(count_in(fixed, "left") * count_in(fixed, "right"), 0U);
  const Stacks varied = stacks_of({}, {program});
  EXPECT_NEAR(static_cast<double>(count_in(varied, "left")) / static_cast<double>(total_of(varied)), 0.5,
              0.05);
  EXPECT_EQ(stacks_of({}, {program}), varied);
}

// The stack cannot be read while a process ends, and its last system call can have a sample.
TEST_F(Sampling, TheLastInstructionCanBeSampled) {
  for (const char* method : {"lbr", "fp", "dwarf"}) {
    EXPECT_EQ(total_of(stacks_of({"-e", "syscalls", "--call-graph", method}, {winding})), 4U) << method;
  }
}

TEST_F(Sampling, SaysSoWhenThereAreNoSamples) {
  EXPECT_THAT(profile({}, {winding}).err, HasSubstr("no samples"));
}

}  // namespace
}  // namespace skidless::test
