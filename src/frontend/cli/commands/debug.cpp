#include "frontend/cli/own_gdb.h"

namespace skidless::cli {
namespace {

class Debug : public Subcommand {
 public:
  Syntax syntax() override {
    std::vector<Option> options = options_.options();
    options.push_back(gdb_.option());
    options.back().help += ". Words after -- go to it.";
    return {.name = "debug",
            .summary = "Start gdb on a recording, where it can run backwards",
            .options = std::move(options),
            .passed_on = &gdb_arguments_,
            .examples = {{"Start at the end of the newest recording, to walk back from a crash",
                          "skidless debug --at end"},
                         {"Pass options on to gdb", "skidless debug my-trace -- -batch -ex continue"}}};
  }

  Result<Ending> run() override {
    options_.remarks = DebugOptions::Remarks::ForOwnGdb;
    return gdb_.run(options_, gdb_arguments_);
  }

 private:
  DebugOptions options_;
  GdbOption gdb_;
  std::vector<std::string> gdb_arguments_;
};

}  // namespace

std::unique_ptr<Subcommand> make_debug() { return std::make_unique<Debug>(); }

}  // namespace skidless::cli
