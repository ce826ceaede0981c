// Runs the cases of programs/ under `skidless run`.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include <sstream>

#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

Argv words_of(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

// `line` is a program, its case, and options for `run`.
Outcome run_case(const std::string& line, const RunOptions& options = {}) {
  const Argv words = words_of(line);
  return run(
      skidless({"run"}) + Argv(words.begin() + 2, words.end()) + Argv{"--", CLIENTS "/" + words[0], words[1]},
      options);
}

class Served : public testing::TestWithParam<const char*> {};

TEST_P(Served, Holds) {
  constexpr int kSkipped = 77;
  const Outcome outcome = run_case(GetParam());
  if (outcome.exit_status == kSkipped)
    GTEST_SKIP() << "the kernel has no software events or namespaces for this user";
  EXPECT_EQ(outcome.exit_status, 0) << outcome;
}

INSTANTIATE_TEST_SUITE_P(
    Cases, Served,
    testing::Values(
        "counting counts_are_exact", "counting counts_are_exact --code-cache 128K",
        "counting time_stands_still_in_sleep", "counting refusals", "counting rdpmc_agrees_with_read",
        "counting inheritance", "counting exec_enables_and_removes",
        "counting a_running_thread_obeys_at_once", "counting per_cpu_events_share_out_every_event",
        "counting a_descriptor_travels", "counting mixed_groups", "counting multiplexing --counters 2",
        "sampling a_signal_lands_on_the_instruction", "sampling sigtrap",
        "sampling refresh_counts_down_to_hangup", "sampling a_mapping_keeps_a_closed_event_alive",
        "sampling a_group_is_read_at_one_instant", "sampling pebs_records_the_event_after_the_overflow",
        "sampling pebs_records_the_event_after_the_overflow --skid 50 --pebs-threshold 4",
        "sampling last_branches", "sampling period_one_with_a_full_buffer_adds_up",
        "sampling every_event_overflows_on_time", "sampling a_frequency_is_kept",
        "sampling clock_samples_have_the_programs_addresses", "sampling side_band",
        "sampling another_process_wakes_and_signals_us",
        "sampling a_sample_at_a_fork_or_an_exit_survives_a_bad_stack --skid 10000", "hostile fuzz",
        "hostile fuzz --counters 3 --skid 9 --freeze on-overflow --pebs-threshold 3 --bug pebs-storm",
        "hostile stopping_and_killing_the_target", "hostile killing_the_watcher", "papi_client counts",
        "papi_client counts --cpu-model zen3", "papi_client counts --cpu-model skylake",
        "papi_client counts --cpu-model icelake", "papi_client branch_outcomes --cpu-model skylake",
        "papi_client branch_outcomes --cpu-model icelake",
        "sampling a_branch_outcome_overflows_on_time --cpu-model icelake",
        "sampling a_build_id_follows_mprotect", "waiting a_wait_keeps_its_deadline",
        "waiting a_sample_ends_a_wait", "waiting a_killed_target_ends_a_wait",
        "waiting a_wait_keeps_its_mask", "waiting epoll_flags_hold", "waiting an_event_has_no_address",
        "killing in_the_middle_of_a_change", "killing in_another_pid_namespace",
        "waiting events_work_at_the_programs_limits", "killing in_the_middle_of_a_fork",
        "counting a_child_is_found_without_proc", "killing a_stopped_target_holds_up_nobody",
        "killing the_living_are_not_taken_for_dead", "papi_client overflow",
        "papi_client overflow --cpu-model zen3", "papi_client overflow --cpu-model skylake",
        "papi_client every_preset_can_be_added --cpu-model zen3",
        "papi_client every_preset_can_be_added --cpu-model skylake",
        "papi_client every_preset_can_be_added --hermetic",
        "papi_client every_preset_can_be_added --cpu-model icelake", "papi_client misses --cpu-model zen3",
        "papi_client misses --cpu-model skylake", "papi_client misses --hermetic",
        "papi_client flops --cpu-model zen3", "papi_client flops --cpu-model icelake",
        "misses known_patterns", "misses known_patterns --hermetic",
        "misses a_signal_follows_the_load_that_missed", "misses samples_are_of_the_loads_that_missed",
        "misses samples_are_of_the_branches_that_missed", "misses a_rep_overflows_many_times",
        "misses a_sum_of_events_overflows_on_time --cpu-model zen3",
        "misses estimated_cycles_overflow_on_time", "misses branch_stacks_have_the_mispredictions"),
    [](const auto& each) {
      std::string name = each.param;
      std::ranges::replace_if(
          name, [](char letter) { return std::isalnum(letter) == 0; }, '_');
      return name;
    });

std::vector<long> numbers_from(const std::string& line) {
  const Outcome outcome = run_case(line);
  EXPECT_EQ(outcome.exit_status, 0) << outcome;
  std::istringstream stream(outcome.out);
  return {std::istream_iterator<long>(stream), {}};
}

TEST(PinnedGroup, OverflowsAsOftenAsItShouldAndRepeats) {
  const std::vector<long> first = numbers_from("sampling pinned_group_of_one_shots");
  ASSERT_EQ(first.size(), 4);
  EXPECT_EQ(first[0], 946);
  EXPECT_EQ(first[1], 473);
  // The sibling is off for a part of each of its handlers.
  EXPECT_THAT(first[2] - first[3], testing::AllOf(testing::Gt(0), testing::Lt(473 * 100)));
  EXPECT_EQ(numbers_from("sampling pinned_group_of_one_shots"), first);
}

TEST(PinnedGroup, LosesTheSiblingsCountsUnderTheBug) {
  const std::vector<long> numbers = numbers_from("sampling pinned_group_of_one_shots --bug pinned-group");
  ASSERT_EQ(numbers.size(), 4);
  EXPECT_LT(numbers[3], numbers[2] * 3 / 4);
}

TEST(Freezing, LosesJustTheSkidsBranchesAndOnlyOnOverflow) {
  constexpr long kLaps = 1'000'100;
  for (const char* mode : {"off", "on-pmi"}) {
    EXPECT_THAT(numbers_from(fmt::format("sampling beside_a_sampler --skid 10 --freeze {}", mode)),
                testing::ElementsAre(kLaps, kLaps, 2000));
  }
  EXPECT_THAT(numbers_from("sampling beside_a_sampler --skid 10 --freeze on-overflow"),
              testing::ElementsAre(kLaps - 2000 * 5, kLaps, 2000));
}

// As containers do.
void forbid_perf_event_open() {
  std::array<sock_filter, 4> steps{
      {BPF_STMT(BPF_LD | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_perf_event_open, 0, 1),
       BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{steps.size(), steps.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
    _exit(1);
}

TEST(Run, NeedsNoPerfEventsOfTheKernel) {
  EXPECT_EQ(run_case("sampling another_process_wakes_and_signals_us", {.prepare = forbid_perf_event_open})
                .exit_status,
            0);
  const Outcome stat =
      run(skidless({"run", "perf", "stat", "-x,", "true"}), {.prepare = forbid_perf_event_open});
  EXPECT_EQ(stat.exit_status, 0) << stat;
  EXPECT_THAT(stat.err, testing::ContainsRegex("[1-9][0-9]+,,instructions"));
}

TEST(Run, PassesTheProgramThroughAndLeavesNoFiles) {
  const TempDir dir;
  const Argv command = shell("echo out; echo err >&2; exit 3");
  const RunOptions options{.environment = Argv{"PATH=/usr/bin:/bin", "TMPDIR=" + dir.path()}};
  EXPECT_EQ(run(skidless({"run"}) + command, options), run(command, options));
  EXPECT_TRUE(std::filesystem::is_empty(dir.path()));
}

TEST(Run, NamesWhatItRefuses) {
  const std::string err = run_case("counting refusals").err;
  for (const char* what : {"an event that excludes user mode", "a raw event",
                           "an event with a value in config1", "an event with config3"})
    EXPECT_THAT(err, HasSubstr(fmt::format("refused: {}", what)));
}

TEST(Run, RecordShowsTheHostsOwnModelAndReplaysWaits) {
  const TempDir dir;
  const Argv model{CLIENTS "/counting", "print_model"};
  EXPECT_EQ(run(skidless({"record", "--cpu", "host", "-o", dir / "model", "--"}) + model).out,
            run(model).out);
  const Argv waits{CLIENTS "/waiting", "a_sample_ends_a_wait"};
  EXPECT_EQ(run(skidless({"record", "-o", dir / "waits", "--"}) + waits).exit_status, 0);
  const Outcome replayed = run(skidless({"replay", dir / "waits"}));
  EXPECT_EQ(replayed.exit_status, 0) << replayed;
}

TEST(Run, RefusesBadOptionsBeforeTheProgramStarts) {
  for (const char* option : {"--counters 0", "--counters x", "--skid -1", "--skid 1e3", "--freeze always",
                             "--bug other", "--cpu-model z80"}) {
    const Outcome outcome = run(skidless({"run"}) + words_of(option) + Argv{"--", "echo", "ran"});
    EXPECT_EQ(outcome.exit_status, 125) << option;
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr("remedy"));
  }
}

}  // namespace
}  // namespace skidless::test
