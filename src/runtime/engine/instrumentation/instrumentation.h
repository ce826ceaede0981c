#pragma once

#include "runtime/x86/instruction.h"

namespace skidless::x86 {

// Chooses instructions before which a thread stops, as at a deadline. Steps do not stop, so running one
// instruction passes a probe. It is asked as code is translated, under the cache's lock.
class Probes {
 public:
  virtual bool wants(const Instruction& instruction) = 0;

 protected:
  ~Probes() = default;
};

}  // namespace skidless::x86
