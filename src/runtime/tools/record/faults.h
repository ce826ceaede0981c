// `--faults`: what a kernel may do to a system call at any time, and hardly ever does in a test. Nothing is
// injected that could not happen to this program, so a failure is the program's.
#pragma once

#include <random>

#include "runtime/guest/thread.h"

namespace skidless::record {

class Faults {
 public:
  explicit Faults(uint64_t seed);

  // Called during the thread's turn. It may shorten the call. Returns whether it has given the result
  // instead.
  bool inject(const guest::Thread& thread, guest::Syscall& call);

 private:
  bool is_due() { return random_() % rarity_ == 0; }
  void shorten(guest::Syscall& call, bool is_tcp);

  std::mt19937_64 random_;
  uint64_t rarity_;
};

}  // namespace skidless::record
