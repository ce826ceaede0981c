#include "frontend/debug/core/timeline.h"

#include <fmt/core.h>

#include <algorithm>

#include "frontend/debug/core/reverse_scan.h"

namespace skidless::debug {
namespace {

using namespace std::chrono_literals;
using Cause = Arrival::Cause;
using tether::Hit;
using tether::Tick;

// Each leg has its own range of ticks. They last for a day of replay.
constexpr int kTickBits = 48;
// On the way to a tick, each checkpoint is this many times nearer to it than the one before.
constexpr Tick kLadderRatio = 8;
constexpr Tick kTooNearForCheckpoint = 50'000;
constexpr uint64_t kMostUndoable = 48;
// A step back may replay this much.
constexpr Seconds kShortWay = 5ms;
constexpr Seconds kMostPreparation = 200ms;
// gdb goes on from most stops by itself, so a run may grow by only this part.
constexpr double kPreparationPerRun = 0.25;

class Patient final : public Spectator {
 public:
  bool lets_go_on(trace::Position /*position*/, double /*fraction*/) override { return true; }
  void program_printed(std::string_view /*bytes*/) override {}
};

bool is_cut_short(const Result<Arrival>& arrival) { return !arrival || arrival->cause == Cause::Interrupt; }

Error no_such_position(trace::Position position, std::string cause) {
  return {.what = fmt::format("cannot go to {}", position.text()),
          .cause = std::move(cause),
          .remedy = "give a position that `monitor when` has printed"};
}

}  // namespace

Result<Place> parse_place(std::string_view text) {
  if (text == "start" || text == "end") return Place(text == "start" ? Edge::Start : Edge::End);
  if (const auto position = trace::Position::parse(text)) return Place(*position);
  return Error{.what = fmt::format("cannot go to '{}'", printable(text)),
               .cause = "that is no position",
               .remedy = "give start, end, or a position such as 0:12+345"};
}

Timeline::Timeline(Life life, Launcher launcher, uint64_t checkpoint_budget)
    : life_(std::move(life)),
      launcher_(std::move(launcher)),
      checkpoints_(checkpoint_budget),
      origins_(life_.legs.size()) {}

bool Timeline::lets_go_on(Spectator& spectator, const tether::Moment& moment) const {
  const auto length = static_cast<double>(life_.legs[leg_].ticks + 1);
  return spectator.lets_go_on(moment.position,
                              std::min(1.0, static_cast<double>(moment.tick - origin_) / length));
}

void Timeline::drop_cursor_if_undone() {
  if (std::exchange(undoable_, std::nullopt)) cursor_.reset();
}

Result<> Timeline::restore(Tick tick) {
  undoable_.reset();
  cursor_.reset();
  auto restored = checkpoints_.restore(tick);
  if (!restored) return restored.error();
  cursor_ = std::move(restored->replica);
  here_ = restored->moment;
  clock_ = restored->clock;
  return {};
}

// A forked process is reached by playing its ancestors.
Result<Arrival> Timeline::enter(size_t leg, Spectator& spectator) {
  if (!origins_[leg]) {
    auto replica = Replica::launch(launcher_);
    if (!replica) return replica.error();
    const auto begun = replica->ask(tether::Begin{life_.legs[leg].streams, Tick{leg} << kTickBits});
    if (!begun) return begun.error();
    Result<tether::Ran> ran = tether::Ran{*begun};
    while (ran && !ran->is_over) {
      if (!spectator.lets_go_on(ran->now.position, 0)) return Arrival{Cause::Interrupt};
      ran = replica->ask(tether::Run{.last_position = life_.legs[leg].first});
    }
    if (!ran) return ran.error();
    if (const auto added = checkpoints_.add_origin(*replica, ran->now); !added) return added.error();
    origins_[leg] = ran->now.tick;
  }
  leg_ = leg;
  origin_ = origins_[leg].value_or(0);
  here_ = checkpoints_.before(origin_).moment;
  if (const auto restored = restore(origin_); !restored) return restored.error();
  return Arrival{};
}

Result<Arrival> Timeline::play(const tether::Run& run, Spectator& spectator) {
  while (true) {
    const auto started = std::chrono::steady_clock::now();
    const auto ran = cursor_ ? cursor_->ask(run) : Error{.what = "the replay has failed"};
    if (!ran) {
      cursor_.reset();
      return ran.error();
    }
    const Checkpoint& passed = checkpoints_.before(ran->now.tick);
    clock_ = passed.moment.tick > here_.tick ? passed.clock
                                             : clock_ + Seconds(std::chrono::steady_clock::now() - started);
    here_ = ran->now;
    if (!ran->output.empty()) spectator.program_printed(ran->output);
    if (cursor_) checkpoints_.consider(*cursor_, here_, clock_, false);
    if (ran->hit) return Arrival{Cause::Hit, ran->hit};
    if (ran->is_over) return Arrival{};
    if (!lets_go_on(spectator, here_)) return Arrival{Cause::Interrupt};
  }
}

// Whoever goes back to a tick is likely to go on back from there. So this leaves a ladder of checkpoints.
Result<Arrival> Timeline::seek(Tick tick, Spectator& spectator) {
  drop_cursor_if_undone();
  if (!cursor_ || here_.tick > tick || here_.tick < checkpoints_.before(tick).moment.tick) {
    if (const auto restored = restore(tick); !restored) return restored.error();
  }
  tether::Run run{.last_position = life_.legs[leg_].last};
  for (Tick left = tick - here_.tick; left > 0;) {
    left = left > kTooNearForCheckpoint ? left / kLadderRatio : 0;
    run.last_tick = tick - left;
    if (auto arrival = play(run, spectator); is_cut_short(arrival)) return arrival;
    if (left > 0 && cursor_) checkpoints_.consider(*cursor_, here_, clock_, true);
  }
  return Arrival{};
}

Result<Arrival> Timeline::seek(trace::Position position, Spectator& spectator) {
  drop_cursor_if_undone();
  const Tick nearest = checkpoints_.before(position).moment.tick;
  if (!cursor_ || here_.position > position || here_.tick < nearest) {
    if (const auto restored = restore(nearest); !restored) return restored.error();
  }
  return play({.last_position = position}, spectator);
}

void Timeline::prepare_way_back(Seconds affordable) {
  if (affordable < kShortWay || here_.tick == origin_ || checkpoints_.is_off()) return;
  const Seconds way = clock_ - checkpoints_.before(here_.tick - 1).clock;
  if (way > kShortWay && way <= std::min(affordable, kMostPreparation)) {
    auto kept = std::tuple(std::exchange(cursor_, std::nullopt), here_, clock_);
    Patient patient;
    std::ignore = seek(here_.tick - 1, patient);
    std::tie(cursor_, here_, clock_) = std::move(kept);
  }
  checkpoints_.make_room();
}

Result<Replica*> Timeline::present() {
  Patient patient;
  if (const auto arrival = cursor_ ? Arrival{} : seek(here_.tick, patient); !arrival) return arrival.error();
  return cursor_ ? &*cursor_ : nullptr;
}

Result<Arrival> Timeline::go_to(const Place& place, Spectator& spectator) {
  if (place == Place(Edge::Start)) return enter(0, spectator);
  const auto* position = std::get_if<trace::Position>(&place);
  auto arrival = position != nullptr ? go_to_position(*position, spectator) : go_to_end(spectator);
  if (!is_cut_short(arrival)) prepare_way_back(kMostPreparation);
  return arrival;
}

Result<Arrival> Timeline::go_to_end(Spectator& spectator) {
  if (auto entered = enter(life_.legs.size() - 1, spectator); is_cut_short(entered)) return entered;
  if (auto arrival = seek(life_.legs.back().last, spectator); is_cut_short(arrival)) return arrival;
  // A signal that ends the process is due there.
  auto last =
      play({.last_position = life_.legs.back().last, .quarry = {.pid = life_.pid, .signals = UINT64_MAX}},
           spectator);
  return last && !last->hit ? Arrival{Cause::End} : last;
}

Result<Arrival> Timeline::go_to_position(trace::Position position, Spectator& spectator) {
  const auto found = std::ranges::find_if(life_.legs, [&](const Leg& leg) { return leg.contains(position); });
  if (found == life_.legs.end()) return no_such_position(position, "this process never stands there");
  const auto leg = static_cast<size_t>(found - life_.legs.begin());
  const bool has_stood = has_begun();
  const auto [old_leg, old_tick] = std::pair(leg_, here_.tick);
  if (leg != leg_ || !has_stood) {
    if (auto entered = enter(leg, spectator); is_cut_short(entered)) return entered;
  }
  if (auto arrival = seek(position, spectator); is_cut_short(arrival) || here_.position == position)
    return arrival;

  const std::string cause = fmt::format("the nearest position before it is {}", here_.position.text());
  Patient patient;
  if (has_stood && enter(old_leg, patient)) std::ignore = seek(old_tick, patient);
  return no_such_position(position, cause);
}

Result<Arrival> Timeline::forward(const tether::Quarry& quarry, const Hit& known, Spectator& spectator) {
  drop_cursor_if_undone();
  if (const auto cursor = present(); !cursor) return cursor.error();
  const auto started = std::chrono::steady_clock::now();
  auto arrival = play(
      {.last_position = life_.legs[leg_].last, .quarry = quarry, .prints = true, .known = known}, spectator);
  if (!arrival) return arrival;
  if (arrival->cause != Cause::Goal || leg_ + 1 == life_.legs.size()) {
    prepare_way_back(kPreparationPerRun * (std::chrono::steady_clock::now() - started));
    return arrival->cause == Cause::Goal ? Arrival{Cause::End} : arrival;
  }
  auto entered = enter(leg_ + 1, spectator);
  return is_cut_short(entered) ? entered : Arrival{Cause::Exec};
}

std::optional<Result<Arrival>> Timeline::undo_step(const tether::Quarry& quarry, Spectator& spectator) {
  const tether::Moment from = here_;
  const auto sees_reads = [](const tether::Watchpoint& point) { return point.kind != tether::Watch::Change; };
  if (from.position.instructions == 0 || from.tid != quarry.stepper ||
      std::ranges::any_of(quarry.watchpoints, sees_reads))
    return std::nullopt;
  if (undoable_.value_or(0) == 0) {
    const uint64_t instructions = std::min(from.position.instructions, kMostUndoable);
    if (auto arrival = seek(from.tick - instructions, spectator); is_cut_short(arrival)) return arrival;
    const auto stepped = cursor_ ? cursor_->ask(tether::StepUndoably{instructions}) : uint64_t{0};
    undoable_ = stepped ? *stepped : 0;
    here_ = from;
  }
  const uint64_t left = undoable_.value_or(0);
  auto hit = left > 0 && cursor_ ? cursor_->ask(tether::Undo{quarry.watchpoints}) : Error{};
  if (!hit) {
    drop_cursor_if_undone();
    return std::nullopt;
  }
  undoable_ = left - 1;
  here_.position.instructions--;
  here_.is_before_step = true;
  hit->tick = --here_.tick;
  hit->tid = here_.tid;
  return Arrival{Cause::Hit, *hit};
}

Result<Arrival> Timeline::backward(const tether::Quarry& quarry, Spectator& spectator) {
  const tether::Moment from = here_;
  if (from.tick == origin_) return Arrival{Cause::Start};
  if (auto arrival = undo_step(quarry, spectator)) return std::move(*arrival);
  // A ladder keeps the scan's first stretches short.
  if (from.tick - checkpoints_.before(from.tick - 1).moment.tick > kLadderRatio * kTooNearForCheckpoint) {
    if (auto arrival = seek(from.tick - 1, spectator); is_cut_short(arrival)) return arrival;
  }

  ReverseScan scan(checkpoints_, {.last_position = life_.legs[leg_].last, .quarry = quarry}, origin_, from);
  Result<bool> is_over = scan.go_on();
  while (is_over && !*is_over && lets_go_on(spectator, scan.frontier())) is_over = scan.go_on();
  if (!is_over) return is_over.error();
  if (!*is_over) {
    Patient patient;
    const auto arrival = seek(scan.frontier().tick, patient);
    return arrival ? Arrival{Cause::Interrupt} : arrival;
  }
  const Hit hit = scan.hit();
  if (auto arrival = seek(hit ? hit.tick : origin_, spectator); is_cut_short(arrival)) return arrival;
  return Arrival{hit ? Cause::Hit : Cause::Start, hit};
}

}  // namespace skidless::debug
