#include "frontend/listing/filter.h"

#include <fmt/core.h>

#include <csignal>

#include "base/text.h"
#include "common/abi/syscall_text.h"
#include "common/trace/event_text.h"

namespace skidless::listing {
namespace {

std::set<std::string, std::less<>> all_event_names() {
  using trace::Cause;
  constexpr uint32_t kMoreThanAllCalls = 1024;
  std::set<std::string, std::less<>> names{"start"};
  for (uint8_t cause = 0; cause <= static_cast<uint8_t>(Cause::Last); cause++)
    names.emplace(trace::cause_name(Cause{cause}));
  for (uint32_t number = 0; number < kMoreThanAllCalls; number++) names.emplace(abi::syscall_name(number));
  for (uint32_t number = 1; number < NSIG; number++) names.insert(trace::signal_name(number));
  for (uint32_t number = 0; number <= static_cast<uint32_t>(trace::Performed::Xsave); number++)
    names.insert(trace::name_of({.cause = Cause::Instruction, .detail = number}));
  names.erase("");
  return names;
}

}  // namespace

Result<Filter> Filter::make(const std::vector<std::string>& names, std::optional<std::string> process,
                            bool only_failed) {
  Filter filter;
  filter.process_ = std::move(process);
  filter.only_failed_ = only_failed;
  const auto known = all_event_names();
  for (std::string_view list : names) {
    do {
      const std::string_view name = take_until(list, ',');
      if (!known.contains(name)) {
        return Error{.what = fmt::format("cannot list the events '{}'", name),
                     .cause = "no system call, signal or kind of event has that name",
                     .remedy = "write it like -e openat,SIGCHLD,fault"};
      }
      filter.names_.emplace(name);
    } while (!list.empty());
  }
  return filter;
}

bool Filter::keeps(const Entry& entry) {
  if (process_) {
    const auto is_it = [&](const std::string& path) {
      return path == *process_ || path.ends_with("/" + *process_);
    };
    if (!entry.program.empty()) named_pids_.erase(entry.pid);
    if ((!entry.program.empty() && is_it(entry.program)) ||
        (!entry.command.empty() && is_it(entry.command[0])) || named_forks_.erase(entry.position.stream) != 0)
      named_pids_.insert(entry.pid);
    if (entry.forked && named_pids_.contains(entry.pid)) named_forks_.insert(*entry.forked);
    if (!named_pids_.contains(entry.pid) && *process_ != std::to_string(entry.pid) &&
        *process_ != std::to_string(entry.event.tid))
      return false;
  }
  if (only_failed_ && (entry.outcome != Entry::Outcome::Returned || !sys::failed(entry.result))) return false;
  return names_.empty() || names_.contains(entry.name()) || names_.contains(entry.kind());
}

}  // namespace skidless::listing
