// A guest thread in its turn, with all that its system calls need.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/run_shm/run_shm.h"
#include "runtime/guest/syscalls/fd_table.h"
#include "runtime/tools/hermetic/run_state.h"

namespace skidless::hermetic {

using guest::Syscall;

// A directory's entries in the order of their names, as they were when a listing began.
struct Listing {
  struct Entry {
    std::string name;
    uint64_t inode;
    uint8_t type;
  };

  dev_t device = 0;
  ino_t inode = 0;
  std::vector<Entry> entries;
  size_t next = 0;
};

// What only the thread itself needs.
struct Context final : guest::ToolData {
  explicit Context(Task* own) : task(own) {}

  // Null once the thread has ended.
  Task* task;
  // The instructions that have been turned into time.
  InsnCount accounted;
  // When the scheduler must next look.
  Nanos stop_at = 0;
  // The last instruction was a pause, or this system call.
  bool spins = false;
  std::optional<long> call;
  // Duplicates share one, as they share the kernel's offset.
  guest::FdTable<std::shared_ptr<Listing>> listings;

  // From a clone until its result is in the registers.
  Task* child = nullptr;
  int child_id = 0;
  GuestAddr child_id_for_parent;
  // Where a new thread is to find its own id.
  GuestAddr own_id_at;
  // The parent and the child of a vfork.
  bool lent_token = false;
  bool inherits_token = false;
};

struct Caller {
  guest::Thread& thread;
  guest::Kernel& inner;
  RunState& run;
  Context& context;
  Task& task;
  std::string& maps_text;  // of /proc/self/maps, or empty since the last change
  const run_shm::Hermetic& settings;

  // Makes a call that should not block, even if the thread holds a signal. If it blocks for long all the
  // same, the other threads go on.
  long forward(Syscall call) const;
  // Tells the user, and returns the negative errno.
  long refuse(std::string_view what, std::string_view reason, int error) const;
  bool holds_signal() const { return thread.signals.holding != 0; }
  Nanos date() const { return run.read({Clock::Kind::Calendar}); }
};

// Each is 0 or -EFAULT. The second takes a null address for no request.
long store(uint64_t address, const void* bytes, size_t size);
template <typename T>
long store(uint64_t address, const T& value) {
  return store(address, &value, sizeof value);
}
template <typename T>
long store_if_asked(uint64_t address, const T& value) {
  return address == 0 ? 0 : store(address, value);
}

}  // namespace skidless::hermetic
