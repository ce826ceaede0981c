#pragma once

#include <sys/resource.h>

#include "base/non_copyable.h"
#include "base/sys.h"

namespace skidless {

// Raises a soft resource limit to the hard one for a scope, so that what the runtime needs does not count
// against the guest. The limit is the whole process's, so keep the scope short.
class LiftedLimit : NonCopyable {
 public:
  explicit LiftedLimit(int resource) : resource_(resource) {
    sys::call(SYS_getrlimit, resource_, &before_);
    const rlimit lifted{before_.rlim_max, before_.rlim_max};
    if (has_room()) sys::call(SYS_setrlimit, resource_, &lifted);
  }
  ~LiftedLimit() {
    if (has_room()) sys::call(SYS_setrlimit, resource_, &before_);
  }

  // Whether the limit is any higher for it.
  bool has_room() const { return before_.rlim_cur < before_.rlim_max; }

 private:
  int resource_;
  rlimit before_{};
};

}  // namespace skidless
