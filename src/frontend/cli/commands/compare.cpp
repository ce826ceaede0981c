#include <fmt/core.h>

#include "frontend/cli/output.h"
#include "frontend/cli/subcommand.h"
#include "frontend/compare/comparison.h"

namespace skidless::cli {
namespace {

constexpr int kFailedStatus = 1;

class Compare : public Subcommand {
 public:
  Syntax syntax() override {
    return {
        .name = "compare",
        .summary = "Show what has changed between two reports, and where, and fail if a count has grown",
        .options =
            {{"OLD", "FILE", "The report to compare with: JSON of stat, Google Benchmark or pytest-benchmark",
              &old_path_},
             {"NEW", "FILE", "The report to judge", &new_path_},
             {"--threshold", "PERCENT", "How much a count may grow, such as 0.5% (default: 0%)", &threshold_},
             {"--strict", "", "Fail too if the runs cannot be compared, as when one has crashed", &strict_},
             {"--flamegraph", "FILE", "Write a differential flame graph (SVG)", &flame_graph_path_},
             {"--markdown", "", "Write Markdown", &markdown_},
             {"--json", "", "Write JSON", &json_}},
        .examples = {{"Fail if a count has grown by more than half a percent",
                      "skidless compare old.json new.json --threshold 0.5% --strict"},
                     {"Write the changes as a comment for a pull request",
                      "skidless compare old.json new.json --markdown"}}};
  }

  Result<Ending> run() override {
    const auto comparison = compare_files();
    if (!comparison) return comparison.error();
    for (const compare::Warning& warning : comparison->warnings)
      std::fputs(fmt::format("skidless: warning: {}\n", printable(warning.text)).c_str(), stderr);
    const auto format = markdown_ ? compare::as_markdown : compare::as_text;
    if (const auto printed = print_and_end((json_ ? compare::as_json : format)(*comparison)); !printed)
      return printed.error();
    const bool has_failed = comparison->is_past_threshold() || (strict_ && !comparison->obstacles().empty());
    return Ending{has_failed ? kFailedStatus : 0};
  }

 private:
  Result<compare::Comparison> compare_files() const {
    if (!old_path_ || !new_path_) {
      return Error{.what = "cannot read the command line",
                   .cause = "compare needs two reports",
                   .remedy = "run `skidless compare OLD.json NEW.json`"};
    }
    if (markdown_ && json_) {
      return Error{.what = "cannot use both --markdown and --json",
                   .cause = "the comparison has one form",
                   .remedy = "leave one of them out"};
    }
    const auto threshold = compare::Threshold::parse(threshold_.value_or("0%"));
    if (!threshold) return threshold.error();
    const auto before = compare::SavedReport::read(*old_path_);
    if (!before) return before.error();
    const auto after = compare::SavedReport::read(*new_path_);
    if (!after) return after.error();
    auto comparison = compare::Comparison::of(*before, *after, *threshold);
    if (!comparison || !flame_graph_path_) return comparison;
    const auto picture = compare::as_flame_graph(*comparison, *before, *after);
    if (!picture) return picture.error();
    auto output = Output::file(*flame_graph_path_);
    if (!output) return output.error();
    if (const auto written = output->write(*picture); !written) return written.error();
    return comparison;
  }

  std::optional<std::string> old_path_;
  std::optional<std::string> new_path_;
  std::optional<std::string> threshold_;
  std::optional<std::string> flame_graph_path_;
  bool strict_ = false;
  bool markdown_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Subcommand> make_compare() { return std::make_unique<Compare>(); }

}  // namespace skidless::cli
