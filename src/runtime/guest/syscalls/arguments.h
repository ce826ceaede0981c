// What a syscall's arguments mean, for any tool. The facts come from its row in common/abi/table.
#pragma once

#include <fcntl.h>
#include <linux/openat2.h>

#include <array>
#include <optional>

#include "base/units.h"
#include "common/abi/table/row.h"
#include "runtime/guest/kernel.h"

namespace skidless::guest {

struct PathArgument {
  // -1 if there is none.
  int index = -1;
  int directory = AT_FDCWD;
  // Whether a link in the last component is followed.
  bool follows = true;

  uint64_t address(const Syscall& call) const { return index >= 0 ? call.args[index] : 0; }
};
// In the order of the arguments.
std::array<PathArgument, 2> path_arguments(const Syscall& call);

struct OpenRequest {
  PathArgument path;
  open_how how{};
};
// For open, creat, openat and openat2, unless the kernel is going to reject the last one's structure.
std::optional<OpenRequest> open_request(const Syscall& call);

// Bit i is set if argument i is the id of a process, a thread or a group.
uint8_t pid_arguments(const Syscall& call);

bool may_wait(const Syscall& call);

// 0 for a syscall that sends none.
int signal_sent_by(const Syscall& call);
bool sends_stop_signal(const Syscall& call);

// The signal mask for as long as the syscall waits. Its address is 0 if it has none.
struct MaskArgument {
  GuestAddr address;
  uint64_t size = 0;
  bool is_unreadable = false;
};
MaskArgument mask_argument(const Syscall& call);

// Of the syscalls that wait for descriptors.
struct TimeoutArgument {
  size_t index;
  abi::Type type;  // Milliseconds, Timeval or Timespec
  bool gets_remainder;
};
std::optional<TimeoutArgument> timeout_argument(long number);

// What a syscall does to existing entries of the descriptor table, if it succeeds. See fd_table.h.
struct DescriptorChange {
  // The caller gets a table of its own first.
  bool unshares = false;
  // None if `first_closed` is the greater.
  uint32_t first_closed = 1;
  uint32_t last_closed = 0;
  // The result is a copy of this one, and replaces whatever had that number.
  std::optional<int> duplicated;

  bool closes() const { return first_closed <= last_closed; }
  explicit operator bool() const { return unshares || closes() || duplicated; }
};
DescriptorChange descriptor_change(const Syscall& call);

// Whether the call makes a thread or a process.
bool is_clone(long number);

}  // namespace skidless::guest
