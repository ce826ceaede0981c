// Finds the last hit before a logical time. A replay only runs forwards, so this plays the stretch from a
// checkpoint up to the logical time, then the stretch before that, and so on. Once it has gone some way, it
// plays several stretches at a time.
#pragma once

#include <deque>

#include "frontend/debug/core/checkpoints.h"

namespace skidless::debug {

class ReverseScan {
 public:
  using Restorer = std::function<Result<Checkpoints::Restored>(replay_rpc::LogicalTime)>;

  ReverseScan(Restorer restore, replay_rpc::Run run, replay_rpc::LogicalTime origin,
              const replay_rpc::Moment& from);

  // Works for a few milliseconds, and returns whether it is over.
  Result<bool> go_on();
  // Once it is over. There is none if it has come to the origin.
  const replay_rpc::Hit& hit() const { return hit_; }
  // That and some before it, in order, if the run keeps hits.
  std::vector<replay_rpc::Hit> take_hits() { return std::move(stretches_.front().hits); }
  // There is no hit from here on.
  const replay_rpc::Moment& frontier() const { return frontier_; }

 private:
  struct Stretch {
    ReplayProcess replay_process;
    replay_rpc::Moment start;
    replay_rpc::LogicalTime end;
    replay_rpc::Hit hit;
    bool is_over = false;
    std::vector<replay_rpc::Hit> hits;
  };

  Result<> add_stretches();
  Result<> play_stretches();

  Restorer restore_;
  replay_rpc::Run run_;
  replay_rpc::LogicalTime origin_;
  replay_rpc::LogicalTime from_;
  replay_rpc::Moment frontier_;
  std::deque<Stretch> stretches_;  // the latest first
  replay_rpc::Hit hit_;
  int slices_ = 0;
};

}  // namespace skidless::debug
