#include <fmt/core.h>

#include "frontend/cli/output.h"
#include "frontend/cli/subcommand.h"
#include "frontend/compare/comparison.h"

namespace skidless::cli {
namespace {

constexpr int kPastThresholdStatus = 1;

class Compare : public Subcommand {
 public:
  Syntax syntax() override {
    return {
        .name = "compare",
        .summary = "Show what has changed between two reports of stat --json, and fail if a count has grown",
        .options = {{"OLD", "FILE", "The report to compare with", &old_path_},
                    {"NEW", "FILE", "The report to judge", &new_path_},
                    {"--threshold", "PERCENT", "How much a count may grow, such as 0.5% (default: 0%)",
                     &threshold_},
                    {"--markdown", "", "Write Markdown", &markdown_},
                    {"--json", "", "Write JSON", &json_}},
        .examples = {{"Fail if a count has grown by more than half a percent",
                      "skidless compare old.json new.json --threshold 0.5%"},
                     {"Write the changes as a comment for a pull request",
                      "skidless compare old.json new.json --markdown"}}};
  }

  Result<Ending> run() override {
    const auto comparison = compare_files();
    if (!comparison) return comparison.error();
    for (const std::string& warning : comparison->warnings)
      std::fputs(fmt::format("skidless: warning: {}\n", printable(warning)).c_str(), stderr);
    const auto format = markdown_ ? compare::as_markdown : compare::as_text;
    if (const auto printed = print_and_end((json_ ? compare::as_json : format)(*comparison)); !printed)
      return printed.error();
    return Ending{comparison->is_past_threshold() ? kPastThresholdStatus : 0};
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
    return compare::Comparison::of(*before, *after, *threshold);
  }

  std::optional<std::string> old_path_;
  std::optional<std::string> new_path_;
  std::optional<std::string> threshold_;
  bool markdown_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Subcommand> make_compare() { return std::make_unique<Compare>(); }

}  // namespace skidless::cli
