// Finds the bytes that a system call writes, and can keep the kernel away from them while it blocks.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "base/sys.h"
#include "base/units.h"

namespace skidless::abi {

// The caller's memory, which may be the guest's or the runtime's.
class SyscallMemory {
 public:
  virtual bool read(GuestAddr from, void* to, size_t size) = 0;
  virtual bool write(GuestAddr to, const void* from, size_t size) = 0;
  // How much of `range` the kernel could write before it faults.
  virtual uint64_t writable_size(GuestRange range) { return range.size(); }
  // Names bytes that the call has changed, or may have. They hold their final values, and are writable.
  virtual void written(GuestRange range) = 0;

 protected:
  ~SyscallMemory() = default;
};

// One per thread, reused for each of its calls.
class SyscallOutputs {
 public:
  SyscallOutputs();
  ~SyscallOutputs();

  // With `redirect`, points `args`, and copies of the structures behind them, at scratch memory, so
  // that the kernel writes nothing of the caller's. Only calls that never block have outputs that
  // cannot move, such as a futex word.
  void prepare(long number, sys::Args& args, SyscallMemory& memory, bool redirect);

  // All that the call may write.
  std::vector<GuestRange> rooms() const;
  // The scratch copy of `range`, or null unless that lies within one buffer. It lasts until the next
  // `prepare`.
  std::byte* lend(GuestRange range);
  // Whether the buffers are aligned for direct I/O, and the result ends within a block.
  bool may_be_direct(long result) const;
  // The kernel may have written more of the buffers than the result says.
  void distrust_result();

  // Takes any result, the runtime's -512 (interrupted) and -513 (never started) included. Copies the
  // scratch memory back, names what was written, and returns the result, or EFAULT if the copy failed.
  long finish(long result, SyscallMemory& memory);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace skidless::abi
