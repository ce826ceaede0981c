// The signals of an overflow.
#pragma once

#include <csignal>
#include <optional>

#include "runtime/tools/serve/run_state.h"

namespace skidless::serve {

struct OverflowSignal {
  enum class To : uint8_t { Thread, Process, ProcessGroup };

  To to;
  int pid;
  int tid;
  siginfo_t info;
};

// `code` is POLL_IN or POLL_HUP.
std::optional<OverflowSignal> signal_for_owner(const RunState& run, const Task& sender,
                                               const SignalRoute& route, int code);
OverflowSignal trap_signal(const Task& task, const perf_event_attr& attr, GuestAddr address, bool is_blocked);

// False if its receiver is gone.
bool deliver(const OverflowSignal& overflow);

// A thread may send the kernel's own codes only to itself. To others they travel in disguise, and the
// receiving runtime takes it off.
void decode_si_code(siginfo_t& info);

}  // namespace skidless::serve
