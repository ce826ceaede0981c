#include <cstring>

#include "frontend/debug/gdb/session.h"
#include "frontend/debug/gdb/signal_numbers.h"

namespace skidless::debug {
namespace {

using Cause = Arrival::Cause;
using Step = replay_rpc::StopCriteria::Step;
using replay_rpc::Hit;

int signal_of(const Arrival& arrival) {
  if (arrival.cause == Cause::Interrupt) return SIGINT;
  if (arrival.cause == Cause::Goal) return 0;
  return arrival.hit.kind == Hit::Kind::Signal ? arrival.hit.signal : SIGTRAP;
}

std::string reason_for(const Arrival& arrival) {
  constexpr std::array kWatchNames{"watch", "rwatch", "awatch"};
  const Hit& hit = arrival.hit;
  if (arrival.cause == Cause::Start) return "replaylog:begin;";
  if (arrival.cause == Cause::End) return "replaylog:end;";
  if (hit.kind == Hit::Kind::Breakpoint) return "swbreak:;";
  if (hit.kind != Hit::Kind::Watchpoint) return "";
  return fmt::format("{}:{:x};", kWatchNames[static_cast<size_t>(hit.watch)], hit.address.raw);
}

}  // namespace

std::string Session::stop_reply(const Arrival& arrival) {
  std::string reply =
      fmt::format("T{:02x}thread:{};", protocol_signal(signal_of(arrival)), thread_id(arrival.hit.tid));
  const auto registers = target_.registers(arrival.hit.tid);
  const RegisterFile* file = register_file();
  if (!registers || file == nullptr) return reply;
  for (const size_t number : {replay_rpc::Rbp, replay_rpc::Rsp, replay_rpc::Rip})
    reply += fmt::format("{:02x}:{};", number, to_hex(file->read(*registers, number, number + 1)));
  return reply;
}

// It was no move of this debugger's that led here, so only a signal is worth telling.
Session::Reply Session::report_stop(Arguments /*arguments*/) {
  return stop_reply({Cause::Hit, last_stop_.hit});
}

void Session::say_how_it_ends() {
  const ProcessHistory& history = timeline_.history();
  if (!history.end) return say("skidless: the recording of this process ends here.\n");
  if (history.end->signal == 0)
    return say(fmt::format("skidless: the process exits here, with status {}.\n", history.end->status));
  const char* name = sigabbrev_np(static_cast<int>(history.end->signal));
  say(fmt::format("skidless: the process dies here, of signal {} ({}).\n", history.end->signal,
                  name != nullptr ? name : "real-time"));
}

Session::Reply Session::announce(Arrival arrival, Move move) {
  const bool is_new_program = std::exchange(known_leg_, timeline_.span()) != timeline_.span();
  const bool is_alone = move.is_alone && !is_new_program;
  Hit& hit = arrival.hit;
  hit.tid = living_thread(is_alone || (move.steps && !hit) ? move.tid : hit.tid);
  hit.time = timeline_.here().time;
  if (arrival.cause == Cause::End) say_how_it_ends();
  if (is_alone && hit.tid != move.tid && knows_no_resumed_) return "N";
  // Once the debugger has been told of a signal, it stays told until the timeline moves.
  const bool stays_told = last_stop_.hit.kind == Hit::Kind::Signal && last_stop_.hit.time == hit.time;
  if (!stays_told && !target_.has_copy()) last_stop_ = arrival;
  selected_tid_ = hit.tid;
  if (!is_new_program) return stop_reply(arrival) + reason_for(arrival);

  // The debugger forgets its breakpoints without removing them.
  if (knows_exec_) points_ = {};
  module_id_field_ = {};
  const auto layout = target_.layout();
  const std::string reason = knows_exec_ && layout ? "exec:" + to_hex(layout->program) : "reason:exec";
  return fmt::format("T05thread:{};{};", thread_id(hit.tid), reason);
}

Result<Arrival> Session::move_on_timeline(Move move) {
  replay_rpc::StopCriteria criteria{.pid = timeline_.history().pid,
                                    .only_tid = move.is_alone ? move.tid : 0,
                                    .signals = move.steps && move.is_backward ? 0 : ~passed_signals_,
                                    .breakpoints = points_.breakpoints(),
                                    .watchpoints = points_.watchpoints()};
  if (move.steps) {
    criteria.stepper = move.tid;
    criteria.step = move.is_backward ? Step::Before : Step::After;
  }
  if (move.is_backward) return timeline_.backward(criteria, *this);
  auto arrival = timeline_.forward(criteria, last_stop_.hit, *this);
  if (!arrival || arrival->hit.kind != Hit::Kind::Step || move.is_alone) return arrival;
  // A step lasts until the thread is about to take the next. By then a call that blocks has returned.
  if (timeline_.here().tid == move.tid && timeline_.here().is_before_step) return arrival;
  criteria.step = Step::Before;
  return timeline_.forward(criteria, {}, *this);
}

Session::Reply Session::perform(Move move) {
  if (move.tid == 0) move.tid = selected_tid_;
  const bool is_new_program = known_leg_ != timeline_.span();
  if (std::exchange(has_jumped_, false)) move.tid = living_thread(move.tid);
  if (is_new_program || std::exchange(answers_in_place_, false)) return announce({}, move);

  const bool strays = !move.is_backward && target_.is_diverted();
  if (!strays && target_.has_copy()) {
    if (!target_.copy_has_run())
      say("skidless: a recording cannot be changed, so what you have set is undone.\n");
    target_.drop_copy();
  }
  set_script("");
  const auto arrival =
      strays ? target_.run_diversion(move.steps, points_.breakpoints(), *this) : move_on_timeline(move);
  if (arrival) return announce(*arrival, move);
  say(arrival.error().message());
  target_.drop_copy();
  return announce({Cause::Interrupt}, move);
}

// A signal that the debugger names changes nothing: the recording has decided.
Session::Reply Session::resume_threads(Arguments arguments) {
  Move move{.is_alone = true};
  int actions = 0;
  do {
    const bool steps = arguments.rest().find_first_of("sS") == 0;
    if (arguments.skip("C") || arguments.skip("S")) {
      arguments.number();
    } else if (!arguments.skip("s")) {
      arguments.expect("c");
    }
    const uint32_t tid = arguments.skip(":") ? arguments.thread() : 0;
    move.is_alone = tid != 0 && ++actions == 1 && move.is_alone;
    if (!move.steps && (steps || move.tid == 0)) move.tid = tid;
    move.steps |= steps;
  } while (arguments.skip(";"));
  if (!arguments.complete()) return malformed();
  // lldb names even the only thread, and still wants to hear of those that it starts.
  if (move.is_alone && !move.steps) {
    const auto threads = target_.threads();
    move.is_alone = threads && threads->size() > 1;
  }
  return perform(move);
}

// gdb names no thread when it steps one back and lets all run. It has looked at that thread's frame
// just before, so it is the selected one.
Session::Reply Session::resume_plainly(std::string_view packet) {
  Arguments arguments(packet.substr(1));
  if (packet[0] == 'C' || packet[0] == 'S') arguments.number();
  if (packet[0] != 'b' && !arguments.complete()) return malformed();
  const bool steps = packet == "bs" || packet[0] == 's' || packet[0] == 'S';
  return perform({packet[0] == 'b', steps, resumed_tid_, resumed_tid_ != 0});
}

Session::Reply Session::restart(Arguments /*arguments*/) {
  target_.drop_copy();
  points_ = {};
  if (!timeline_.go_to(Edge::Start, *this)) return failed();
  last_stop_ = {Cause::Hit, {.time = timeline_.here().time, .tid = living_thread(0)}};
  selected_tid_ = last_stop_.hit.tid;
  return stop_reply(last_stop_);
}

Session::Reply Session::pass_signals(Arguments arguments) {
  uint64_t passed = 0;
  while (arguments.valid() && !arguments.rest().empty()) {
    const uint64_t number = arguments.number();
    for (int signal = 1; signal <= 64; signal++)
      passed |= uint64_t{static_cast<uint64_t>(protocol_signal(signal)) == number} << (signal - 1);
    if (!arguments.skip(";")) break;
  }
  if (!arguments.complete()) return malformed();
  passed_signals_ = passed;
  return "OK";
}

}  // namespace skidless::debug
