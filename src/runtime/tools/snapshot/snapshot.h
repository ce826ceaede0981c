// A snapshot is the state of an address space, as the records with which a stream could have begun: the
// threads start, the first maps and fills the memory, and those that were in a system call make that call
// again.
#pragma once

#include <functional>

#include "runtime/guest/machine.h"
#include "runtime/tools/snapshot/memory_map.h"

namespace skidless::snapshot {

struct ThreadState {
  const guest::Thread* thread;
  std::string_view name;
  // With a call, they are those from before it.
  x86::Registers registers;
  std::optional<trace::Event> call;
  // Its children in this address space that have yet to start.
  std::vector<trace::Clone> unborn;
};

struct Source {
  const MemoryMap& map;
  std::vector<ThreadState> threads;  // at least one
  uint64_t sequence = 0;
  // Mappings whose contents `write_the_rest` gives, in order.
  std::vector<GuestRange> left_out;
  std::function<void()> write_the_rest;
};

using Sink = std::function<void(const trace::Record&)>;

// No thread of the machine may run meanwhile.
void write(guest::Machine& machine, Source source, const Sink& sink);

// All of them, or else those that differ from `before`.
trace::ChangedRegisters changed_registers(const std::optional<x86::Registers>& before,
                                          const x86::Registers& after);

}  // namespace skidless::snapshot
