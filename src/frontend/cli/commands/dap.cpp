#include "frontend/cli/own_gdb.h"
#include "frontend/debug/gdb/scripts.h"

namespace skidless::cli {
namespace {

class Dap : public Subcommand {
 public:
  Syntax syntax() override {
    std::vector<Option> options = options_.options();
    options.push_back(gdb_.option());
    return {.name = "dap",
            .summary = "Serve a recording to an editor, in the Debug Adapter Protocol on stdin and stdout",
            .options = std::move(options),
            .examples = {{"What an editor runs, to begin at the crash", "skidless dap my-trace --at end"}}};
  }

  Result<Ending> run() override {
    options_.remarks = DebugOptions::Remarks::ForOwnGdb;
    return gdb_.call(options_, debug::dap_script(), "skidless_dap.serve_editor",
                     options_.has_place() ? "True" : "False");
  }

 private:
  DebugOptions options_;
  GdbOption gdb_;
};

}  // namespace

std::unique_ptr<Subcommand> make_dap() { return std::make_unique<Dap>(); }

}  // namespace skidless::cli
