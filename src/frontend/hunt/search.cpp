#include "frontend/hunt/search.h"

#include <fmt/core.h>
#include <unistd.h>

#include "base/non_copyable.h"
#include "frontend/hunt/attempt.h"
#include "frontend/hunt/diagnosis.h"

namespace skidless::hunt {
namespace {

using namespace std::chrono_literals;

// On a terminal, one line that changes. In a log, a line now and then.
class HuntProgress : NonCopyable {
 public:
  explicit HuntProgress(uint64_t total) : total_(total), is_terminal_(isatty(STDERR_FILENO) != 0) {}
  ~HuntProgress() {
    if (is_terminal_ && has_shown_) std::fputs("\r\033[K", stderr);
  }

  void show(uint64_t passed) {
    const auto now = Attempt::Clock::now();
    if (has_shown_ && now - last_ < (is_terminal_ ? 100ms : 5000ms)) return;
    last_ = now;
    has_shown_ = true;
    const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(now - start_).count();
    const std::string line =
        fmt::format("skidless: hunting: {} of {} seeds passed, {} s", passed, total_, seconds);
    std::fputs((is_terminal_ ? "\r" + line : line + "\n").c_str(), stderr);
  }

 private:
  uint64_t total_;
  bool is_terminal_;
  bool has_shown_ = false;
  Attempt::Clock::time_point start_ = Attempt::Clock::now();
  Attempt::Clock::time_point last_;
};

// Returns early if a child ends, or the user wants to stop.
void await_signal_briefly(HuntResult& result, timespec patience = {.tv_nsec = 20'000'000}) {
  launch::SignalSet wanted = launch::only(SIGCHLD);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    // Under nohup, or in the background of a script.
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
      wanted |= launch::only(signal);
  }
  const long signal = sys::call(SYS_rt_sigtimedwait, &wanted, nullptr, &patience, sizeof wanted);
  if (signal > 0 && signal != SIGCHLD) result.signal = static_cast<int>(signal);
}

void look_for_lost_update(const Attempt& attempt, const HuntPlan& plan, HuntResult& result) {
  const auto deadline = Attempt::Clock::now() + std::max<std::chrono::milliseconds>(plan.timeout, 10s);
  const auto pid = find_lost_update(attempt.path(), [&] {
    await_signal_briefly(result, {});
    return result.signal == 0 && Attempt::Clock::now() < deadline;
  });
  if (pid) result.racing_pid = *pid;
  if (pid || result.signal != 0) return;
  result.warnings.insert(fmt::format("not looked for races: {}", Attempt::Clock::now() < deadline
                                                                     ? pid.error().what
                                                                     : "that takes longer than --timeout"));
}

// Drops the attempt once it has ended.
Result<> judge(std::unique_ptr<Attempt>& attempt, const HuntPlan& plan, const std::string& place,
               HuntResult& result) {
  const auto checked = attempt->check();
  if (!checked) return checked.error();
  const std::optional<Attempt::Verdict>& verdict = *checked;
  if (!verdict) return {};
  result.warnings.insert(verdict->warnings.begin(), verdict->warnings.end());
  // Which accesses are in no order hardly depends on the schedule, so one look will do.
  if (verdict->failure.empty() && result.passed == 0 && plan.looks_for_races)
    look_for_lost_update(*attempt, plan, result);
  if (verdict->failure.empty() && result.racing_pid == 0) {
    result.passed++;
  } else {
    result.has_hung = verdict->has_hung;
    result.duration = std::chrono::ceil<std::chrono::milliseconds>(attempt->age());
    if (auto moved = trace::Directory::move(attempt->path(), place); !moved) return moved;
    result.failure =
        fmt::format("Seed {} failed, after {} had passed: {}.", attempt->seed(), result.passed,
                    result.racing_pid != 0 ? "a data race can lose an update" : verdict->failure);
  }
  attempt.reset();
  return {};
}

// Without chaos a deadlock is not seen, so a run that takes far longer than the one that hung counts as one.
void try_without_chaos(const HuntPlan& plan, launch::RecordOptions options, const std::string& place,
                       const launch::CallerSignals& caller_signals, HuntResult& result) {
  const int runs = result.has_hung ? 1 : 3;
  options.chaos_seed.reset();
  options.path = place + "/plain";
  for (int run = 0; run < runs; run++) {
    const auto attempt =
        Attempt::start(options, result.has_hung ? std::min(plan.timeout, 2 * result.duration) : plan.timeout,
                       caller_signals);
    if (!attempt) return;
    Result<std::optional<Attempt::Verdict>> verdict = std::optional<Attempt::Verdict>();
    for (; verdict && !*verdict && result.signal == 0; verdict = (*attempt)->check())
      await_signal_briefly(result);
    if (!verdict || verdict->value_or(Attempt::Verdict{}).failure.empty()) return;
  }
  result.failure +=
      runs == 1
          ? "\nIt hangs without chaos too, so it may simply always hang."
          : fmt::format("\nIt also failed in each of {} runs without chaos, so it may simply always fail.",
                        runs);
}

}  // namespace

Result<> search_seeds(const HuntPlan& plan, launch::RecordOptions options, const std::string& place,
                      HuntResult& result) {
  const launch::CallerSignals caller_signals = launch::CallerSignals::take_over();
  HuntProgress progress(plan.seeds.count);
  std::vector<std::unique_ptr<Attempt>> attempts;
  for (uint64_t next = 0; result.passed < plan.seeds.count && result.failure.empty() && result.signal == 0;) {
    for (; next < plan.seeds.count && attempts.size() < plan.jobs; next++) {
      options.chaos_seed = plan.seeds[next];
      options.path = fmt::format("{}/seed-{}", place, plan.seeds[next]);
      auto attempt = Attempt::start(options, plan.timeout, caller_signals);
      if (!attempt) return attempt.error();
      attempts.push_back(std::move(*attempt));
    }
    progress.show(result.passed);
    await_signal_briefly(result);
    for (std::unique_ptr<Attempt>& attempt : attempts) {
      if (auto judged = result.failure.empty() ? judge(attempt, plan, place, result) : Result<>(); !judged)
        return judged;
    }
    std::erase(attempts, nullptr);
  }
  attempts.clear();
  if (result.failure.empty()) return {};
  if (result.passed == 0 && result.racing_pid == 0)
    try_without_chaos(plan, options, place, caller_signals, result);
  caller_signals.restore();
  return {};
}

}  // namespace skidless::hunt
