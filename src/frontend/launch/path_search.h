#pragma once

#include <string>

#include "base/result.h"

namespace skidless::launch {

// The statuses that a shell gives.
inline constexpr int kCannotExecuteStatus = 126;
inline constexpr int kNotFoundStatus = 127;

// The file that execvp would run for `name`. A name with a slash is returned unchecked.
// `search_path` is the value of PATH, or null.
Result<std::string> find_program(const std::string& name, const char* search_path);
// For a caller that must know before it launches. It looks at a path with a slash too.
Result<> check_program(const std::string& name, const char* search_path);

}  // namespace skidless::launch
