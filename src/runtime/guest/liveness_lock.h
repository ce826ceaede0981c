// Lets a run's processes tell whether one of them is alive, whatever pid namespaces they are in.
//
// Each process image has a serial number, and holds an fcntl record lock at that number on one file
// that all have inherited. The kernel drops the lock when the process dies. A robust futex would do the
// same, but a thread has only one robust list, and that is the guest's.
//
// The kernel also drops the lock if the process closes any descriptor of the file. So the file is a
// socket, which the guest cannot open again through /proc.
#pragma once

#include <cstdint>
#include <optional>

#include "base/mutex.h"
#include "base/non_copyable.h"

namespace skidless::guest {

struct Thread;

// The calling process's pid namespace, or 0 if /proc does not say.
uint32_t own_pid_space();

struct LivenessLock {
  uint32_t serial = 0;  // never reused in a run; 0 for none
  uint32_t pid_space = 0;

  // For the calling thread's descriptor table.
  void hold(int fd) const;
  // An exec keeps the locks of the images before it.
  void drop_earlier(int fd) const;
};

struct LivenessLockHolder {
  int pid;  // in the caller's pid namespace; not positive if it has none there
  uint32_t pid_space;
};
// There is none once the process has died, or left the image that had this serial number.
std::optional<LivenessLockHolder> find_liveness_lock_holder(int fd, uint32_t serial);

// Of a process, with the number of its threads that have a LivenessLockGuard.
struct GuardedLivenessLock : LivenessLock {
  Mutex mutex;
  int guards = 0;
};

// For a run whose tools share locks: the first thread makes the file. False if no descriptor is free.
bool create_liveness_lock_file(Thread& thread);
// For each new thread and image. These do nothing in a run without that file.
void hold_liveness_lock(Thread& thread);
void drop_earlier_liveness_locks(const Thread& thread);

// Keeps the process alive in the eyes of the others while the thread moves the file's descriptor, or
// leaves its descriptor table for a copy.
class LivenessLockGuard : NonCopyable {
 public:
  explicit LivenessLockGuard(const Thread& thread);
  ~LivenessLockGuard();

 private:
  const Thread& thread_;
};

}  // namespace skidless::guest
