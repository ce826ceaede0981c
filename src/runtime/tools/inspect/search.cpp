#include <sched.h>

#include <deque>

#include "runtime/engine/guest_memory.h"
#include "runtime/tools/inspect/requests.h"
#include "runtime/tools/inspect/slice.h"

namespace skidless::inspect {
namespace {

using replay::Player;
using replay_rpc::Hit;
using replay_rpc::kEventDuration;
using replay_rpc::LogicalTime;
using trace::Cause;
using Step = replay_rpc::StopCriteria::Step;

bool takes_signal(const Player::Upcoming& next) {
  return next.event.cause == Cause::Signal || next.event.cause == Cause::Fault;
}

// Whether the thread is about to try the instruction at its pc.
bool is_before_instruction(const Player::Upcoming& next) {
  return next.instructions > 0 || next.event.performs_instruction() || next.event.cause == Cause::Fault;
}

bool is_before_step(const Player::Upcoming& next) {
  return next.thread != nullptr && (is_before_instruction(next) || takes_signal(next));
}

bool makes_process(const trace::Event& call) {
  if (call.detail != SYS_clone && call.detail != SYS_clone3)
    return call.detail == SYS_fork || call.detail == SYS_vfork;
  const uint64_t flags =
      call.detail == SYS_clone ? call.args[0] : engine::read_guest<uint64_t>({call.args[0]}).value_or(0);
  return (flags & CLONE_THREAD) == 0;
}

class Search {
 public:
  Search(Player& player, Points& points, Inquiry& inquiry, LogicalTime& time, const replay_rpc::Run& run)
      : player_(player),
        points_(points),
        inquiry_(inquiry),
        time_(time),
        run_(run),
        criteria_(run.criteria) {}

  // Goes a little way, and returns whether the run is over.
  Result<bool> go_on();
  // It has been stopped before an instruction, which it has not looked at yet.
  bool is_tripped() const { return is_at_check_; }
  const Hit& hit() const { return hit_; }
  const std::deque<Hit>& last_hits() const { return last_hits_; }

 private:
  // How far the limits let it go.
  struct Room {
    uint64_t instructions;
    bool includes_event;
  };

  Room room_for(const Player::Upcoming& next) const;
  bool is_wanted(const Player::Upcoming& next) const;
  bool is_stepper(const Player::Upcoming& next) const {
    return criteria_.step != Step::None && next.event.tid == criteria_.stepper;
  }
  void look_before(const Player::Upcoming& next, bool is_close_look);
  void look_after(const Player::Upcoming& next, LogicalTime last_step);
  Result<> move(const Player::Upcoming& next, Room room, bool is_close_look);
  bool is_caught(const trace::Event& event) const {
    return event.cause == Cause::Syscall && std::ranges::any_of(criteria_.syscalls, [&](uint32_t number) {
             return number == event.detail || number == replay_rpc::kAnySyscall;
           });
  }
  std::optional<trace::Event> call_of(const Player::Upcoming& next) const;
  void look_at_call(const trace::Event& event, const trace::Event& call);
  void note(const Hit& hit);
  bool has_found() const { return hit_ && !run_.scans; }

