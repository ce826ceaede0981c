#include "frontend/profile/parts.h"

#include <algorithm>

#include "base/result.h"
#include "base/text.h"

namespace skidless::profile {

void Parts::start(const samples::Sender& sender, uint32_t earlier_pid, bool by_exec) {
  const auto [entry, is_new] = programs_.try_emplace(sender.image, Program{.pid = sender.task.pid});
  if (const auto found = newest_by_pid_.find(earlier_pid); is_new && found != newest_by_pid_.end()) {
    Program& earlier = programs_[found->second];
    earlier.has_execed |= by_exec;
    entry->second.parent_pid = by_exec ? earlier.parent_pid : earlier.pid;
    entry->second.command = earlier.command;
    entry->second.comes_of_exec = by_exec || earlier.comes_of_exec;
  }
  newest_by_pid_[sender.task.pid] = sender.image;
  of(sender);
}

Parts::Part& Parts::of(const samples::Sender& sender) {
  std::deque<Part>& parts = programs_[sender.image].parts;
  Threads& threads = threads_[sender.image];
  const auto [open, is_new] = threads.open_parts.try_emplace(sender.task.tid, parts.size());
  if (is_new) parts.push_back({++threads.count});
  return parts[open->second];
}

void Parts::take(const samples::Message& message) {
  const samples::Sender& sender = message.sender;
  if (const auto* started = std::get_if<samples::Started>(&message.body)) {
    start(sender, started->parent.pid, false);
  } else if (const auto* named = std::get_if<samples::Named>(&message.body);
             named != nullptr && named->by_exec) {
    start(sender, sender.task.pid, true);
  } else if (const auto* loaded = std::get_if<samples::Loaded>(&message.body)) {
    std::string& command = programs_[sender.image].command = "";
    for (std::string_view rest = loaded->arguments; !rest.empty();)
      command += (command.empty() ? "" : " ") + printable(take_until(rest, '\0'));
  } else if (const auto* dumped = std::get_if<samples::Dumped>(&message.body)) {
    Program& program = programs_[sender.image];
    program.dump_reasons.push_back(dumped->reason);
    Part& ended = of(sender);
    ended.dump = static_cast<uint32_t>(program.dump_reasons.size());
    threads_[sender.image].open_parts[sender.task.tid] = program.parts.size();
    program.parts.push_back({ended.thread});
  } else if (std::holds_alternative<samples::Ended>(message.body)) {
    threads_[sender.image].open_parts.erase(sender.task.tid);
  }
}

}  // namespace skidless::profile
