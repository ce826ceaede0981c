#pragma once

#include <unistd.h>

#include <cerrno>

#include "base/result.h"

namespace skidless::launch {

inline Result<pid_t> fork_process() {
  const pid_t pid = fork();
  if (pid >= 0) return pid;
  return Error{.what = "cannot start a process",
               .cause = describe_errno(errno),
               .remedy = "raise the limit on processes (ulimit -u), or free some memory"};
}

}  // namespace skidless::launch
