// What the kernel does at an exec: it maps the program, the vDSO and the stack.
#pragma once

#include "runtime/guest/image/handoff.h"
#include "runtime/guest/thread.h"

namespace skidless::guest {

// Maps the program, its interpreter, a stack and a vDSO as the kernel would, and points the thread at
// the first instruction. `host_auxv` is the runtime's own.
Result<> load_image(Thread& thread, const Handoff& handoff, const uint64_t* host_auxv);

struct ProgramFacts {
  GuestAddr entry;
  GuestAddr segment_table;
  uint64_t segment_count = 0;
  GuestAddr interpreter;
};

Result<> map_stack(Thread& thread, const Handoff& handoff, bool executable);
void fill_stack(Thread& thread, const Handoff& handoff, const ProgramFacts& facts, const uint64_t* host_auxv);

// Maps a copy of the host's vDSO, so that the guest's ld.so does the same work as natively. Its
// functions are replaced: the real ones loop while the kernel updates the clock, and no count would
// repeat. If the host has none, neither has the guest.
void map_vdso(Thread& thread);
// Where that is, for other processes to read.
extern GuestAddr guests_vdso;

}  // namespace skidless::guest
