#include "frontend/hunt/search.h"

#include <fmt/core.h>
#include <unistd.h>

#include "base/non_copyable.h"
#include "frontend/hunt/attempt.h"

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
void await_signal_briefly(HuntResult& result) {
  constexpr timespec kBetweenChecks{.tv_nsec = 20'000'000};
  launch::SignalSet wanted = launch::only(SIGCHLD);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    // Under nohup, or in the background of a script.
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
      wanted |= launch::only(signal);
  }
  const long signal = sys::call(SYS_rt_sigtimedwait, &wanted, nullptr, &kBetweenChecks, sizeof wanted);
  if (signal > 0 && signal != SIGCHLD) result.signal = static_cast<int>(signal);
}

// Drops the attempt once it has ended.
Result<> judge(std::unique_ptr<Attempt>& attempt, const std::string& place, HuntResult& result) {
  const auto checked = attempt->check();
  if (!checked) return checked.error();
  const std::optional<Attempt::Verdict>& verdict = *checked;
  if (!verdict) return {};
  result.warnings.insert(verdict->warnings.begin(), verdict->warnings.end());
  if (verdict->failure.empty()) {
    result.passed++;
  } else {
    if (auto moved = trace::Directory::move(attempt->path(), place); !moved) return moved;
    result.failure = fmt::format("Seed {} failed, after {} had passed: {}.", attempt->seed(), result.passed,
                                 verdict->failure);
  }
  attempt.reset();
  return {};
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
      if (auto judged = result.failure.empty() ? judge(attempt, place, result) : Result<>(); !judged)
        return judged;
    }
    std::erase(attempts, nullptr);
  }
  return {};
}

}  // namespace skidless::hunt
