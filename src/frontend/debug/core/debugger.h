// A debugger on one recorded process, whatever protocol drives it.
#pragma once

#include "frontend/debug/core/target.h"

namespace skidless::debug {

struct Move {
  bool is_backward = false;
  bool steps = false;
  uint32_t tid = 0;
  bool is_alone = false;  // the client expects to hear of no other thread
  std::vector<replay_rpc::Breakpoint> breakpoints;
  std::vector<replay_rpc::Watchpoint> watchpoints;
  uint64_t signals = 0;  // that stop it; bit 0 is signal 1
  std::vector<uint32_t> syscalls;
  bool stops_at_forks = false;
};

class Debugger {
 public:
  // `arrival` is how the timeline came to where it stands.
  Debugger(Timeline& timeline, const Arrival& arrival);

  Timeline& timeline() const { return timeline_; }
  Target& target() { return target_; }
  uint32_t pid() const { return timeline_.history().pid; }
  // `wanted` if it lives, and otherwise the thread that runs next, or any.
  uint32_t living_thread(uint32_t wanted);

  // Moves on the timeline, unless the client has set up a call: that runs as a diversion. What the user
  // should know goes to `observer` as output, and an error shows as an interrupt.
  Arrival perform(const Move& move, ReplayObserver& observer);
  Result<Arrival> go_to(const Place& place, ReplayObserver& observer);
  // The timeline has been moved. `wanted_tid` may be 0.
  void stand_at(replay_rpc::Hit hit, uint32_t wanted_tid);

  // The stop that the client was last told of. A move forward passes it.
  const replay_rpc::Hit& last_stop() const { return last_stop_; }
  void note_stop(const replay_rpc::Hit& hit);

  // What happens to the process at the end of the timeline, as a line for the user.
  std::string describe_end() const;

 private:
  Result<Arrival> move_on_timeline(const Move& move, ReplayObserver& observer);

  Timeline& timeline_;
  Target target_;
  replay_rpc::Hit last_stop_;
};

}  // namespace skidless::debug
