#include <fmt/core.h>
#include <unistd.h>

#include "base/number.h"
#include "frontend/cli/options/hunt_options.h"
#include "frontend/cli/options/recording_options.h"
#include "frontend/cli/output.h"

namespace skidless::cli {
namespace {

Result<trace::KeepLast> read_keep_last(std::string_view text) {
  constexpr uint64_t kSecond = 1'000'000'000;
  const std::map<std::string_view, trace::KeepLast> units{
      {"ms", {kSecond / 1000}}, {"s", {kSecond}},       {"m", {60 * kSecond}}, {"h", {3600 * kSecond}},
      {"d", {86400 * kSecond}}, {"M", {.bytes = kMiB}}, {"G", {.bytes = kGiB}}};
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const uint64_t count = parse_number<uint16_t>(text.substr(0, digits)).value_or(0);
  if (const auto unit = units.find(text.substr(digits)); unit != units.end() && count != 0)
    return trace::KeepLast{count * unit->second.nanoseconds, count * unit->second.bytes};
  return Error{.what = fmt::format("cannot use --keep-last '{}'", text),
               .cause = "it is neither a duration nor a size",
               .remedy =
                   "give a whole number from 1 to 65535, and then ms, s, m, h or d for a duration, or M or G "
                   "for a size"};
}

class Record : public Subcommand {
 public:
  Syntax syntax() override {
    return {.name = "record",
            .summary = "Run a command and write a trace of its whole process tree, for an exact replay",
            .options = {{"-o,--output", "DIR", "The new trace (default: under $XDG_DATA_HOME/skidless)",
                         &options_.path},
                        {"--keep-last", "LIMIT", "Keep only the recent past, such as 30s, 5m, 2h or 500M",
                         &keep_last_},
                        recording_.cpu_option(),
                        {"--chaos", "SEED", "Schedule the threads at random, to bring out races", &chaos_},
                        recording_.code_cache.size_option(),
                        recording_.code_cache.saving_option()},
            .command = &options_.command,
            .examples = {
                {"Record a run, as the newest trace", "skidless record -- date"},
                {"Keep at least the last minute of a long run", "skidless record --keep-last 1m -- date"},
                {"Record into a directory that another machine can replay",
                 "skidless record --cpu portable -o my-trace -- sh -c 'ls | sort'"}}};
  }

  Result<Ending> run() override {
    if (const auto read = read_options(); !read) return read.error();
    auto errors = Output::stream(STDERR_FILENO);
    const auto session = launch::create_record_session();
    if (!session) return session.error();
    const auto recorded = launch::record_command(options_, *session);
    if (!recorded) return recorded.error();
    std::string remarks;
    for (const std::string& line : recorded->warnings) remarks += fmt::format("skidless: {}\n", line);
    if (recorded->trace && !options_.path)
      remarks += fmt::format("skidless: the trace is in {}\n", printable(recorded->trace->path()));
    if (recorded->failure) remarks += recorded->failure->message();
    // The program's ending matters more than a remark that has nowhere to go.
    if (errors && !remarks.empty()) std::ignore = errors->write(remarks);
    // A shell must still see that Ctrl-C ended the command.
    return recorded->failure && recorded->ending.signal == 0 ? Ending{kOwnErrorStatus} : recorded->ending;
  }

 private:
  Result<> read_options() {
    if (const auto read = recording_.read_into(options_); !read) return read.error();
    const auto keep = keep_last_ ? read_keep_last(*keep_last_) : trace::KeepLast{};
    if (!keep) return keep.error();
    options_.keep_last = *keep;
    if (!chaos_) return {};
    const auto seed = read_seed(*chaos_);
    if (!seed) return seed.error();
    options_.chaos_seed = *seed;
    return {};
  }

  launch::RecordOptions options_;
  std::optional<std::string> chaos_;
  std::optional<std::string> keep_last_;
  RecordingOptions recording_;
};

}  // namespace

std::unique_ptr<Subcommand> make_record() { return std::make_unique<Record>(); }

}  // namespace skidless::cli
