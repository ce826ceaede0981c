#include <cstring>

#include "frontend/debug/gdb/session.h"
#include "frontend/debug/gdb/text.h"

namespace skidless::debug {
namespace {

using Cause = Arrival::Cause;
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
  if (hit.kind == Hit::Kind::SyscallEntry) return fmt::format("syscall_entry:{:x};", hit.syscall);
  if (hit.kind == Hit::Kind::SyscallReturn) return fmt::format("syscall_return:{:x};", hit.syscall);
  if (hit.kind == Hit::Kind::Fork) return fmt::format("fork:p{0:x}.{0:x};", hit.child);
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
  return stop_reply({Cause::Hit, debugger_.last_stop()});
}

Session::Reply Session::announce(Arrival arrival, const Move& move) {
  const bool is_new_program =
      std::exchange(known_span_, debugger_.timeline().span()) != debugger_.timeline().span();
  const bool is_alone = move.is_alone && !is_new_program;
  Hit& hit = arrival.hit;
  hit.tid = debugger_.living_thread(is_alone || (move.steps && !hit) ? move.tid : hit.tid);
  hit.time = debugger_.timeline().here().time;
  if (arrival.cause == Cause::End) say(debugger_.describe_end());
  if (is_alone && hit.tid != move.tid && knows_no_resumed_) return "N";
  debugger_.note_stop(hit);
  selected_tid_ = hit.tid;
  new_child_ = hit.child;
  if (!is_new_program) return stop_reply(arrival) + reason_for(arrival);

  // The debugger forgets its breakpoints without removing them.
  if (knows_exec_) points_ = {};
  module_id_field_ = {};
  target_.set_standard_output({});
  const auto layout = target_.layout();
  const std::string reason = knows_exec_ && layout ? "exec:" + to_hex(program_name(*layout)) : "reason:exec";
  return fmt::format("T05thread:{};{};", thread_id(hit.tid), reason);
}

Session::Reply Session::perform(Move move) {
  if (move.tid == 0) move.tid = selected_tid_;
  const bool is_new_program = known_span_ != debugger_.timeline().span();
  if (std::exchange(has_jumped_, false)) move.tid = debugger_.living_thread(move.tid);
  // lldb would go on from any other stop that it has not asked for.
  if (is_new_program || std::exchange(answers_in_place_, false))
    return announce({is_lldb_ ? Cause::Interrupt : Cause::Goal, {.tid = debugger_.last_stop().tid}}, move);

  set_script("");
  move.breakpoints = points_.breakpoints();
  move.watchpoints = points_.watchpoints();
  move.signals = is_querying_ ? 0 : ~passed_signals_;
  move.syscalls = caught_syscalls_;
  move.stops_at_forks = knows_forks_ && !is_querying_ && !move.is_backward;
  return announce(debugger_.perform(move, *this), move);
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
  points_ = {};
  if (!debugger_.go_to(Edge::Start, *this)) return failed();
  selected_tid_ = debugger_.last_stop().tid;
  return stop_reply({Cause::Hit, debugger_.last_stop()});
}

Session::Reply Session::catch_syscalls(Arguments arguments) {
  const bool catches = arguments.number() != 0;
  std::vector<uint32_t> numbers;
  while (arguments.skip(";")) numbers.push_back(static_cast<uint32_t>(arguments.number()));
  if (!arguments.complete()) return malformed();
  if (catches && numbers.empty()) numbers.push_back(replay_rpc::kAnySyscall);
  caught_syscalls_ = std::move(numbers);
  return "OK";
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
