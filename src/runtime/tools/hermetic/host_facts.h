// Facts of the host that a program may also set. It sees a fixed value in the place of the one that the run
// started with, and its own once it has changed that.
#pragma once

#include <sys/resource.h>
#include <sys/utsname.h>

#include <array>

namespace skidless::hermetic {

class HostFacts {
 public:
  void start();

  utsname shown_names() const;

  // The kernel derives these limits from the size of the memory.
  static bool is_derived(int resource) { return resource == RLIMIT_NPROC || resource == RLIMIT_SIGPENDING; }
  rlimit shown_limit(int resource, rlimit real) const;
  rlimit real_limit(int resource, rlimit shown) const;

 private:
  const rlimit& first_limit(int resource) const { return limits_[resource == RLIMIT_NPROC ? 0 : 1]; }

  utsname names_;
  std::array<rlimit, 2> limits_;
};

}  // namespace skidless::hermetic
