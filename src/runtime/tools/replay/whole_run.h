// `skidless replay`: one host process for each stream, and all of them children of one supervisor.
//
//     skidless-runtime replay SHM_FD RUNTIME_FD STREAM
#pragma once

#include <optional>
#include <span>

#include "common/trace/records.h"
#include "runtime/guest/machine.h"

namespace skidless::replay {

struct Launch {
  int shm_fd = -1;
  int runtime_fd = -1;
  trace::StreamId stream = 0;

  static std::optional<Launch> parse(std::span<char*> command_line);
};

// A replay makes its threads from the trace, and never by the guest's own calls.
class NoDriver final : public guest::Driver {
 public:
  long spawn(guest::Thread& /*child*/, const guest::CloneRequest& /*request*/) override { return -ENOSYS; }
  long fork(guest::Thread& /*thread*/, const guest::CloneRequest& /*request*/) override { return -ENOSYS; }
};

// Replays the stream, and starts a process for each that descends from it.
[[noreturn]] void play(guest::Machine& machine, const Launch& launch);

}  // namespace skidless::replay
