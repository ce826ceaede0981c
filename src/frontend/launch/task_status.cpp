#include "frontend/launch/task_status.h"

#include <fmt/core.h>

#include <fstream>
#include <sstream>

namespace skidless::launch {

std::optional<TaskStatus> task_status(int pid, int tid) {
  std::string text;
  std::getline(std::ifstream(fmt::format("/proc/{}/task/{}/stat", pid, tid)), text, '\0');
  // The second field is the name, in parentheses, and any character can be part of it.
  const size_t name_end = text.rfind(')');
  if (name_end == std::string::npos) return std::nullopt;

  constexpr int kStateField = 3;
  constexpr int kStartTimeField = 22;
  std::istringstream fields(text.substr(name_end + 1));
  TaskStatus status;
  fields >> status.state;
  for (int field = kStateField + 1; field < kStartTimeField; field++) fields >> text;
  fields >> status.start_time;
  return fields ? std::optional(status) : std::nullopt;
}

}  // namespace skidless::launch
