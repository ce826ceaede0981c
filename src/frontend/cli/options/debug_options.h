// What `debug` and `serve` share: the trace, the process and the place to begin at.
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

  std::vector<Option> options();
  // Goes to the first place, and shows its progress on stderr. Once `interrupt` is set, it stops where it is.
  Result<> begin(const volatile std::sig_atomic_t& interrupt);
  void serve(debug::Connection connection, debug::OwnGdb own_gdb = {});

 private:
  Result<debug::ProcessHistory> choose_process(const trace::Directory& directory,
                                               const debug::Place& place) const;

  std::optional<std::string> path_;
  std::optional<std::string> pid_;
  std::optional<std::string> place_;
  std::optional<std::string> budget_;

  std::unique_ptr<launch::Replay> replay_;
  std::unique_ptr<debug::Timeline> timeline_;
  debug::Arrival arrival_;
};

}  // namespace skidless::cli
