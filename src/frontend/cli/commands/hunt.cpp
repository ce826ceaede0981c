#include <fmt/core.h>
#include <unistd.h>

#include "frontend/cli/options/hunt_options.h"
#include "frontend/cli/options/recording_options.h"
#include "frontend/cli/output.h"
#include "frontend/hunt/diagnosis.h"
#include "frontend/launch/path_search.h"

namespace skidless::cli {
namespace {

constexpr int kFoundStatus = 1;
constexpr std::chrono::milliseconds kLeastPatience{30'000};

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

class Hunt : public Subcommand {
 public:
  Syntax syntax() override {
    Syntax syntax{.name = "hunt",
                  .summary = "Record a command under chaotic schedules until it fails, and keep that trace",
                  .options = hunt_options_.options(),
                  .command = &record_.command};
    syntax.options.push_back(
        {"-o,--output", "DIR", "The failing trace (default: under $XDG_DATA_HOME/skidless)", &path_});
    syntax.options.push_back(
        {"--no-races", "", "Do not fail a run that passes for an unlocked increment", &ignores_races_});
    syntax.options.push_back({"--faults", "",
                              "Also inject short reads and writes, EINTR and spurious wake-ups",
                              &record_.injects_faults});
    syntax.options.push_back(recording_.cpu_option());
    syntax.options.push_back(recording_.code_cache.size_option());
    syntax.options.push_back(recording_.code_cache.saving_option());
    syntax.examples = {{"Catch a rare failure, and keep its trace", "skidless hunt -o found -- ./flaky-test"},
                       {"Take the second of four machines' share of the seeds",
                        "skidless hunt --seeds 1-200 --shard 2/4 --timeout 10s -- ./flaky-test"}};
    return syntax;
  }

  Result<Ending> run() override {
    auto plan = hunt_options_.plan();
    if (!plan) return plan.error();
    plan->looks_for_races = !ignores_races_;
    if (const auto read = recording_.read_into(record_); !read) return read.error();
    if (const auto found = launch::check_program(record_.command.front(), getenv("PATH")); !found)
      return found.error();
    const auto place = trace::Directory::reserve(path_, record_.command.front());
    if (!place) return place.error();
    hunt::HuntResult result;
    const auto searched = hunt::search_seeds(*plan, record_, *place, result);
    // It stays if it has a trace.
    rmdir(place->c_str());
    for (const std::string& warning : result.warnings)
      std::fputs(fmt::format("skidless: {}\n", warning).c_str(), stderr);
    if (!searched) return searched.error();
    if (result.signal != 0) return Ending{.signal = result.signal};
    if (result.failure.empty()) return print_and_end(fmt::format("No failure in {} seeds.\n", result.passed));
    // The diagnosis can take a while.
    std::fputs(
        fmt::format("{}\nTo debug it:\n  skidless debug {}\n", result.failure, shell_word(*place)).c_str(),
        stdout);
    std::fflush(stdout);
    const auto printed = print_and_end(
        hunt::diagnosis_of(*place, result.racing_pid, std::max(2 * plan->timeout, kLeastPatience)));
    return printed ? Result<Ending>(Ending{kFoundStatus}) : printed;
  }

 private:
  launch::RecordOptions record_;
  std::optional<std::string> path_;
  bool ignores_races_ = false;
  HuntOptions hunt_options_;
  RecordingOptions recording_;
};

}  // namespace

std::unique_ptr<Subcommand> make_hunt() { return std::make_unique<Hunt>(); }

}  // namespace skidless::cli
