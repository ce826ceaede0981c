// Which arguments of a system call are paths, and how the kernel resolves them.
#pragma once

#include <fcntl.h>

#include <array>

#include "runtime/guest/kernel.h"

namespace skidless::guest {

struct PathArgument {
  // -1 if there is none.
  int index = -1;
  int directory = AT_FDCWD;
  // Whether a link in the last component is followed.
  bool follows = true;
};

// Leaves out the calls that open or run a file, whose flags lie elsewhere.
std::array<PathArgument, 2> path_arguments(const Syscall& call);

}  // namespace skidless::guest
