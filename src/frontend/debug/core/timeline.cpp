#include "frontend/debug/core/timeline.h"

#include <fmt/core.h>

#include <algorithm>

#include "frontend/debug/core/reverse_scan.h"

namespace skidless::debug {
namespace {

using namespace std::chrono_literals;
using Cause = Arrival::Cause;
using replay_rpc::Hit;
using replay_rpc::LogicalTime;

// Each span has its own range of ticks. They last for a day of replay.
constexpr int kTickBits = 48;
// On the way to a logical time, each checkpoint is this many times nearer to it than the one before.
constexpr LogicalTime kLadderRatio = 8;
constexpr LogicalTime kTooNearForCheckpoint = 50'000;
constexpr uint64_t kMaxUndoable = 48;
// A step back may replay this much.
constexpr Seconds kShortWay = 5ms;
constexpr Seconds kWorthLoading = 300ms;
constexpr Seconds kMaxPreparation = 200ms;
// gdb goes on from most stops by itself, so a run may grow by only this part.
constexpr double kPreparationPerRun = 0.25;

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

Timeline::Timeline(ProcessHistory history, Launcher launcher, uint64_t checkpoint_budget, KeptSnapshots kept)
    : history_(std::move(history)),
      launcher_(std::move(launcher)),
      checkpoints_(checkpoint_budget),
      kept_(std::move(kept)),
      origins_(history_.spans.size()) {}

void Timeline::change_process(ProcessHistory history) {
  *this = Timeline(std::move(history), launcher_, checkpoints_.budget(), std::move(kept_));
}

void Timeline::load_kept(LogicalTime time, trace::Position position) {
  const KeptSnapshots::Snapshot* snapshot =
      kept_.last_before(history_.spans[span_], time - origin_, position);
  if (snapshot == nullptr || checkpoints_.is_off()) return;
  const Checkpoint& nearest = checkpoints_.before(std::min(time, checkpoints_.before(position).moment.time));
  const Seconds clock = snapshot->clock;
  const bool is_on_the_way = cursor_ && here_.time <= time && here_.position <= position;
  if (origin_ + snapshot->resume.time <= nearest.moment.time ||
      clock - std::max(nearest.clock, is_on_the_way ? clock_ : Seconds()) < kWorthLoading)
    return;
  auto process = ReplayProcess::launch(launcher_);
  const auto moment = process ? kept_.load(*snapshot, origin_, *process) : process.error();
  if (moment) std::ignore = checkpoints_.add_lasting(*process, *moment, clock);
}

bool Timeline::lets_go_on(ReplayObserver& observer, const replay_rpc::Moment& moment) const {
  const auto length = static_cast<double>(history_.spans[span_].duration + 1);
  return observer.lets_go_on(moment.position,
                             std::min(1.0, static_cast<double>(moment.time - origin_) / length));
}

void Timeline::drop_cursor_if_undone() {
  if (std::exchange(undoable_, std::nullopt)) cursor_.reset();
}

Result<> Timeline::restore(LogicalTime time) {
  undoable_.reset();
  cursor_.reset();
  auto restored = checkpoints_.restore(time);
  if (!restored) return restored.error();
  cursor_ = std::move(restored->replay_process);
  here_ = restored->moment;
  clock_ = restored->clock;
  return {};
}

// A forked process is reached by playing its ancestors.
Result<Arrival> Timeline::enter(size_t span, ReplayObserver& observer) {
  if (!origins_[span]) {
    auto replay_process = ReplayProcess::launch(launcher_);
    if (!replay_process) return replay_process.error();
    const auto begun =
        replay_process->ask(replay_rpc::Begin{history_.spans[span].streams, LogicalTime{span} << kTickBits});
    if (!begun) return begun.error();
    Result<replay_rpc::Ran> ran = replay_rpc::Ran{*begun};
    while (ran && !ran->is_over) {
      if (!observer.lets_go_on(ran->now.position, 0)) return Arrival{Cause::Interrupt};
      ran = replay_process->ask(replay_rpc::Run{.last_position = history_.spans[span].first});
    }
    if (!ran) return ran.error();
    if (const auto added = checkpoints_.add_origin(*replay_process, ran->now); !added) return added.error();
    origins_[span] = ran->now.time;
  }
  span_ = span;
  origin_ = origins_[span].value_or(0);
  here_ = checkpoints_.before(origin_).moment;
  if (const auto restored = restore(origin_); !restored) return restored.error();
  return Arrival{};
}

Result<Arrival> Timeline::play(const replay_rpc::Run& run, ReplayObserver& observer) {
  while (true) {
    const auto ran = cursor_ ? cursor_->ask(run) : Error{.what = "the replay has failed"};
    if (!ran) {
      cursor_.reset();
      return ran.error();
    }
    const Checkpoint& passed = checkpoints_.before(ran->now.time);
    const Seconds taken = checkpoints_.account_for(*ran);
    clock_ = passed.moment.time > here_.time ? passed.clock : clock_ + taken;
    here_ = ran->now;
    if (!ran->output.empty()) observer.print(ran->output);
    if (cursor_) checkpoints_.consider(*cursor_, here_, clock_, false);
    if (cursor_) kept_.consider(*cursor_, history_.spans[span_], here_, here_.time - origin_, clock_);
    if (ran->hit) return Arrival{Cause::Hit, ran->hit};
    if (ran->is_over) return Arrival{};
    if (!lets_go_on(observer, here_)) return Arrival{Cause::Interrupt};
  }
}

Result<> Timeline::come_near(LogicalTime time) {
  drop_cursor_if_undone();
  load_kept(time, history_.spans[span_].last);
  const bool is_near = cursor_ && here_.time <= time && here_.time >= checkpoints_.before(time).moment.time;
  return is_near ? Result<>() : restore(time);
}

Result<Arrival> Timeline::seek_once(LogicalTime time, ReplayObserver& observer) {
  if (const auto restored = come_near(time); !restored) return restored.error();
  return play({.last_time = time, .last_position = history_.spans[span_].last}, observer);
}

// What a look for races adds to the process cannot be taken away, so no checkpoint may come of it.
Result<Arrival> Timeline::inquire(const replay_rpc::Request& inquiry, size_t limit, Findings& findings,
                                  ReplayObserver& observer) {
  auto restored = checkpoints_.restore(origin_);
  if (!restored) return restored.error();
  auto& [process, moment, clock] = *restored;
  process.send(inquiry);
  if (const auto begun = process.receive<replay_rpc::Done>(); !begun) return begun.error();
  const replay_rpc::Run run{
      .last_position = history_.spans[span_].last, .criteria = {.pid = history_.pid}, .inquires = true};
  for (bool is_over = false; !is_over && findings.size() < limit;) {
    const auto ran = process.ask(run);
    if (!ran) return ran.error();
    findings.insert(findings.end(), ran->findings.begin(), ran->findings.end());
    if (std::holds_alternative<replay_rpc::FindBlocks>(inquiry)) {
      clock += checkpoints_.account_for(*ran);
      checkpoints_.consider(process, ran->now, clock, false);
    }
    if (!lets_go_on(observer, ran->now)) return Arrival{Cause::Interrupt};
    is_over = ran->is_over;
  }
  return Arrival{};
}

// Whoever goes back to a logical time is likely to go on back from there. So this leaves a ladder of
// checkpoints.
Result<Arrival> Timeline::seek(LogicalTime time, ReplayObserver& observer) {
  if (const auto restored = come_near(time); !restored) return restored.error();
  replay_rpc::Run run{.last_position = history_.spans[span_].last};
  for (LogicalTime left = time - here_.time; left > 0;) {
    left = left > kTooNearForCheckpoint ? left / kLadderRatio : 0;
    run.last_time = time - left;
    if (auto arrival = play(run, observer); is_cut_short(arrival)) return arrival;
    if (left > 0 && cursor_) checkpoints_.consider(*cursor_, here_, clock_, true);
  }
  return Arrival{};
}

Result<Arrival> Timeline::seek(trace::Position position, ReplayObserver& observer) {
  drop_cursor_if_undone();
  load_kept(UINT64_MAX, position);
  const LogicalTime nearest = checkpoints_.before(position).moment.time;
  if (!cursor_ || here_.position > position || here_.time < nearest) {
    if (const auto restored = restore(nearest); !restored) return restored.error();
  }
  return play({.last_position = position}, observer);
}

void Timeline::prepare_way_back(Seconds affordable) {
  if (affordable < kShortWay || here_.time == origin_ || checkpoints_.is_off()) return;
  const Seconds way = clock_ - checkpoints_.before(here_.time - 1).clock;
  if (way > kShortWay && way + checkpoints_.last_cost() <= std::min(affordable, kMaxPreparation)) {
    auto kept = std::tuple(std::exchange(cursor_, std::nullopt), here_, clock_);
    SilentObserver silent;
    std::ignore = seek(here_.time - 1, silent);
    std::tie(cursor_, here_, clock_) = std::move(kept);
  }
  checkpoints_.make_room();
}

Result<ReplayProcess*> Timeline::present() {
  SilentObserver silent;
  if (const auto arrival = cursor_ ? Arrival{} : seek(here_.time, silent); !arrival) return arrival.error();
  return cursor_ ? &*cursor_ : nullptr;
}

Result<Arrival> Timeline::go_to(const Place& place, ReplayObserver& observer) {
  if (place == Place(Edge::Start)) return enter(0, observer);
  const auto* position = std::get_if<trace::Position>(&place);
  auto arrival = position != nullptr ? go_to_position(*position, observer) : go_to_end(observer);
  if (!is_cut_short(arrival)) prepare_way_back(kMaxPreparation);
  return arrival;
}

Result<Arrival> Timeline::go_to_end(ReplayObserver& observer) {
  if (auto entered = enter(history_.spans.size() - 1, observer); is_cut_short(entered)) return entered;
  if (auto arrival = seek(history_.spans.back().last, observer); is_cut_short(arrival)) return arrival;
  // A signal that ends the process is due there.
  auto last = play(
      {.last_position = history_.spans.back().last, .criteria = {.pid = history_.pid, .signals = UINT64_MAX}},
      observer);
  return last && !last->hit ? Arrival{Cause::End} : last;
}

Result<Arrival> Timeline::go_to_position(trace::Position position, ReplayObserver& observer) {
  const auto found =
      std::ranges::find_if(history_.spans, [&](const ImageSpan& span) { return span.contains(position); });
  if (found == history_.spans.end()) return no_such_position(position, "this process never stands there");
  const auto span = static_cast<size_t>(found - history_.spans.begin());
  const bool has_stood = has_begun();
  const auto [old_leg, old_tick] = std::pair(span_, here_.time);
  if (span != span_ || !has_stood) {
    if (auto entered = enter(span, observer); is_cut_short(entered)) return entered;
  }
  if (auto arrival = seek(position, observer); is_cut_short(arrival)) return arrival;
  // Whoever goes to a call means the thread that made it, though another may run next.
  if (here_.position == position) return Arrival{.hit = {.tid = here_.caller_tid}};

  const std::string cause = fmt::format("the nearest position before it is {}", here_.position.text());
  SilentObserver silent;
  if (has_stood && enter(old_leg, silent)) std::ignore = seek(old_tick, silent);
  return no_such_position(position, cause);
}

Result<Arrival> Timeline::forward(const replay_rpc::StopCriteria& criteria, const Hit& known,
                                  ReplayObserver& observer) {
  drop_cursor_if_undone();
  if (const auto cursor = present(); !cursor) return cursor.error();
  const auto started = std::chrono::steady_clock::now();
  auto arrival = play(
      {.last_position = history_.spans[span_].last, .criteria = criteria, .prints = true, .known = known},
      observer);
  if (!arrival) return arrival;
  if (arrival->cause != Cause::Goal || span_ + 1 == history_.spans.size()) {
    prepare_way_back(kPreparationPerRun * (std::chrono::steady_clock::now() - started));
    return arrival->cause == Cause::Goal ? Arrival{Cause::End} : arrival;
  }
  auto entered = enter(span_ + 1, observer);
  return is_cut_short(entered) ? entered : Arrival{Cause::Exec};
}

std::optional<Result<Arrival>> Timeline::undo_step(const replay_rpc::StopCriteria& criteria,
                                                   ReplayObserver& observer) {
  const replay_rpc::Moment from = here_;
  const auto sees_reads = [](const replay_rpc::Watchpoint& point) {
    return point.kind != replay_rpc::Watch::Change;
  };
  if (from.position.instructions == 0 || from.tid != criteria.stepper ||
      std::ranges::any_of(criteria.watchpoints, sees_reads))
    return std::nullopt;
  if (undoable_.value_or(0) == 0) {
    const uint64_t instructions = std::min(from.position.instructions, kMaxUndoable);
    if (auto arrival = seek(from.time - instructions, observer); is_cut_short(arrival)) return arrival;
    const auto stepped = cursor_ ? cursor_->ask(replay_rpc::StepUndoably{instructions}) : uint64_t{0};
    undoable_ = stepped ? *stepped : 0;
    here_ = from;
  }
  const uint64_t left = undoable_.value_or(0);
  auto hit = left > 0 && cursor_ ? cursor_->ask(replay_rpc::Undo{criteria.watchpoints}) : Error{};
  if (!hit) {
    drop_cursor_if_undone();
    return std::nullopt;
  }
  undoable_ = left - 1;
  here_.position.instructions--;
  here_.is_before_step = true;
  hit->time = --here_.time;
  hit->tid = here_.tid;
  return Arrival{Cause::Hit, *hit};
}

Result<Arrival> Timeline::rehearse(std::vector<Hit> hits, LogicalTime end, ReplayObserver& observer) {
  lookback_.keep(hits, end);
  for (const Hit& hit : hits) {
    for (const LogicalTime time : {hit.time - 1, hit.time}) {
      if (time < origin_ || (time != hit.time && hit.kind != Hit::Kind::Breakpoint)) continue;
      if (auto arrival = seek_once(time, observer); is_cut_short(arrival)) return arrival;
      if (cursor_) lookback_.take_glimpse(*cursor_, here_, hit.tid);
    }
  }
  return Arrival{Cause::Hit, hits.back()};
}

Result<Arrival> Timeline::backward(const replay_rpc::StopCriteria& criteria, ReplayObserver& observer) {
  if (here_.time == origin_) return Arrival{Cause::Start};
  Result<Arrival> arrival = Arrival{};
  if (const auto hit = lookback_.hit_before(criteria, here_)) {
    undoable_.reset();
    cursor_.reset();
    here_ = lookback_.glimpse_at(hit->time)->moment;
    arrival = Arrival{Cause::Hit, *hit};
  } else if (auto undone = undo_step(criteria, observer)) {
    arrival = std::move(*undone);
  } else {
    arrival = scan_back(criteria, observer);
  }
  lookback_.note_arrival();
  return arrival;
}

Result<Arrival> Timeline::scan_back(const replay_rpc::StopCriteria& criteria, ReplayObserver& observer) {
  const replay_rpc::Moment from = here_;
  const uint32_t kept_hits = lookback_.hits_wanted(criteria);
  // A ladder keeps the scan's first stretches short.
  if (kept_hits == 0 &&
      from.time - checkpoints_.before(from.time - 1).moment.time > kLadderRatio * kTooNearForCheckpoint) {
    if (auto arrival = seek(from.time - 1, observer); is_cut_short(arrival)) return arrival;
  }

  const auto restore_before = [this](LogicalTime time) {
    load_kept(time, history_.spans[span_].last);
    return checkpoints_.restore(time);
  };
  ReverseScan scan(
      restore_before,
      {.last_position = history_.spans[span_].last, .criteria = criteria, .kept_hits = kept_hits}, origin_,
      from);
  Result<bool> is_over = scan.go_on();
  while (is_over && !*is_over && lets_go_on(observer, scan.frontier())) is_over = scan.go_on();
  if (!is_over) return is_over.error();
  if (!*is_over) {
    SilentObserver silent;
    const auto arrival = seek(scan.frontier().time, silent);
    return arrival ? Arrival{Cause::Interrupt} : arrival;
  }
  const Hit hit = scan.hit();
  if (hit && kept_hits != 0) return rehearse(scan.take_hits(), from.time, observer);
  if (auto arrival = seek(hit ? hit.time : origin_, observer); is_cut_short(arrival)) return arrival;
  return Arrival{hit ? Cause::Hit : Cause::Start, hit};
}

}  // namespace skidless::debug
