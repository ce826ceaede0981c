// The stack that a program starts on: its arguments, environment and auxiliary vector.
#pragma once

#include "runtime/guest/image/handoff.h"
#include "runtime/guest/thread.h"

namespace skidless::guest {

struct ProgramFacts {
  GuestAddr entry;
  GuestAddr segment_table;
  uint64_t segment_count = 0;
  GuestAddr interpreter;
};

Result<> map_stack(Thread& thread, const Handoff& handoff, bool executable);
void fill_stack(Thread& thread, const Handoff& handoff, const ProgramFacts& facts, const uint64_t* host_auxv);

}  // namespace skidless::guest
