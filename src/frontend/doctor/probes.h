// Each probe measures, and then judges what it has measured. The two are apart so that tests can judge any
// data.
#pragma once

#include <fstream>
#include <optional>
#include <span>

#include "frontend/doctor/finding.h"
#include "frontend/doctor/perf_event.h"

namespace skidless::doctor {

enum class Access : uint8_t {
  Present,
  Absent,
  Forbidden,
  Unusable,  // it is there, and does not count
};

struct AccessTrial {
  std::optional<Obstacle> obstacle;
  uint64_t retired = 0;
  uint64_t counted = 0;
  std::optional<int> paranoid;  // the sysctl
};

// Binds the thread to a CPU on which instructions count. A hybrid CPU counts generic events on one kind
// of core only, and a migration would reschedule the events and so hide the pinned-group regression.
AccessTrial settle_on_counting_cpu();

Access access_of(const AccessTrial& trial);
Finding judge(const AccessTrial& trial);

struct RepeatedCounts {
  std::string_view event;
  std::vector<uint64_t> counts;  // not empty

  uint64_t spread() const;
};

Measured<RepeatedCounts> measure_repeatability(const EventCode& code);
Finding judge(std::span<const RepeatedCounts> events);

// The first of the known codes that counts the workload's conditional branches.
std::optional<EventCode> find_conditional_branches();

// A run of the loop in which the counter overflows once.
struct SkidTrial {
  uint64_t period = 0;
  std::optional<uint64_t> at_interrupt;  // the count in the sample, if there was one
  uint64_t at_end = 0;
};

struct SkidTrials {
  uint64_t loop = 0;  // the count of a run without an overflow
  std::vector<SkidTrial> trials;

  // One for each interrupt.
  std::vector<uint64_t> skids() const;
  // Whether most interrupts came before the loop was over.
  bool loop_was_long_enough() const;
};

Measured<SkidTrials> measure_skid();
Finding judge(const SkidTrials& trials);

struct TimedRun {
  uint64_t nanoseconds = 0;
  uint64_t samples = 0;
};

// Runs of one loop. Neither list is empty.
struct TimedRuns {
  std::vector<TimedRun> counting;
  std::vector<TimedRun> sampling;
};

Measured<TimedRuns> measure_overflow_cost();
Finding judge(const TimedRuns& runs);

struct SampledRun {
  uint64_t count = 0;
  uint64_t overflows = 0;  // of the sampler beside it
};

// Counts of one loop. None of the lists is empty.
struct FreezeTrials {
  std::string_view event;
  std::vector<uint64_t> alone;
  std::vector<SampledRun> few_overflows;
  std::vector<SampledRun> many_overflows;
};

Measured<FreezeTrials> measure_freeze_undercount(const EventCode& code);
Finding judge(const FreezeTrials& trials);

// Both members count instructions over the same loop.
struct GroupAdvance {
  uint64_t leader = 0;
  uint64_t sibling = 0;
};

struct PinnedGroupTrials {
  std::vector<GroupAdvance> untouched;
  std::vector<GroupAdvance> reenabled;
};

Measured<PinnedGroupTrials> measure_pinned_group();
Finding judge(const PinnedGroupTrials& trials);

// The errnos of opening a precise event, or 0.
struct PreciseOpens {
  int sampling = 0;
  int counting = 0;
};

PreciseOpens measure_pebs_storm();
Finding judge(const PreciseOpens& opens);

// Settings of the CPU that disturb that count.
struct RrHazards {
  bool speculates_on_locks = false;  // Zen's SpecLockMap
  bool counts_in_smm = false;        // Intel's freeze_on_smi is 0
};

RrHazards measure_rr_hazards();

struct RrFacts {
  std::optional<uint64_t> conditional_spread;  // between runs of a loop; empty without such an event
  Verdict freezing = Verdict::Unavailable;
  Verdict interrupts = Verdict::Unavailable;
  uint64_t skid = 0;  // in conditional branches; rare outliers aside
  RrHazards hazards;
};

Finding judge(const RrFacts& facts);

// The number in a file of /proc or /sys.
inline std::optional<int> read_setting(const char* path) {
  int value = 0;
  return std::ifstream(path) >> value ? std::optional(value) : std::nullopt;
}

}  // namespace skidless::doctor
