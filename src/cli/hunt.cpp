#include <fmt/core.h>
#include <unistd.h>

#include <set>

#include "cli/attempt.h"
#include "cli/code_cache_option.h"
#include "cli/cpu_option.h"
#include "cli/hunt_options.h"
#include "cli/output.h"
#include "cli/path_search.h"

namespace skidless::cli {
namespace {

using namespace std::chrono_literals;

constexpr int kFoundStatus = 1;

std::string shell_word(std::string_view word) {
  const auto is_plain = [](unsigned char c) {
    return isalnum(c) != 0 || std::string_view("+,-./:=@_").find(c) != std::string_view::npos;
  };
  if (std::ranges::all_of(word, is_plain))
    return word.starts_with('-') ? fmt::format("./{}", word) : std::string(word);
  std::string quoted = word.starts_with('-') ? "$'./" : "$'";
  for (const char c : word) quoted += c == '\'' || c == '\\' ? std::string{'\\', c} : std::string{c};
  quoted = printable(quoted) + '\'';
  // Every shell knows plain quotes.
  return quoted.find('\\') == std::string::npos ? quoted.substr(1) : quoted;
}

// On a terminal, one line that changes. In a log, a line now and then.
class HuntProgress {
 public:
  explicit HuntProgress(uint64_t total) : total_(total), is_terminal_(isatty(STDERR_FILENO) != 0) {}
  HuntProgress(const HuntProgress&) = delete;
  HuntProgress& operator=(const HuntProgress&) = delete;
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

class Hunt : public Subcommand {
 public:
  Syntax syntax() override {
    Syntax syntax{.name = "hunt",
                  .summary = "Record a command under chaotic schedules until it fails, and keep that trace",
                  .options = hunt_options_.options(),
                  .command = &record_.command};
    syntax.options.push_back(
        {"-o,--output", "DIR", "The failing trace (default: under $XDG_DATA_HOME/skidless)", &path_});
    syntax.options.push_back(cpu_.option());
    syntax.options.push_back(code_cache_.size_option());
    syntax.options.push_back(code_cache_.saving_option());
    syntax.examples = {{"Catch a rare failure, and keep its trace", "skidless hunt -o found -- ./flaky-test"},
                       {"Take the second of four machines' share of the seeds",
                        "skidless hunt --seeds 1-200 --shard 2/4 --timeout 10s -- ./flaky-test"}};
    return syntax;
  }

  Result<Ending> run() override {
    const auto plan = hunt_options_.plan();
    if (!plan) return plan.error();
    if (const auto read = read_options(); !read) return read.error();
    const auto place = trace::Folder::reserve(path_, record_.command.front());
    if (!place) return place.error();
    const auto searched = search(*plan, *place);
    // It stays if it has a trace.
    rmdir(place->c_str());
    for (const std::string& warning : warnings_)
      std::fputs(fmt::format("skidless: {}\n", warning).c_str(), stderr);
    if (!searched) return searched.error();
    if (signal_ != 0) return Ending{.signal = signal_};
    if (found_.empty()) return print_and_end(fmt::format("No failure in {} seeds.\n", passed_));
    const auto printed =
        print_and_end(fmt::format("{}\nTo debug it:\n  skidless debug {}\n", found_, shell_word(*place)));
    return printed ? Result<Ending>(Ending{kFoundStatus}) : printed;
  }

 private:
  Result<> read_options() {
    const auto code_cache = code_cache_.settings();
    if (!code_cache) return code_cache.error();
    record_.code_cache = *code_cache;
    const auto is_portable = cpu_.is_portable();
    if (!is_portable) return is_portable.error();
    record_.portable_cpu = *is_portable;
    return check_program(record_.command.front(), getenv("PATH"));
  }

  Result<> search(const HuntPlan& plan, const std::string& place) {
    const CallerSignals caller_signals = CallerSignals::take_over();
    HuntProgress progress(plan.seeds.count);
    std::vector<std::unique_ptr<Attempt>> attempts;
    for (uint64_t next = 0; passed_ < plan.seeds.count && found_.empty() && signal_ == 0;) {
      for (; next < plan.seeds.count && attempts.size() < plan.jobs; next++) {
        record_.chaos_seed = plan.seeds[next];
        record_.path = fmt::format("{}/seed-{}", place, plan.seeds[next]);
        auto attempt = Attempt::start(record_, plan.timeout, caller_signals);
        if (!attempt) return attempt.error();
        attempts.push_back(std::move(*attempt));
      }
      progress.show(passed_);
      await_news();
      for (std::unique_ptr<Attempt>& attempt : attempts) {
        if (auto judged = found_.empty() ? judge(attempt, place) : Result<>(); !judged) return judged;
      }
      std::erase(attempts, nullptr);
    }
    return {};
  }

  void await_news() {
    constexpr timespec kBetweenChecks{.tv_nsec = 20'000'000};
    SignalSet wanted = only(SIGCHLD);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
      // Under nohup, or in the background of a script.
      struct sigaction action {};
      if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) wanted |= only(signal);
    }
    const long signal = sys::call(SYS_rt_sigtimedwait, &wanted, nullptr, &kBetweenChecks, sizeof wanted);
    if (signal > 0 && signal != SIGCHLD) signal_ = static_cast<int>(signal);
  }

  // Drops the attempt once it has ended.
  Result<> judge(std::unique_ptr<Attempt>& attempt, const std::string& place) {
    const auto checked = attempt->check();
    if (!checked) return checked.error();
    const std::optional<Attempt::Verdict>& verdict = *checked;
    if (!verdict) return {};
    warnings_.insert(verdict->warnings.begin(), verdict->warnings.end());
    if (verdict->failure.empty()) {
      passed_++;
    } else {
      if (auto moved = trace::Folder::move(attempt->path(), place); !moved) return moved;
      found_ =
          fmt::format("Seed {} failed, after {} had passed: {}.", attempt->seed(), passed_, verdict->failure);
    }
    attempt.reset();
    return {};
  }

  RecordOptions record_;
  std::optional<std::string> path_;
  HuntOptions hunt_options_;
  CpuOption cpu_;
  CodeCacheOption code_cache_;
  uint64_t passed_ = 0;
  std::string found_;
  std::set<std::string> warnings_;
  int signal_ = 0;
};

}  // namespace

std::unique_ptr<Subcommand> make_hunt() { return std::make_unique<Hunt>(); }

}  // namespace skidless::cli