  Player& player_;
  Points& points_;
  Inquiry& inquiry_;
  LogicalTime& time_;
  const replay_rpc::Run& run_;
  const replay_rpc::StopCriteria& criteria_;
  Hit hit_;
  std::deque<Hit> last_hits_;
  bool is_at_check_ = false;
};

void Search::note(const Hit& hit) {
  if (run_.scans ? !hit.supersedes(hit_) : bool{hit_}) return;
  hit_ = hit;
  if (run_.kept_hits == 0) return;
  if (!last_hits_.empty() && last_hits_.back().time == hit.time) last_hits_.pop_back();
  if (last_hits_.size() == run_.kept_hits) last_hits_.pop_front();
  last_hits_.push_back(hit);
}

Search::Room Search::room_for(const Player::Upcoming& next) const {
  const trace::Position here = player_.position();
  const trace::Position& last = run_.last_position;
  if (here >= last) return {};
  const uint64_t duration = run_.last_time - time_;
  const uint64_t instructions = std::min({next.instructions, duration, inquiry_.longest_move()});
  if (here.stream == last.stream && here.event == last.event)
    return {std::min(instructions, last.instructions - here.instructions), false};
  return {instructions, instructions == next.instructions && duration - instructions >= kEventDuration};
}

bool Search::is_wanted(const Player::Upcoming& next) const {
  return next.thread != nullptr && static_cast<uint32_t>(next.thread->process->pid) == criteria_.pid &&
         (criteria_.only_tid == 0 || criteria_.only_tid == next.event.tid);
}

void Search::look_before(const Player::Upcoming& next, bool is_close_look) {
  if (!is_wanted(next)) return;
  const uint32_t tid = next.event.tid;
  const bool is_known = run_.known.time == time_ && run_.known.tid == tid;
  if (criteria_.step == Step::Before && is_stepper(next) && is_before_step(next))
    note({Hit::Kind::Step, time_, tid});
  if (is_close_look && !is_known && is_before_instruction(next) &&
      points_.breaks_at(next.thread->cpu.registers))
    note({Hit::Kind::Breakpoint, time_, tid});
  if (is_close_look && is_before_instruction(next)) inquiry_.at_check(*next.thread);
  if (next.instructions == 0 && is_caught(next.event) &&
      !(is_known && run_.known.kind == Hit::Kind::SyscallEntry))
    note({.kind = Hit::Kind::SyscallEntry, .time = time_, .tid = tid, .syscall = next.event.detail});

  if (next.instructions > 0 || !takes_signal(next) || (is_known && run_.known.kind == Hit::Kind::Signal))
    return;
  const auto signal = static_cast<int>(next.event.detail);
  // A debugger must know that a step is about to enter a handler.
  const bool diverts_step = criteria_.step == Step::After && is_stepper(next);
  if (diverts_step || (criteria_.signals >> ((signal - 1) & 63) & 1) != 0)
    note({.kind = Hit::Kind::Signal,
          .time = time_,
          .tid = tid,
          .signal = signal,
          .signal_arguments = next.event.args});
}

// `last_step` is the logical time before the last instruction or event that has passed.
void Search::look_after(const Player::Upcoming& next, LogicalTime last_step) {
  const uint32_t tid = next.event.tid;
  Hit hit = points_.take_hit();
  hit.time = run_.scans ? last_step : time_;
  hit.tid = tid;
  if (hit && (criteria_.only_tid == 0 || criteria_.only_tid == tid)) note(hit);
  if (is_stepper(next) && is_before_step(next)) note({Hit::Kind::Step, hit.time, tid});
}

// `call` is what the thread was in, or about to make. The event may have ended the thread.
void Search::look_at_call(const trace::Event& event, const trace::Event& call) {
  if (event.cause == Cause::Syscall) inquiry_.call_made(event);
  const auto task = player_.task_set().tasks().find(event.tid);
  if (task == player_.task_set().tasks().end() || task->second.open_call) return;
  const auto result = static_cast<long>(task->second.thread->cpu.registers[x86::Reg::Rax]);
  inquiry_.call_returned(call, result);
  if (run_.scans) return;
  if (criteria_.forks && result > 0 && makes_process(call))
    note({.kind = Hit::Kind::Fork, .time = time_, .tid = call.tid, .child = static_cast<uint32_t>(result)});
  if (is_caught(call))
    note({.kind = Hit::Kind::SyscallReturn, .time = time_, .tid = call.tid, .syscall = call.detail});
}

std::optional<trace::Event> Search::call_of(const Player::Upcoming& next) const {
  if (!is_wanted(next)) return std::nullopt;
  const std::optional<trace::Event> call =
      next.event.cause == Cause::Resume ? player_.task_set().tasks().find(next.event.tid)->second.open_call
                                        : next.event;
  return call && call->cause == Cause::Syscall ? call : std::nullopt;
}

Result<> Search::move(const Player::Upcoming& next, Room room, bool is_close_look) {
  if (is_close_look && is_before_instruction(next)) points_.before_instruction(next.thread->cpu.registers);
  // Running straight into an event is cheaper than stopping before it.
  const bool is_plain = !is_close_look && !takes_signal(next) && !is_stepper(next) && !is_caught(next.event);
  const std::optional<trace::Event> call = call_of(next);
  if (next.thread != nullptr) inquiry_.before_move(*next.thread, time_);
  const bool applies = room.includes_event && (next.instructions == 0 || is_plain);
  const uint64_t max = is_close_look ? 1 : room.instructions;
  const uint64_t before = player_.position().instructions;
  const auto progress = applies ? player_.advance(is_close_look ? 1 : trace::kMaxInstructions + 1)
                                : player_.advance_short_of_event(max);
  if (!progress) return progress.error();

  is_at_check_ = *progress == Player::Progress::AtDebugCheck;
  if (*progress == Player::Progress::Applied) {
    time_ += next.instructions + kEventDuration;
    if (call) look_at_call(next.event, *call);
    look_after(next, time_ - kEventDuration);
    // The child of a fork has no position until its thread has started.
    if (const auto started = player_.has_position() ? progress : player_.advance(); !started)
      return started.error();
  } else if (const uint64_t retired = player_.position().instructions - before; retired > 0) {
    time_ += retired;
    if (is_close_look) points_.after_instruction(next.thread->cpu.registers);
    look_after(next, time_ - 1);
  }
  return {};
}

Result<bool> Search::go_on() {
  const auto next = player_.upcoming();
  if (!next || time_ >= run_.last_time) return true;
  const Room room = room_for(*next);
  // A run of one instruction passes the debug checks.
  const bool steps = criteria_.step == Step::After && is_stepper(*next);
  const bool is_close_look = next->thread != nullptr && (is_at_check_ || steps || room.instructions <= 1);
  look_before(*next, is_close_look);
  if (has_found() || (room.instructions == 0 && !room.includes_event)) return true;
  if (const auto moved = move(*next, room, is_close_look); !moved) return moved.error();
  return has_found();
}

}  // namespace

replay_rpc::Moment moment_of(const Player& player, LogicalTime time) {
  const auto next = player.upcoming();
  const bool is_behind_call =
      player.position().instructions == 0 && player.last_event().cause == Cause::Syscall;
  return {time, player.position(), next && next->thread != nullptr ? next->event.tid : 0,
          next && is_before_step(*next), is_behind_call ? player.last_event().tid : 0};
}

Result<replay_rpc::Ran> search(Player& player, Points& points, Inquiry& inquiry, LogicalTime& time,
                               const replay_rpc::Run& run) {
  const Slice slice;
  Search search(player, points, inquiry, time, run);
  while (true) {
    const auto is_over = search.go_on();
    if (!is_over) return is_over.error();
    if (*is_over || (!search.is_tripped() && slice.is_over()))
      return replay_rpc::Ran{moment_of(player, time),
                             search.hit(),
                             *is_over,
                             "",
                             {search.last_hits().begin(), search.last_hits().end()},
                             std::exchange(inquiry.findings, {})};
  }
}

}  // namespace skidless::inspect
