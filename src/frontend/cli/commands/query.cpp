#include <fmt/core.h>

#include <algorithm>

#include "frontend/cli/own_gdb.h"

namespace skidless::cli {
namespace {

constexpr std::array<std::string_view, 7> kQueryKinds{"calls",  "line",  "writes", "heap",
                                                      "output", "races", "ending"};

class Query : public Subcommand {
 public:
  Syntax syntax() override {
    std::vector<Option> options = options_.options();
    options[0] = {"QUESTION", "[DIR] KIND",
                  "calls FUNCTION, line LINE EXPRESSION..., writes VARIABLE, heap ADDRESS, output TEXT, "
                  "races or ending",
                  &words_};
    options[2].help = "Where to work out the variable or address (default: end)";
    options.push_back({"--json", "", "Answer as JSON", &json_});
    options.push_back({"-n,--limit", "ROWS", "Stop after so many (default: 1000, or 20 races)", &limit_});
    options.push_back(gdb_.option());
    return {
        .name = "query",
        .summary = "Ask a recording about calls, lines, writes, the heap, output or races",
        .options = std::move(options),
        .examples = {
            {"List each call of a function, with its arguments and result", "skidless query calls exit"},
            {"Find the moment at which a message was printed", "skidless query my-trace output 'not found'"},
            {"List the data races", "skidless query my-trace races --json"}}};
  }

  Result<Ending> run() override {
    const auto is_kind = [&](size_t index) {
      return index < words_.size() && std::ranges::count(kQueryKinds, words_[index]) != 0;
    };
    if (!is_kind(0) && !is_kind(1)) {
      return Error{.what = "cannot read the command line",
                   .cause = "it asks for none of calls, line, writes, heap, output, races and ending",
                   .remedy = "see `skidless query --help`"};
    }
    if (!is_kind(0)) {
      options_.set_path(words_[0]);
      words_.erase(words_.begin());
    }
    options_.remarks = words_[0] == "output" ? DebugOptions::Remarks::None : DebugOptions::Remarks::OfChoice;
    options_.starts_in_last_program = true;
    if (limit_) words_.insert(words_.begin(), {"--limit", *limit_});
    for (const auto& [is_set, flag] : {std::pair(json_, "--json"),
                                       {options_.has_place(), "--placed"},
                                       {options_.has_process(), "--own"}}) {
      if (is_set) words_.insert(words_.begin(), flag);
    }
    std::string list;
    for (const std::string& word : words_) list += fmt::format("'{}',", debug::to_hex(word));
    return gdb_.call(options_, "", "skidless_queries.answer_command_line", "[" + list + "]");
  }

 private:
  DebugOptions options_;
  GdbOption gdb_;
  std::vector<std::string> words_;
  std::optional<std::string> limit_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Subcommand> make_query() { return std::make_unique<Query>(); }

}  // namespace skidless::cli
