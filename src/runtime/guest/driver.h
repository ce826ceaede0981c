#pragma once

#include <linux/sched.h>

#include <cstdint>

namespace skidless::guest {

struct Thread;

// The arguments of fork, vfork, clone and clone3, in the form of the last.
struct CloneRequest {
  clone_args args{};
  uint64_t stack_top = 0;  // 0 keeps the parent's
  bool is_clone3 = false;

  bool has(uint64_t flag) const { return (args.flags & flag) != 0; }
};

// Gives guest threads something to run on. A new one starts with begin_child. All signals are
// blocked during these calls.
class Driver {
 public:
  // Runs `child`, which shares the address space, and has the machine remove it when it is gone.
  // Returns its id, or an error and leaves it to the caller.
  virtual long spawn(Thread& child, const CloneRequest& request) = 0;
  // Copies the process, with `thread` as its only one. Returns 0 in the child.
  virtual long fork(Thread& thread, const CloneRequest& request) = 0;

 protected:
  ~Driver() = default;
};

}  // namespace skidless::guest
