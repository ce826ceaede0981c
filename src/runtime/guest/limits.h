// The guest's resource limits, where the kernel's would also bind the runtime. For open files and file sizes,
// the kernel has the guest's soft limit but keeps its earlier hard one, so that LiftedLimit has room. The
// limits on memory are in force only during the guest's own mapping calls.
#pragma once

#include <sys/resource.h>

#include <array>
#include <mutex>
#include <optional>

#include "base/mutex.h"
#include "base/non_copyable.h"
#include "runtime/guest/kernel.h"

namespace skidless::guest {

// The ones that differ from the kernel's. The machine's lock guards changes.
class Limits {
 public:
  static constexpr std::array<int, 4> kResources{RLIMIT_NOFILE, RLIMIT_FSIZE, RLIMIT_AS, RLIMIT_DATA};

  // The resource is one of the above.
  std::optional<rlimit>& operator[](int resource) { return kept_[index_of(resource)]; }
  const std::optional<rlimit>& operator[](int resource) const { return kept_[index_of(resource)]; }

  static size_t index_of(int resource);

 private:
  std::array<std::optional<rlimit>, kResources.size()> kept_;
};

// getrlimit, setrlimit and prlimit64.
long limit_syscall(Thread& thread, const Syscall& call);

// For the first image: takes over the limits on memory that it has inherited.
void adopt_limits(Thread& thread);

// Gives the kernel the guest's own limits for a scope, for a program that is about to run natively.
class ExposedLimits : NonCopyable {
 public:
  // A hard limit cannot be raised again, so the caller says whether the exec is likely to succeed.
  ExposedLimits(Thread& thread, bool hard_too);
  ~ExposedLimits();

 private:
  Thread& thread_;
};

// For the scope of one real system call. If that can add to the guest's memory, the kernel holds it to the
// guest's limits, plus what the runtime has mapped for itself.
class MemoryLimitsInForce : NonCopyable {
 public:
  MemoryLimitsInForce(const Thread& thread, long number);
  ~MemoryLimitsInForce();

 private:
  const Thread& thread_;
  std::unique_lock<Mutex> own_memory_;
};

}  // namespace skidless::guest
