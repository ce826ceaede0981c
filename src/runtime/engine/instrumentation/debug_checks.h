// What breakpoints and watchpoints are made of. Translated code stops before each instruction that may
// trip one, and now and then before one that does not: the caller looks closer.
#pragma once

#include <set>
#include <vector>

#include "base/units.h"

namespace skidless::x86 {

class Emitter;
struct Instruction;

class Tripwires {
 public:
  // The addresses of instructions.
  std::set<GuestAddr> code;

  // Returns whether that changes the translations.
  bool watch(std::vector<GuestRange> written, std::vector<GuestRange> read);
  // Writes what must run before the instruction.
  void emit_check(Emitter& out, const Instruction& instruction) const;

 private:
  // Each costs every store, or every load, a test. So there are few, which may cover more than was asked.
  std::vector<GuestRange> written_;
  std::vector<GuestRange> read_;
};

}  // namespace skidless::x86
