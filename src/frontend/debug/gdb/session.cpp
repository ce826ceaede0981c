#include "frontend/debug/gdb/session.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

namespace skidless::debug {
namespace {

using namespace std::chrono_literals;

constexpr auto kBetweenProgress = 1s;

constexpr size_t kMaxPrinted = 8 * kKiB;

constexpr std::string_view kFeatures =
    "QStartNoAckMode+;QPassSignals+;ReverseContinue+;ReverseStep+;ConditionalBreakpoints+;swbreak+;hwbreak+;"
    "vContSupported+;qXfer:auxv:read+;qXfer:threads:read+;qXfer:exec-file:read+;"
    "qXfer:libraries-svr4:read+;qXfer:siginfo:read+;QCatchSyscalls+";

// Whether the packet is the command, with or without arguments.
bool is_command(std::string_view packet, std::string_view name) {
  if (!packet.starts_with(name)) return false;
  const bool is_word = name.size() > 2 && std::isalpha(name.back()) != 0;
  return !is_word || packet.size() == name.size() || packet[name.size()] == ':' || packet[name.size()] == ';';
}

}  // namespace

Session::Session(Timeline& timeline, const Arrival& arrival, const Recording& recording,
                 Connection connection, OwnGdb own_gdb)
    : recording_(recording),
      debugger_(timeline, arrival),
      connection_(std::move(connection)),
      own_gdb_(own_gdb),
      files_(target_, recording.directory),
      selected_tid_(debugger_.last_stop().tid),
      known_span_(timeline.span()) {}

void Session::serve() {
  while (!has_left_) {
    const auto packet = connection_.receive();
    if (!packet || *packet == "k") return;
    if (own_gdb_.interrupt != nullptr) *own_gdb_.interrupt = 0;
    next_progress_ = std::chrono::steady_clock::now() + kBetweenProgress;
    connection_.send(answer(*packet));
    if (*packet == "QStartNoAckMode") connection_.stop_acknowledging();
  }
}

Session::Reply Session::answer(std::string_view packet) {
  using Handler = Reply (Session::*)(Arguments);
  static constexpr std::pair<std::string_view, Handler> kHandlers[] = {
      {"?", &Session::report_stop},
      {"D", &Session::detach},
      {"G", &Session::write_all_registers},
      {"H", &Session::select_thread},
      {"P", &Session::write_one_register},
      {"T", &Session::check_thread},
      {"g", &Session::read_all_registers},
      {"m", &Session::read_memory},
      {"p", &Session::read_one_register},
      {"_M", &Session::allocate_memory},
      {"QCatchSyscalls:", &Session::catch_syscalls},
      {"QPassSignals:", &Session::pass_signals},
      {"qGetTLSAddr:", &Session::find_thread_local},
      {"qMemoryRegionInfo:", &Session::describe_region},
      {"qRcmd,", &Session::monitor},
      {"qShlibInfoAddr", &Session::locate_linker},
      {"qSupported", &Session::negotiate},
      {"qSymbol:", &Session::take_symbol},
      {"qXfer:", &Session::transfer},
      {"qfThreadInfo", &Session::list_threads},
      {"vCont;", &Session::resume_threads},
      {"vRun", &Session::restart},
  };
  static constexpr std::pair<std::string_view, std::string_view> kFixedReplies[] = {
      {"QStartNoAckMode", "OK"},
      {"_m", "OK"},
      {"qAttached", "0"},
      {"qsThreadInfo", "l"},
      {"vCont?", "vCont;c;C;s;S"},
      // lldb's own. The triple is x86_64-unknown-linux-gnu.
      {"qHostInfo",
       "triple:7838365f36342d756e6b6e6f776e2d6c696e75782d676e75;ptrsize:8;endian:little;"
       "watchpoint_exceptions_received:after;"},
      {"qWatchpointSupportInfo:", "num:1024;"},
  };
  is_lldb_ |= packet == "qHostInfo";
  for (const auto& [name, handler] : kHandlers) {
    if (is_command(packet, name)) return (this->*handler)(Arguments(packet.substr(name.size())));
  }
  for (const auto& [name, reply] : kFixedReplies) {
    if (is_command(packet, name)) return Reply(reply);
  }

  Arguments arguments(packet);
  if (arguments.skip("Z")) return points_.insert(arguments);
  // The debugger thinks that the child has inherited its breakpoints.
  if (arguments.skip("z"))
    return new_child_ != 0 && selected_tid_ == new_child_ ? "OK" : points_.remove(arguments);
  if (arguments.skip("M") || arguments.skip("X")) return write_memory(arguments, packet[0] == 'X');
  if (arguments.skip("vFile:")) return files_.answer(arguments);
  if (packet.find_first_of("cCsS") == 0 || packet == "bc" || packet == "bs") return resume_plainly(packet);
  if (packet == "qC") return "QC" + thread_id(debugger_.last_stop().tid);
  if (packet == "qProcessInfo")
    return fmt::format("pid:{:x};ostype:linux;{}", debugger_.pid(), answer("qHostInfo"));
  is_extended_ |= packet == "!";
  // The debugger may `run` again afterwards.
  if (is_command(packet, "vKill"))
    return is_extended_ || std::exchange(new_child_, 0) != 0 ? "OK" : leave(arguments);
  return packet == "!" ? "OK" : "";
}

Session::Reply Session::negotiate(Arguments arguments) {
  Reply reply = fmt::format("PacketSize={:x};{}", kPacketSize, kFeatures);
  // Every gdb offers the first, and conda's does not offer the second.
  const auto offers = [&](std::string_view feature) {
    return arguments.rest().find(feature) != std::string_view::npos;
  };
  lacks_xml_ = offers("qRelocInsn+") && !offers("xmlRegisters=");
  if (!lacks_xml_) reply += ";qXfer:features:read+";
  for (arguments.skip(":"); !arguments.rest().empty();) {
    const std::string_view feature = arguments.until(';');
    names_processes_ |= feature == "multiprocess+";
    knows_exec_ |= feature == "exec-events+";
    knows_forks_ |= feature == "fork-events+";
    knows_no_resumed_ |= feature == "no-resumed+";
  }
  if (names_processes_) reply += ";multiprocess+";
  if (knows_forks_ &= names_processes_) reply += ";fork-events+";
  if (knows_exec_) reply += ";exec-events+";
  return reply;
}

Session::Reply Session::select_thread(Arguments arguments) {
  const bool is_for_moves = arguments.skip("c");
  if (!is_for_moves) arguments.expect("g");
  const uint32_t tid = arguments.thread();
  if (!arguments.complete()) return malformed();
  if (is_for_moves) resumed_tid_ = tid;
  if (!is_for_moves && tid != 0) selected_tid_ = tid;
  return "OK";
}

Session::Reply Session::leave(Arguments /*arguments*/) {
  has_left_ = true;
  return "OK";
}

// After a fork, that is how the debugger says which process it follows.
Session::Reply Session::detach(Arguments arguments) {
  const uint32_t child = std::exchange(new_child_, 0);
  if (child == 0 || !arguments.skip(";")) return leave(arguments);
  if (arguments.number() == child) return "OK";
  // An id can come again, and the streams are numbered in the order of their forks.
  const auto history = std::ranges::find_if(recording_.histories, [&](const ProcessHistory& each) {
    return each.pid == child &&
           each.spans.front().first.stream >= debugger_.timeline().here().position.stream;
  });
  if (history == recording_.histories.end()) return failed();
  target_.drop_copy();
  debugger_.timeline().change_process(*history);
  points_ = {};
  known_span_ = 0;
  SilentObserver silent;
  has_left_ = !debugger_.go_to(Edge::Start, silent);
  selected_tid_ = debugger_.last_stop().tid;
  return has_left_ ? failed() : "OK";
}

std::string Session::thread_id(uint32_t tid) const {
  return names_processes_ ? fmt::format("p{:x}.{:x}", debugger_.pid(), tid) : fmt::format("{:x}", tid);
}

void Session::say(std::string_view text) {
  for (size_t done = 0; done < text.size(); done += kMaxPrinted)
    connection_.send("O" + to_hex(text.substr(done, kMaxPrinted)));
}

void Session::set_script(std::string_view text) const {
  if (own_gdb_.script >= 0 && ftruncate(own_gdb_.script, 0) == 0)
    trace::write_fully(own_gdb_.script, std::as_bytes(std::span(text)), 0);
}

bool Session::lets_go_on(trace::Position position, double fraction) {
  if (const auto now = std::chrono::steady_clock::now(); now >= next_progress_ && fraction >= 0) {
    next_progress_ = now + kBetweenProgress;
    const std::string line = progress_text(position, fraction) + "\n";
    if (!is_querying_) say(line);
    if (is_querying_ && isatty(STDERR_FILENO) != 0) std::fputs(line.c_str(), stderr);
  }
  return !connection_.is_interrupted() && (own_gdb_.interrupt == nullptr || *own_gdb_.interrupt == 0);
}

}  // namespace skidless::debug
