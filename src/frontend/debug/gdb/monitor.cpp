#include "base/number.h"
#include "frontend/debug/gdb/session.h"

namespace skidless::debug {
namespace {

constexpr std::string_view kHelp =
    "monitor when             print the position\n"
    "monitor goto POSITION    go to a position, or to `start` or `end`\n"
    "monitor undo             drop what you have set, and what a called function has done\n"
    "monitor checkpoints      print how many checkpoints there are, and how much memory they take\n";

// The `continue` is answered in place. It has gdb learn the thread, the frame and perhaps the program.
constexpr std::string_view kAfterJump =
    "pipe maintenance flush register-cache | cat >/dev/null\n"
    "continue\n"
    "sharedlibrary\n"
    "monitor when\n";

}  // namespace

void Session::note_jump() {
  has_jumped_ = true;
  answers_in_place_ = own_gdb_.script >= 0 || is_lldb_;
}

// A thread's id may follow the place.
void Session::monitor_goto(Arguments words) {
  const auto place = parse_place(words.until(' '));
  if (!place) return say(place.error().message());
  const auto arrival = debugger_.go_to(*place, *this);
  if (!arrival) return say(arrival.error().message());
  if (arrival->cause == Arrival::Cause::Interrupt) say("skidless: interrupted.\n");
  if (const auto tid = parse_number<uint32_t>(words.rest())) debugger_.stand_at(arrival->hit, *tid);

  note_jump();
  if (own_gdb_.script >= 0) return set_script(is_querying_ ? "" : kAfterJump);
  say(fmt::format("{}\nskidless: the debugger still shows the old place. {}\n",
                  debugger_.timeline().here().position.text(),
                  is_lldb_ ? "Run `continue`, which only brings it up to date."
                           : "In gdb, run `maintenance flush register-cache`."));
}

Session::Reply Session::monitor(Arguments arguments) {
  const std::string line = arguments.bytes();
  if (!arguments.complete()) return malformed();
  Arguments words(std::string_view(line).substr(0, line.find_last_not_of(' ') + 1));
  const std::string_view command = words.until(' ');
  while (words.skip(" ")) continue;
  answers_in_place_ &= is_lldb_;
  set_script("");

  if (command == "goto") {
    monitor_goto(words);
  } else if (command == "find") {
    monitor_find(words);
  } else if (command == "ending") {
    say(debugger_.describe_end());
  } else if (command == "querying") {
    is_querying_ = words.rest() == "on";
  } else if (command == "when") {
    say(debugger_.timeline().here().position.text() + "\n");
  } else if (command == "undo") {
    target_.drop_copy();
  } else if (command == "checkpoints") {
    const auto [count, bytes, budget] = debugger_.timeline().usage();
    say(fmt::format("{} checkpoints take {} MiB of {} MiB\n", count, (bytes + kMiB - 1) / kMiB,
                    budget / kMiB));
  } else {
    if (command != "help")
      say(fmt::format("skidless: there is no monitor command '{}'.\n", printable(command)));
    say(kHelp);
  }
  return "OK";
}

}  // namespace skidless::debug
