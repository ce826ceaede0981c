// Checkpoints die with their session. Snapshots are files in the trace, from which a later one can begin.
//
// Each is a trace's snapshot, and beside it a line of text that says where it belongs. Anything that goes
// wrong with one only makes a move slower.
#pragma once

#include <memory>

#include "frontend/debug/core/checkpoints.h"
#include "frontend/debug/core/survey.h"

namespace skidless::debug {

class KeptSnapshots {
 public:
  static constexpr uint64_t kDefaultBudget = kGiB;

  struct Snapshot {
    trace::Position span;       // its first position
    replay_rpc::Resume resume;  // its time is that since the span's origin
    Seconds clock;
  };

  // It neither has any nor makes any.
  KeptSnapshots() = default;
  // `trace` is its path. With no budget, it only reads.
  KeptSnapshots(const std::string& trace, uint64_t budget);
  KeptSnapshots(KeptSnapshots&&) = default;
  KeptSnapshots& operator=(KeptSnapshots&&) = default;
  ~KeptSnapshots() { finish_writing(); }

  // Has a copy of `process` write one, if one is due. `time` is since the span's origin.
  void consider(ReplayProcess& process, const ImageSpan& span, const replay_rpc::Moment& moment,
                replay_rpc::LogicalTime time, Seconds clock);
  // The last that is past neither. Null if there is none.
  const Snapshot* last_before(const ImageSpan& span, replay_rpc::LogicalTime time,
                              trace::Position position) const;
  // Brings a new process there. A snapshot that fails is deleted.
  Result<replay_rpc::Moment> load(const Snapshot& snapshot, replay_rpc::LogicalTime origin,
                                  ReplayProcess& process);

 private:
  void finish_writing();
  void remove(const Snapshot& snapshot);
  uint64_t bytes_used() const;

  std::string path_;
  uint64_t budget_ = 0;
  uint64_t memory_of_last_ = 0;
  double shrinkage_ = 1;
  std::map<trace::Position, Snapshot> all_;
  std::unique_ptr<std::pair<ReplayProcess, Snapshot>> writing_;
};

}  // namespace skidless::debug
