// Whether there is a PMU to examine.
#include <fmt/core.h>
#include <sched.h>

#include "frontend/doctor/probes.h"
#include "frontend/doctor/workload.h"

namespace skidless::doctor {
namespace {

constexpr uint64_t kProbeIterations = 10'000;
// Above this, Debian's and Ubuntu's kernels refuse even user-mode events.
constexpr int kMaxParanoid = 2;
constexpr std::string_view kSoftwarePmu = "`skidless run -- COMMAND` gives a program an exact software PMU.";

AccessTrial try_counting() {
  AccessTrial trial{.retired = kProbeIterations * kInstructionsPerIteration};
  if (const auto counts = count_alone(kInstructions, kProbeIterations, 1)) {
    trial.counted = counts->front();
  } else {
    trial.obstacle = counts.error();
  }
  return trial;
}

bool move_to(int cpu) {
  cpu_set_t only{};
  CPU_SET(cpu, &only);
  return sched_setaffinity(0, sizeof only, &only) == 0;
}

Finding forbidden(const Obstacle& obstacle, std::optional<int> paranoid) {
  const bool by_sysctl = paranoid > kMaxParanoid;
  const std::string cause = by_sysctl ? fmt::format("kernel.perf_event_paranoid is {}.", *paranoid)
                                      : "A seccomp filter or a security module is the likely cause.";
  const std::string_view cure =
      by_sysctl ? "Set it to 2 with sysctl." : "Allow the call there; a container needs CAP_PERFMON.";
  return {.evidence = fmt::format("This process is not permitted to use a PMU. {} {}", obstacle.what, cause),
          .remedy = fmt::format("{} {}", cure, kSoftwarePmu)};
}

}  // namespace

AccessTrial settle_on_counting_cpu() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  const int first = std::max(sched_getcpu(), 0);
  move_to(first);
  AccessTrial trial = try_counting();
  for (int cpu = 0; cpu < CPU_SETSIZE && access_of(trial) == Access::Unusable; cpu++) {
    if (cpu != first && CPU_ISSET(cpu, &allowed) && move_to(cpu)) trial = try_counting();
  }
  trial.paranoid = read_setting("/proc/sys/kernel/perf_event_paranoid");
  return trial;
}

Access access_of(const AccessTrial& trial) {
  // Some hypervisors offer counters that stand still.
  if (!trial.obstacle) return trial.counted > trial.retired / 2 ? Access::Present : Access::Unusable;
  switch (trial.obstacle->error) {
    case ENOENT:
    case ENODEV:
    case ENXIO:
    case EOPNOTSUPP:
    case ENOSYS: return Access::Absent;
    case EACCES:
    case EPERM: return Access::Forbidden;
    default: return Access::Unusable;
  }
}

Finding judge(const AccessTrial& trial) {
  const Access access = access_of(trial);
  const Obstacle obstacle = trial.obstacle.value_or(Obstacle{fmt::format(
      "A loop of {} instructions and the few around it counted as {}.", trial.retired, trial.counted)});
  if (access == Access::Present) return {.verdict = Verdict::Ok, .evidence = obstacle.what};
  if (access == Access::Forbidden) return forbidden(obstacle, trial.paranoid);
  if (access == Access::Absent) {
    return {.evidence = fmt::format("There is no PMU here. {}", obstacle.what),
            .remedy =
                fmt::format("{} A virtual machine may also have a setting for a virtual one.", kSoftwarePmu)};
  }
  return {.evidence = fmt::format("The PMU does not count. {}", obstacle.what),
          .remedy = fmt::format("{}{}{}", obstacle.remedy, obstacle.remedy.empty() ? "" : " ", kSoftwarePmu)};
}

}  // namespace skidless::doctor
