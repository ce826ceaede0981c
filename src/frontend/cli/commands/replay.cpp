#include <fmt/core.h>

#include "frontend/cli/options/code_cache_option.h"
#include "frontend/launch/replaying.h"

namespace skidless::cli {
namespace {

class ReplayCommand : public Subcommand {
 public:
  Syntax syntax() override {
    return {.name = "replay",
            .summary = "Repeat a recorded run exactly: the same instructions, output and exit status",
            .options = {{"DIR", "", "The trace (default: the newest)", &path_},
                        code_cache_.size_option(),
                        code_cache_.saving_option()},
            .examples = {{"Repeat the newest recording", "skidless replay"},
                         {"Repeat the one in a directory", "skidless replay my-trace"}}};
  }

  Result<Ending> run() override {
    const auto code_cache = code_cache_.settings();
    if (!code_cache) return code_cache.error();
    auto replay = launch::Replay::open(path_);
    if (!replay) return replay.error();
    const auto shm = run_shm::RunShm::create(replay->complete({.code_cache = *code_cache}));
    if (!shm) return shm.error();
    const auto outcome = replay->run(shm->get(), false);
    if (!outcome) return outcome.error();
    if (const auto& failure = outcome->failure) return *failure;
    if (!outcome->why_it_ends_early.empty()) {
      std::fputs(
          fmt::format("skidless: the trace ends early: {}. It was replayed up to its last complete event.\n",
                      outcome->why_it_ends_early)
              .c_str(),
          stderr);
    }
    return outcome->ending.value_or(Ending{kOwnErrorStatus});
  }

 private:
  std::optional<std::string> path_;
  CodeCacheOption code_cache_;
};

}  // namespace

std::unique_ptr<Subcommand> make_replay() { return std::make_unique<ReplayCommand>(); }

}  // namespace skidless::cli
