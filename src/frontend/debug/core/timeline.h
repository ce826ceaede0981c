// One process's life, and a place in it that can be moved both ways. To go back is to copy an earlier
// checkpoint, and replay from there.
#pragma once

#include "frontend/debug/core/checkpoints.h"
#include "frontend/debug/core/observer.h"
#include "frontend/debug/core/survey.h"

namespace skidless::debug {

// Why a move has ended.
struct Arrival {
  enum class Cause : uint8_t { Goal, Hit, Interrupt, Exec, Start, End };

  Cause cause = Cause::Goal;
  tether::Hit hit;
};

enum class Edge : uint8_t { Start, End };
using Place = std::variant<Edge, trace::Position>;
// `start`, `end` or a position.
Result<Place> parse_place(std::string_view text);

class Timeline {
 public:
  Timeline(Life life, Launcher launcher, uint64_t checkpoint_budget);

  // The first move must be this, and must not be interrupted before `has_begun`.
  Result<Arrival> go_to(const Place& place, Spectator& spectator);
  bool has_begun() const { return origins_[leg_].has_value(); }

  // Each goes to the nearest hit, and stops at an exec. Going forwards, it passes `known`.
  Result<Arrival> forward(const tether::Quarry& quarry, const tether::Hit& known, Spectator& spectator);
  Result<Arrival> backward(const tether::Quarry& quarry, Spectator& spectator);

  const Life& life() const { return life_; }
  const tether::Moment& here() const { return here_; }
  // It changes with each exec.
  size_t leg() const { return leg_; }
  // The process that stands here, until the next move. It is for asking only.
  Result<Replica*> present();
  Checkpoints::Usage usage() { return checkpoints_.usage(); }

 private:
  Result<Arrival> enter(size_t leg, Spectator& spectator);
  Result<Arrival> go_to_end(Spectator& spectator);
  Result<Arrival> go_to_position(trace::Position position, Spectator& spectator);
  Result<> restore(tether::Tick tick);
  Result<Arrival> play(const tether::Run& run, Spectator& spectator);
  // Goes to the last position that is not past `tick`, or `position`, in the current leg.
  Result<Arrival> seek(tether::Tick tick, Spectator& spectator);
  Result<Arrival> seek(trace::Position position, Spectator& spectator);
  // For the end of a move forwards, which cannot leave a ladder as it goes: it does not know where it will
  // stop. This replays the last stretch again, unless that takes longer than `affordable`.
  void prepare_way_back(Seconds affordable);
  // Goes back by the one instruction, unless that cannot be undone.
  std::optional<Result<Arrival>> undo_step(const tether::Quarry& quarry, Spectator& spectator);
  void drop_cursor_if_undone();
  bool lets_go_on(Spectator& spectator, const tether::Moment& moment) const;

  Life life_;
  Launcher launcher_;
  Checkpoints checkpoints_;
  std::vector<std::optional<tether::Tick>> origins_;  // of the legs that have been entered

  size_t leg_ = 0;
  tether::Tick origin_ = 0;
  tether::Moment here_;
  Seconds clock_{};
  std::optional<Replica> cursor_;  // stands here, unless it has failed
  // The cursor has got here by undoing, and can undo so many more. It cannot replay from here.
  std::optional<uint64_t> undoable_;
};

}  // namespace skidless::debug
