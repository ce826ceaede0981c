#pragma once

#include <map>

#include "common/replay_rpc/messages.h"
#include "frontend/debug/gdb/text.h"

namespace skidless::debug {

// The breakpoints and watchpoints that the debugger has set. They never touch the program's memory.
class PointList {
 public:
  // Each answers a packet: Z and z.
  std::string insert(Arguments arguments) { return change(arguments, true); }
  std::string remove(Arguments arguments) { return change(arguments, false); }

  std::vector<replay_rpc::Breakpoint> breakpoints() const;
  const std::vector<replay_rpc::Watchpoint>& watchpoints() const { return watchpoints_; }

 private:
  std::string change(Arguments arguments, bool inserts);

  // By address, and whether it was asked for as a hardware breakpoint.
  std::map<std::pair<GuestAddr, bool>, std::vector<std::string>> conditions_;
  std::vector<replay_rpc::Watchpoint> watchpoints_;
};

}  // namespace skidless::debug
