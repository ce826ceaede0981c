// Sees what a JIT writes to its /tmp/perf-PID.map. The file itself will not do: it can be left from an
// earlier process with that pid, all hermetic runs share it, and a replay does not write it.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "common/samples/messages.h"
#include "runtime/guest/thread.h"

namespace skidless::profile {

class PerfMapTap {
 public:
  // A system call that opens or writes the map.
  struct Call {
    guest::Syscall syscall;
    GuestAddr next_pc;
  };

  std::optional<Call> watch(const guest::Thread& thread, const engine::Stop& stop, samples::ImageId image);
  // The thread has its result, if it has made the call at all. Returns what it has written.
  std::string finish(const guest::Thread& thread, const Call& call, samples::ImageId image);

 private:
  struct alignas(8) OpenMap {
    samples::ImageId image = 0;
    int fd = -1;
  };

  std::atomic<OpenMap> open_{OpenMap{0, -1}};
};

}  // namespace skidless::profile
