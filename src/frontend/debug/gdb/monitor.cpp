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

void Session::monitor_goto(std::string_view text) {
  const auto place = parse_place(text);
  if (!place) return say(place.error().message());
  const auto arrival = debugger_.go_to(*place, *this);
  if (!arrival) return say(arrival.error().message());
  if (arrival->cause == Arrival::Cause::Interrupt) say("skidless: interrupted.\n");

  has_jumped_ = true;
  answers_in_place_ = own_gdb_.script >= 0;
  set_script(kAfterJump);
  if (answers_in_place_) return;
  say(
      fmt::format("{}\nskidless: the debugger still shows the old place. In gdb, run `maintenance flush "
                  "register-cache`.\n",
                  debugger_.timeline().here().position.text()));
}

Session::Reply Session::monitor(Arguments arguments) {
  const std::string line = arguments.bytes();
  if (!arguments.complete()) return malformed();
  Arguments words(std::string_view(line).substr(0, line.find_last_not_of(' ') + 1));
  const std::string_view command = words.until(' ');
  while (words.skip(" ")) continue;
  answers_in_place_ = false;
  set_script("");

  if (command == "goto") {
    monitor_goto(words.rest());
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
