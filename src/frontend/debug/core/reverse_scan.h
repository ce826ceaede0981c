// Finds the last hit before a tick. A replay only runs forwards, so this plays the stretch from a
// checkpoint up to the tick, then the stretch before that, and so on. Once it has gone some way, it
// plays several stretches at a time.
#pragma once

#include <deque>

#include "frontend/debug/core/checkpoints.h"

namespace skidless::debug {

class ReverseScan {
 public:
  ReverseScan(Checkpoints& checkpoints, tether::Run run, tether::Tick origin, const tether::Moment& from);

  // Works for a few milliseconds, and returns whether it is over.
  Result<bool> go_on();
  // Once it is over. There is none if it has come to the origin.
  const tether::Hit& hit() const { return hit_; }
  // There is no hit from here on.
  const tether::Moment& frontier() const { return frontier_; }

 private:
  struct Stretch {
    Replica replica;
    tether::Moment start;
    tether::Tick end;
    tether::Hit hit;
    bool is_over = false;
  };

  Result<> add_stretches();
  Result<> play_stretches();

  Checkpoints& checkpoints_;
  tether::Run run_;
  tether::Tick origin_;
  tether::Tick from_;
  tether::Moment frontier_;
  std::deque<Stretch> stretches_;  // the latest first
  tether::Hit hit_;
  int slices_ = 0;
};

}  // namespace skidless::debug
