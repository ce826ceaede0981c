#include "frontend/launch/task_status.h"

#include <fmt/core.h>

#include <fstream>

#include "base/number.h"
#include "base/text.h"

namespace skidless::launch {

std::optional<TaskStatus> task_status(int pid, int tid) {
  std::string text;
  std::getline(std::ifstream(fmt::format("/proc/{}/task/{}/stat", pid, tid)), text, '\0');
  // The second field is the name, in parentheses, and any character can be part of it.
  const size_t name_end = text.rfind(')');
  if (name_end == std::string::npos) return std::nullopt;

  constexpr int kStateField = 3;
  constexpr int kStartTimeField = 22;
  std::string_view fields = trimmed(std::string_view(text).substr(name_end + 1));
  for (int field = kStateField; field < kStartTimeField; field++) take_until(fields, ' ');
  if (fields.empty()) return std::nullopt;
  return TaskStatus{text[name_end + 2], leading_number<uint64_t>(fields)};
}

}  // namespace skidless::launch
