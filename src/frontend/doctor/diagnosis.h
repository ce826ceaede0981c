// Examines whichever PMU perf_event_open leads to. Nothing here knows whether it is hardware.
#pragma once

#include <string>
#include <string_view>

#include "frontend/doctor/finding.h"
#include "frontend/doctor/probes.h"

namespace skidless::doctor {

struct NamedFinding {
  std::string_view name;
  const Finding& finding;
};

struct Diagnosis {
  Access access = Access::Absent;
  Finding pmu;
  Finding pinned_group;
  Finding pebs_storm;
  Finding freeze_undercount;
  Finding repeatability;
  Finding skid;
  Finding overflow_cost;
  Finding rr;

  // Those for the kernel's regressions, under the names that `skidless run --bug` takes.
  std::vector<NamedFinding> probes() const;
  std::vector<NamedFinding> findings() const;
  bool affected() const;
};

// Leaves the calling thread bound to one CPU.
Diagnosis diagnose();

// Raised when a JSON key goes or changes its meaning. A new key does not raise it.
inline constexpr int kFormatVersion = 1;

std::string as_text(const Diagnosis& diagnosis);
std::string as_json(const Diagnosis& diagnosis);

}  // namespace skidless::doctor
