// What `debug`, `serve`, `query` and `dap` share: the trace, the process and the place to begin at.
#pragma once

#include "base/non_copyable.h"
#include "frontend/cli/subcommand.h"
#include "frontend/debug/gdb/session.h"
#include "frontend/launch/replaying.h"

namespace skidless::cli {

class DebugOptions : NonCopyable {
 public:
  // No process of the replay outlasts it.
  ~DebugOptions();

  // The trace, the process, the place and the budgets, in that order.
  std::vector<Option> options();
  void set_path(std::string path) { path_ = std::move(path); }
  bool has_process() const { return pid_.has_value(); }
  bool has_place() const { return place_.has_value(); }

  // What it says on stderr, besides its progress.
  enum class Remarks : uint8_t {
    None,
    OfChoice,
    ForOwnGdb,
    ForAnyDebugger
  } remarks = Remarks::ForAnyDebugger;
  // Unless it has a place.
  bool starts_in_last_program = false;

  // Goes to the first place, and shows its progress on stderr. Once `interrupt` is set, it stops where it is.
  Result<> begin(const volatile std::sig_atomic_t& interrupt);
  void serve(debug::Connection connection, debug::OwnGdb own_gdb = {});
  // Whether this machine's dynamic linker is the recorded one. gdb opens that by the name in the program.
  bool has_recorded_linker() const;

 private:
  Result<debug::ProcessHistory> choose_process(const debug::Place& place) const;
  void remark_on(const debug::ProcessHistory& chosen) const;

  std::optional<std::string> path_;
  std::optional<std::string> pid_;
  std::optional<std::string> place_;
  std::optional<std::string> budget_;
  std::optional<std::string> disk_budget_;

  std::unique_ptr<launch::Replay> replay_;
  debug::Recording recording_;
  std::unique_ptr<debug::Timeline> timeline_;
  debug::Arrival arrival_;
};

}  // namespace skidless::cli
