// A checkpoint is a fork of the replay that stays where it is. It shares with its neighbours whatever
// memory the program did not write between them.
//
// Lasting ones are spread over all that has been played, so that any position is near one. Passing ones
// lie around where the user has been of late, so that a step back is short.
#pragma once

#include <chrono>
#include <map>

#include "frontend/debug/core/replay_process.h"

namespace skidless::debug {

using Seconds = std::chrono::duration<double>;

struct Checkpoint {
  // In the order in which they are given up, last first.
  enum class Kind : uint8_t { Origin, Lasting, Passing };

  ReplayProcess replay_process;
  replay_rpc::Moment moment;
  Seconds clock;  // how long it takes to replay up to it
  Kind kind;
  uint64_t copied_bytes = 0;
  uint64_t bytes = 0;             // as last measured
  uint64_t unmeasured_bytes = 0;  // until then, what it takes if it shares nothing
  uint64_t last_use = 0;
  uint64_t pages = 0;
};

class Checkpoints {
 public:
  static constexpr uint64_t kDefaultBudget = 2 * kGiB;

  // The origins, where a program starts, are kept whatever they take.
  explicit Checkpoints(uint64_t budget);

  Result<> add_origin(ReplayProcess& replay_process, const replay_rpc::Moment& moment);
  // For a process that has not got there by a replay.
  Result<> add_lasting(ReplayProcess& replay_process, const replay_rpc::Moment& moment, Seconds clock);
  uint64_t budget() const { return budget_; }
  // Returns the CPU time that the run would have taken without checkpoints.
  Seconds account_for(const replay_rpc::Ran& ran);
  // What the last has cost the replay that it was copied from.
  Seconds last_cost() const { return fork_time_ + fault_time_; }
  // Keeps a copy of `replay_process` if that is worth its cost. A caller that expects to come back from just
  // ahead `wants_one`.
  void consider(ReplayProcess& replay_process, const replay_rpc::Moment& moment, Seconds clock,
                bool wants_one);
  bool is_off() const { return budget_ == 0; }
  // Keeping to the budget takes a while. This does it now if it is soon due, to spare a move that is short.
  void make_room();

  // The last that is not past `time`, or `position`. There must be one. It lasts until the next change.
  const Checkpoint& before(replay_rpc::LogicalTime time) const {
    return std::prev(all_.upper_bound(time))->second;
  }
  const Checkpoint& before(trace::Position position) const;

  struct Restored {
    ReplayProcess replay_process;
    replay_rpc::Moment moment;
    Seconds clock;
  };
  // A copy of the last that is not past `time`, and still lives.
  Result<Restored> restore(replay_rpc::LogicalTime time);

  struct Usage {
    size_t count;
    uint64_t bytes;
    uint64_t budget;
  };
  // Measures them.
  Usage usage();

 private:
  Result<> add(ReplayProcess& replay_process, const replay_rpc::Moment& moment, Seconds clock,
               Checkpoint::Kind kind);
  bool can_afford(const ReplayProcess& replay_process) const;
  size_t count(Checkpoint::Kind kind) const;
  // Each returns false if there is none.
  bool drop_oldest_passing();
  bool demote_most_crowded_lasting();
  bool drop_one();
  uint64_t estimate() const;
  void measure();
  void keep_to_budget();

  std::map<replay_rpc::LogicalTime, Checkpoint> all_;
  uint64_t budget_;
  size_t max_lasting_;
  uint64_t measured_ = 0;
  uint64_t added_ = 0;  // at most, since then
  uint64_t uses_ = 0;
  Seconds spacing_;  // of the lasting ones
  Seconds fork_time_{};
  Seconds fault_time_{};  // for copying the pages that the program wrote after a fork
  // Checkpoints are paid for out of a share of the replay's own time.
  Seconds credit_;
  Seconds per_fault_;
  uint64_t shared_pages_ = 0;  // that the running replay may yet have to copy
};

}  // namespace skidless::debug
