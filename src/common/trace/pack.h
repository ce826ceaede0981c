// A packed trace is one file: a tar archive of the directory, compressed with zstd.
#pragma once

#include "common/trace/layout.h"

namespace skidless::trace {

// `top` and `data` are the trace's two directories. `path` must not exist.
Result<> pack(int top, int data, const std::string& path);

// A packed trace's files, in a temporary directory. That goes when `lease` is closed everywhere, even by
// SIGKILL.
struct Unpacked {
  Fd top;
  Fd lease;
};
Result<Unpacked> unpack(const std::string& path);

}  // namespace skidless::trace
