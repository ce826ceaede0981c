#include <fmt/core.h>
#include <unistd.h>

#include "frontend/cli/options/hunt_options.h"
#include "frontend/cli/options/recording_options.h"
#include "frontend/cli/output.h"

namespace skidless::cli {
namespace {

class Record : public Subcommand {
 public:
  Syntax syntax() override {
    return {.name = "record",
            .summary = "Run a command and write a trace of its whole process tree, for an exact replay",
            .options = {{"-o,--output", "DIR", "The new trace (default: under $XDG_DATA_HOME/skidless)",
                         &options_.path},
                        recording_.cpu_option(),
                        {"--chaos", "SEED", "Schedule the threads at random, to bring out races", &chaos_},
                        recording_.code_cache.size_option(),
                        recording_.code_cache.saving_option()},
            .command = &options_.command,
            .examples = {{"Record a run, as the newest trace", "skidless record -- date"},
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
    if (!chaos_) return {};
    const auto seed = read_seed(*chaos_);
    if (!seed) return seed.error();
    options_.chaos_seed = *seed;
    return {};
  }

  launch::RecordOptions options_;
  std::optional<std::string> chaos_;
  RecordingOptions recording_;
};

}  // namespace

std::unique_ptr<Subcommand> make_record() { return std::make_unique<Record>(); }

}  // namespace skidless::cli
