#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "base/number.h"
#include "frontend/cli/output.h"
#include "frontend/cli/subcommand.h"
#include "frontend/profile/saved_profile.h"
#include "frontend/profile/views/views.h"

namespace skidless::cli {
namespace {

std::optional<double> share_in(std::string_view percent) {
  if (percent.ends_with('%')) percent.remove_suffix(1);
  double number = -1;
  const auto [end, error] = std::from_chars(percent.begin(), percent.end(), number);
  return end == percent.end() && number >= 0 && number <= 100 ? std::optional(number / 100) : std::nullopt;
}

class Report : public Subcommand {
 public:
  Syntax syntax() override {
    return {
        .name = "report",
        .summary = "Read a saved profile again, as a table, a tree or annotated source",
        .options = {{"PROFILE", "FILE", "What skidless profile has written (default: perf.data)", &path_},
                    {"--top-down", "", "Show each function's callees", &top_down_},
                    {"--bottom-up", "", "Show each function's callers", &bottom_up_},
                    {"--source", "", "Show your hot lines, and what each has called", &source_},
                    {"-e,--event", "EVENTS", "Show only this one of the profile's events", &event_},
                    {"--filter", "TEXT", "Show only what happens under functions with TEXT in their name",
                     &options_.filter},
                    {"-n,--limit", "ROWS", "Show the ROWS largest rows, however small", &rows_},
                    {"--percent-limit", "PERCENT", "Leave out rows with a smaller share", &percent_},
                    {"--hide-libraries", "inlined|all",
                     "Charge library code to the line of yours that called it", &hidden_},
                    {"--own", "TEXT", "Take code for yours if TEXT is in its name, source or object",
                     &options_.ownership.own},
                    {"--library", "TEXT", "Take such code for a library", &options_.ownership.library},
                    {"--full-names", "", "Shorten nothing", &full_names_}},
        .examples = {
            {"Show who calls whom, without the libraries", "skidless report --top-down --hide-libraries all"},
            {"Find who calls malloc", "skidless report --bottom-up --filter malloc"},
            {"Show the hot lines of an earlier profile", "skidless report perf.data.old --source"}}};
  }

  Result<Ending> run() override {
    if (const auto usable = read_options(); !usable) return usable.error();
    const auto saved = profile::SavedProfile::read(path_.value_or("perf.data"));
    if (!saved) return saved.error();
    const profile::Profile& profile = (*saved)->profile();
    if (const auto found = find_event(profile); !found) return found.error();
    if (const auto usable = check_against(profile); !usable) return usable.error();
    const profile::View view = top_down_    ? profile::kTopDown
                               : bottom_up_ ? profile::kBottomUp
                               : source_    ? profile::kSource
                                            : profile::kTable;
    return print_and_end(profile::show(profile, view, options_) + (*saved)->remarks());
  }

 private:
  Result<> read_options() {
    if (int{top_down_} + int{bottom_up_} + int{source_} > 1) {
      return Error{.what = "cannot use more than one of --top-down, --bottom-up and --source",
                   .cause = "the report has one form",
                   .remedy = "run it once for each"};
    }
    if (rows_ && (options_.rows = parse_number<size_t>(*rows_)).value_or(0) == 0) {
      return Error{.what = fmt::format("cannot show '{}' rows", *rows_),
                   .cause = "a limit is a whole number from 1 up",
                   .remedy = "write it like --limit 50"};
    }
    if (percent_ && !(options_.least_share = share_in(*percent_))) {
      return Error{.what = fmt::format("cannot leave out rows under '{}'", *percent_),
                   .cause = "a share is a number from 0 to 100",
                   .remedy = "write it like --percent-limit 0.5"};
    }
    if (hidden_ && hidden_ != "inlined" && hidden_ != "all") {
      return Error{.what = fmt::format("cannot hide the libraries '{}'", *hidden_),
                   .cause = "that is no choice of --hide-libraries",
                   .remedy = "use inlined or all"};
    }
    if (hidden_)
      options_.hidden = hidden_ == "all" ? profile::Hidden::AllLibraries : profile::Hidden::InlinedLibraries;
    if (!full_names_) options_.width = width_for(STDOUT_FILENO);
    return {};
  }

  Result<> find_event(const profile::Profile& profile) {
    if (!event_) return {};
    std::string names;
    for (size_t index = 0; const profile::ProfiledEvent& event : profile.events) {
      if (event.name() == *event_ || event.named.spelling == *event_) options_.event = index;
      names += fmt::format("{}{}", index++ == 0 ? "" : ", ", event.name());
    }
    if (options_.event) return {};
    return Error{.what = fmt::format("cannot show the event '{}'", *event_),
                 .cause = fmt::format("the profile has only {}", names),
                 .remedy = "name one of those, or profile again with -e"};
  }

  Result<> check_against(const profile::Profile& profile) const {
    const bool needs_stacks = top_down_ || bottom_up_ || options_.hidden == profile::Hidden::AllLibraries;
    if (needs_stacks && !profile.has_stacks && !profile.by_stack) {
      return Error{.what = "cannot show who has called whom",
                   .cause = "the profile has no stacks",
                   .remedy = "profile again without --call-graph none"};
    }
    const auto matches = [&](const profile::Function& function) {
      return function.kind != profile::Function::Kind::Thread &&
             function.name.find(*options_.filter) != std::string::npos;
    };
    if (!options_.filter || std::ranges::any_of(profile.names.functions, matches)) return {};
    return Error{.what = fmt::format("cannot filter by '{}'", *options_.filter),
                 .cause = "no function of the profile has that in its name",
                 .remedy = "see the names with --full-names --limit 1000"};
  }

  std::optional<std::string> path_;
  std::optional<std::string> event_;
  std::optional<std::string> rows_;
  std::optional<std::string> percent_;
  std::optional<std::string> hidden_;
  bool top_down_ = false;
  bool bottom_up_ = false;
  bool source_ = false;
  bool full_names_ = false;
  profile::ViewOptions options_;
};

}  // namespace

std::unique_ptr<Subcommand> make_report() { return std::make_unique<Report>(); }

}  // namespace skidless::cli
