// One process's life, and a place in it that can be moved both ways. To go back is to copy an earlier
// checkpoint, and replay from there.
#pragma once

#include "frontend/debug/core/checkpoints.h"
#include "frontend/debug/core/kept_snapshots.h"
#include "frontend/debug/core/lookback.h"
#include "frontend/debug/core/observer.h"
#include "frontend/debug/core/survey.h"

namespace skidless::debug {

// Why a move has ended.
struct Arrival {
  enum class Cause : uint8_t { Goal, Hit, Interrupt, Exec, Start, End };

  Cause cause = Cause::Goal;
  replay_rpc::Hit hit;
};

using Findings = std::vector<replay_rpc::Finding>;

enum class Edge : uint8_t { Start, End };
using Place = std::variant<Edge, trace::Position>;
// `start`, `end` or a position.
Result<Place> parse_place(std::string_view text);

class Timeline {
 public:
  Timeline(ProcessHistory history, Launcher launcher, uint64_t checkpoint_budget, KeptSnapshots kept = {});
  // Becomes that of another process, which has yet to be gone to.
  void change_process(ProcessHistory history);

  // The first move must be this, and must not be interrupted before `has_begun`.
  Result<Arrival> go_to(const Place& place, ReplayObserver& observer);
  bool has_begun() const { return origins_[span_].has_value(); }

  // Each goes to the nearest hit, and stops at an exec. Going forwards, it passes `known`.
  Result<Arrival> forward(const replay_rpc::StopCriteria& criteria, const replay_rpc::Hit& known,
                          ReplayObserver& observer);
  Result<Arrival> backward(const replay_rpc::StopCriteria& criteria, ReplayObserver& observer);

  // Goes to `time`, with no thought of going back from there.
  Result<Arrival> seek_once(replay_rpc::LogicalTime time, ReplayObserver& observer);
  // Plays the current span from its start, until it has at least `limit` findings.
  Result<Arrival> inquire(const replay_rpc::Request& inquiry, size_t limit, Findings& findings,
                          ReplayObserver& observer);

  const ProcessHistory& history() const { return history_; }
  const replay_rpc::Moment& here() const { return here_; }
  // It changes with each exec.
  size_t span() const { return span_; }
  // The process that stands here, until the next move. It is for asking only.
  Result<ReplayProcess*> present();
  // If there is none yet, this may spare making one. Null otherwise.
  const Glimpse* glimpse() const { return cursor_ ? nullptr : lookback_.glimpse_at(here_.time); }
  void note_read(GuestAddr address, uint64_t size) { lookback_.note_read(address, size); }
  Checkpoints::Usage usage() { return checkpoints_.usage(); }

 private:
  Result<Arrival> enter(size_t span, ReplayObserver& observer);
  Result<Arrival> go_to_end(ReplayObserver& observer);
  Result<Arrival> go_to_position(trace::Position position, ReplayObserver& observer);
  Result<> restore(replay_rpc::LogicalTime time);
  // Makes a checkpoint of a kept snapshot, if that is the shorter way to the earlier of these.
  void load_kept(replay_rpc::LogicalTime time, trace::Position position);
  // Restores, unless the cursor is on the way from that checkpoint.
  Result<> come_near(replay_rpc::LogicalTime time);
  Result<Arrival> play(const replay_rpc::Run& run, ReplayObserver& observer);
  // Goes to the last position that is not past `time`, or `position`, in the current span.
  Result<Arrival> seek(replay_rpc::LogicalTime time, ReplayObserver& observer);
  Result<Arrival> seek(trace::Position position, ReplayObserver& observer);
  // For the end of a move forwards, which cannot leave a ladder as it goes: it does not know where it will
  // stop. This replays the last stretch again, unless that takes longer than `affordable`.
  void prepare_way_back(Seconds affordable);
  // Goes back by the one instruction, unless that cannot be undone.
  std::optional<Result<Arrival>> undo_step(const replay_rpc::StopCriteria& criteria,
                                           ReplayObserver& observer);
  // Replays up to the last of the hits, and takes glimpses at each and one instruction before.
  Result<Arrival> rehearse(std::vector<replay_rpc::Hit> hits, replay_rpc::LogicalTime end,
                           ReplayObserver& observer);
  Result<Arrival> scan_back(const replay_rpc::StopCriteria& criteria, ReplayObserver& observer);
  void drop_cursor_if_undone();
  bool lets_go_on(ReplayObserver& observer, const replay_rpc::Moment& moment) const;

  ProcessHistory history_;
  Launcher launcher_;
  Checkpoints checkpoints_;
  KeptSnapshots kept_;
  Lookback lookback_;
  std::vector<std::optional<replay_rpc::LogicalTime>> origins_;  // of the spans that have been entered

  size_t span_ = 0;
  replay_rpc::LogicalTime origin_ = 0;
  replay_rpc::Moment here_;
  Seconds clock_{};
  std::optional<ReplayProcess> cursor_;  // stands here, unless it has failed
  // The cursor has got here by undoing, and can undo so many more. It cannot replay from here.
  std::optional<uint64_t> undoable_;
};

}  // namespace skidless::debug
