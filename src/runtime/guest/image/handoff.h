// What the runtime is started with. Its arguments and environment are the guest's, so /proc shows the right
// ones, to the right users, from the exec on. It adds variables of its own at the environment's end:
//
//     SKIDLESS_START=SHM_FD,RUNTIME_FD,PATH                            from the front end
//     SKIDLESS_FILTER=HEX ... SKIDLESS_EXEC=STATE,FILTER_COUNT,PATH    from the image before
#pragma once

#include <linux/filter.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/cpuid/cpuid.h"
#include "runtime/guest/limits.h"
#include "runtime/guest/ptrace/tracee_state.h"
#include "runtime/guest/syscalls/own_fds.h"

namespace skidless::guest {

// What the recorder hands from one image to the next.
using ToolExecState = std::array<uint32_t, 16>;

// What an exec keeps, beyond what the kernel does.
struct Inheritance {
  OwnFds::Numbers own_fds{};
  int program_fd = -1;
  uint32_t slot = 0;
  x86::HostCpu host_cpu;
  std::array<char, 16> name{};
  ToolExecState tool_exec_state{};
  Limits limits;
  bool rdtsc_faults = false;
  std::optional<abi::SigSet> signal_mask;  // unless the kernel has it
  TraceControls trace_controls;
  int former_tid = 0;
};

struct Handoff {
  bool is_first = false;  // then only the shared memory's and the runtime's descriptors are inherited
  Inheritance inheritance;
  std::vector<std::vector<sock_filter>> filters;
  std::string_view path;
  std::vector<std::string_view> arguments;
  std::vector<std::string_view> environment;

  static std::optional<Handoff> parse(std::span<char*> arguments, std::span<char*> environment);
};

// The variables that an exec adds.
std::vector<std::string> handoff_variables(const Inheritance& inheritance,
                                           std::span<const std::span<const sock_filter>> filters,
                                           std::string_view path);

}  // namespace skidless::guest
