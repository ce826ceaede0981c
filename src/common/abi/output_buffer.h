// One stretch of the caller's memory that a system call may write.
#pragma once

#include "common/abi/syscall_outputs.h"
#include "common/abi/table/row.h"

namespace skidless::abi {

struct OutputBuffer {
  GuestAddr home;
  uint64_t room = 0;
  Arg arg;
  // The call must return at least this for the buffer to be filled.
  long min_result = 0;
  // For Extent::Word: where the kernel finds the length word.
  GuestAddr length_word;
  // The bytes that earlier vectors of the same transfer take.
  uint64_t preceding = 0;

  // What the kernel writes instead, if the call is redirected.
  std::byte* redirected = nullptr;
  // The bytes before the call, if the kernel may leave some of them alone.
  const std::byte* before = nullptr;

  // Copies the scratch copy home, and names what was written. Returns false after a fault that fails the
  // call.
  bool finish(long result, bool may_exceed_result, SyscallMemory& memory) const;
};

// Reads up to the first page that faults, and returns how much that was.
size_t read_prefix(SyscallMemory& memory, GuestAddr from, std::byte* to, size_t size);

}  // namespace skidless::abi
