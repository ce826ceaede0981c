#include <fmt/core.h>

#include "frontend/cli/output.h"
#include "frontend/cli/subcommand.h"
#include "frontend/launch/descriptors.h"
#include "frontend/listing/code_names.h"
#include "frontend/listing/extraction.h"
#include "frontend/listing/filter.h"
#include "frontend/listing/formats.h"

namespace skidless::cli {
namespace {

Result<> print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::ferror(stdout) == 0) return {};
  return Error{.what = "cannot print the events",
               .cause = describe_errno(errno),
               .remedy = "send them somewhere else"};
}

class Trace : public Subcommand {
 public:
  Syntax syntax() override {
    return {.name = "trace",
            .summary = "Look into a trace: a summary, its events, or a check of its files",
            .options = {{"ACTION", "info|events|verify|extract",
                         "Sum it up, list its events, check its files, or copy out those it has mapped",
                         &action_},
                        {"DIR", "", "The trace (default: the newest)", &path_},
                        {"--json", "", "Report as JSON", &json_},
                        {"-e,--event", "NAMES", "events: only these system calls, signals or kinds",
                         &event_names_},
                        {"-p,--pid", "PID",
                         "events: only this process or thread, or the processes of this name", &process_},
                        {"--failed", "", "events: only the calls that failed", &only_failed_},
                        {"-o,--output", "DIR", "extract: where the files go", &output_}},
            .examples = {
                {"Sum up the newest trace", "skidless trace info"},
                {"List a trace's system calls and signals", "skidless trace events my-trace"},
                {"List the files that were not found", "skidless trace events my-trace -e openat --failed"},
                {"Get the recorded binaries, for lldb", "skidless trace extract my-trace -o files"},
                {"Check every byte of a trace that has been copied", "skidless trace verify my-trace"}}};
  }

  Result<Ending> run() override {
    if (action_ == "verify") return verify();
    if (action_ == "extract") return extract();
    if (action_ != "info" && action_ != "events") {
      return Error{.what = "cannot read the command line",
                   .cause = action_ ? fmt::format("there is no action '{}'", *action_) : "it names no action",
                   .remedy = "use `skidless trace info`, `skidless trace events` or `skidless trace verify`"};
    }
    const auto directory = trace::Directory::open(path_);
    if (!directory) return directory.error();
    if (action_ == "events") return list_events(*directory);
    const auto survey = listing::take_survey(*directory);
    if (!survey) return survey.error();
    return print_and_end((json_ ? listing::info_json : listing::info_text)(*directory, *survey));
  }

 private:
  Result<std::string> verdict() const {
    const auto directory = trace::Directory::open(path_);
    if (!directory) return directory.error();
    const auto survey = listing::take_survey(*directory);
    if (!survey) return survey.error();
    if (const auto verified = directory->verify_stored_files(); !verified) return verified.error();
    return (json_ ? listing::verified_json : listing::verified_text)(*directory, *survey);
  }

  Result<Ending> verify() const {
    const auto text = verdict();
    if (text) return print_and_end(*text);
    if (json_) std::ignore = print_and_end(listing::damage_json(text.error()));
    return text.error();
  }

  Result<Ending> extract() const {
    if (!output_)
      return Error{
          .what = "cannot extract the files", .cause = "no directory is named", .remedy = "add -o DIR"};
    const auto directory = trace::Directory::open(path_);
    if (!directory) return directory.error();
    launch::allow_more_descriptors();
    const auto names = listing::extract_files(*directory, *output_);
    return names ? print_and_end(*names) : names.error();
  }

  Result<Ending> list_events(const trace::Directory& directory) const {
    auto filter = listing::Filter::make(event_names_, process_, only_failed_);
    if (!filter) return filter.error();
    listing::CodeNames names(directory.data());
    // Each process that was alive at once has its stream open.
    launch::allow_more_descriptors();

    Result<> fine = print(json_ ? fmt::format(R"({{"format":{},"events":[)", listing::kJsonFormat)
                                : listing::entry_heading());
    bool is_first = true;
    const auto print_entry = [&](const listing::Entry& entry) {
      names.follow(entry);
      if (!filter->keeps(entry)) return Result<>();
      const bool needs_comma = json_ && !std::exchange(is_first, false);
      return print((needs_comma ? ",\n" : "\n") +
                   (json_ ? listing::entry_json : listing::entry_text)(entry, names.place_of(entry)));
    };
    if (fine) fine = listing::for_each_entry(directory.data(), print_entry);
    std::ignore = print(json_ && fine ? "\n]}\n" : "\n");
    std::fflush(stdout);
    if (fine) fine = print("");
    return fine ? Result<Ending>(Ending{}) : fine.error();
  }

  std::optional<std::string> action_;
  std::optional<std::string> path_;
  bool json_ = false;
  std::vector<std::string> event_names_;
  std::optional<std::string> process_;
  bool only_failed_ = false;
  std::optional<std::string> output_;
};

}  // namespace

std::unique_ptr<Subcommand> make_trace() { return std::make_unique<Trace>(); }

}  // namespace skidless::cli
