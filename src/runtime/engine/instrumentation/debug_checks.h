// What breakpoints and watchpoints are made of. Translated code stops before each instruction that may
// hit one, and now and then before one that does not: the caller looks closer.
#pragma once

#include <set>
#include <vector>

#include "runtime/engine/instrumentation/instrumentation.h"

namespace skidless::engine {

class DebugChecks final : public Instrumentation {
 public:
  DebugChecks() : Instrumentation({.reads_registers = true, .checks = true}) {}

  // The addresses of instructions. Whoever changes them must invalidate those that differ.
  std::set<GuestAddr> code;

  bool stops_at_stack_loads = false;

  // Returns whether that changes the translations. Then add this to the cache again.
  bool watch(std::vector<GuestRange> written, std::vector<GuestRange> read);
  void emit_before(const Site& site, const Instruction& instruction) override;

 private:
  // Each costs every store, or every load, a test. So there are few, which may cover more than was asked.
  std::vector<GuestRange> written_;
  std::vector<GuestRange> read_;
};

}  // namespace skidless::engine
