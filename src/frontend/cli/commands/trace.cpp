#include <fmt/core.h>

#include "frontend/cli/output.h"
#include "frontend/cli/subcommand.h"
#include "frontend/launch/cutting.h"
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

Result<Ending> success_or(const Result<>& done) { return done ? Result<Ending>(Ending{}) : done.error(); }

class Trace : public Subcommand {
 public:
  Syntax syntax() override {
    return {.name = "trace",
            .summary = "Look into a trace, pack it into one file, cut it, or manage the default directory",
            .options = {{"ACTION", "info|events|verify|extract|pack|cut|list|rm",
                         "Sum it up, list its events, check it, copy out its binaries, pack it, or drop its "
                         "beginning; list or remove traces",
                         &action_},
                        {"DIR", "", "The trace (default: the newest). rm takes one or more.", &paths_},
                        {"-o,--output", "FILE",
                         "For pack, the new file; for cut and extract, the new directory", &output_},
                        {"--at", "POSITION", "For cut: where the new trace starts", &position_},
                        {"--json", "", "Report as JSON", &json_},
                        {"-e,--event", "NAMES", "For events: only these system calls, signals or kinds",
                         &event_names_},
                        {"-p,--pid", "PID",
                         "For events: only this process or thread, or the processes of this name", &process_},
                        {"--failed", "", "For events: only the calls that failed", &only_failed_}},
            .examples = {
                {"Sum up the newest trace", "skidless trace info"},
                {"List a trace's system calls and signals", "skidless trace events my-trace"},
                {"List the files that were not found", "skidless trace events my-trace -e openat --failed"},
                {"Get the recorded binaries, for lldb", "skidless trace extract my-trace -o files"},
                {"Check every byte of a trace that has been copied", "skidless trace verify my-trace"},
                {"Make one file to send", "skidless trace pack my-trace -o bug.tar.zst"},
                {"Drop all before an event", "skidless trace cut my-trace --at 0:10 -o short"},
                {"Show the traces in the default directory", "skidless trace list"},
                {"Delete one", "skidless trace rm true-0"}}};
  }

  Result<Ending> run() override {
    if (const std::string cause = misuse(); !cause.empty()) {
      return Error{
          .what = "cannot read the command line", .cause = cause, .remedy = "see `skidless trace --help`"};
    }
    if (!paths_.empty()) path_ = paths_.front();
    if (action_ == "verify") return verify();
    if (action_ == "list") return list_traces();
    if (action_ == "rm") return remove();
    if (action_ == "cut") return cut();
    if (action_ == "extract") return extract();
    const auto directory = trace::Directory::open(path_);
    if (!directory) return directory.error();
    if (output_) return success_or(directory->pack(*output_));
    if (action_ == "events") return list_events(*directory);
    const auto survey = listing::take_survey(*directory);
    if (!survey) return survey.error();
    return print_and_end((json_ ? listing::info_json : listing::info_text)(*directory, *survey));
  }

 private:
  // Empty if the command line suits the action.
  std::string misuse() const {
    if (!action_) return "it names no action";
    const std::string& action = *action_;
    const auto is_one_of = [&](std::initializer_list<std::string_view> actions) {
      return std::ranges::count(actions, action) != 0;
    };
    if (!is_one_of({"info", "events", "verify", "extract", "pack", "cut", "list", "rm"}))
      return fmt::format("there is no action '{}'", action);
    if (const size_t most = action == "list" ? 0 : 1; action != "rm" && paths_.size() > most)
      return fmt::format("'{}' is not expected here", paths_[most]);
    if (action == "rm" && paths_.empty()) return "rm needs the name of a trace";
    if (action == "pack" && !output_) return "pack needs -o FILE";
    if (action == "cut" && !position_) return "cut needs --at POSITION";
    if (position_ && action != "cut") return "--at is only for cut";
    if (action == "extract" && !output_) return "extract needs -o DIR";
    if (output_ && !is_one_of({"pack", "cut", "extract"})) return "-o is only for pack, cut and extract";
    if (action != "events" && (process_ || only_failed_ || !event_names_.empty()))
      return "-e, -p and --failed are only for events";
    return json_ && is_one_of({"pack", "cut", "rm", "extract"}) ? fmt::format("{} has no --json", action)
                                                                : "";
  }

  Result<Ending> list_traces() const {
    const auto paths = trace::Directory::list();
    if (!paths) return paths.error();
    return print_and_end((json_ ? listing::traces_json : listing::traces_text)(*paths));
  }

  Result<Ending> remove() const {
    Result<> removed;
    for (size_t i = 0; i < paths_.size() && removed; i++) removed = trace::Directory::remove_named(paths_[i]);
    trace::Directory::prune_shared_files();
    return success_or(removed);
  }

  Result<Ending> cut() const {
    const auto position = trace::Position::parse(position_.value_or(""));
    if (!position) {
      return Error{.what = fmt::format("cannot use --at '{}'", position_.value_or("")),
                   .cause = "a position is STREAM:EVENT or STREAM:EVENT+N",
                   .remedy = "take one from `skidless trace events`"};
    }
    auto replay = launch::Replay::open(path_);
    if (!replay) return replay.error();
    const auto made = launch::cut_trace(*replay, *position, output_);
    if (!made) return made.error();
    const std::optional<std::string>& path = *made;
    if (!path) return Ending{kOwnErrorStatus};
    if (!output_) std::fputs(fmt::format("skidless: the trace is in {}\n", printable(*path)).c_str(), stderr);
    return Ending{};
  }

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
    const auto directory = trace::Directory::open(path_);
    if (!directory) return directory.error();
    launch::allow_more_descriptors();
    const auto names = listing::extract_files(*directory, output_.value_or(""));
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
    return success_or(fine);
  }

  std::optional<std::string> action_;
  std::vector<std::string> paths_;
  std::optional<std::string> path_;  // the first of those
  std::optional<std::string> output_;
  std::optional<std::string> position_;
  bool json_ = false;
  std::vector<std::string> event_names_;
  std::optional<std::string> process_;
  bool only_failed_ = false;
};

}  // namespace

std::unique_ptr<Subcommand> make_trace() { return std::make_unique<Trace>(); }

}  // namespace skidless::cli
