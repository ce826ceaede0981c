#pragma once

#include <optional>
#include <span>
#include <string>

#include "common/counts/event.h"
#include "runtime/engine/engine.h"

namespace skidless::engine::test {

// All that a guest could see of itself at one moment, and its counts.
struct Snapshot {
  Registers registers;
  counts::Counts counts;
  size_t vector_digest = 0;
  size_t memory_digest = 0;
  std::optional<Fault> fault;  // that it has just raised

  uint64_t retired() const { return counts[counts::Event::Instructions]; }
};

// Every event that the oracle can count.
counts::EventSet oracle_events();

// A line for each field that differs, so empty if they agree. Of the counts, it compares the
// instructions, and those of `events` that the oracle knows.
std::string differences(const Snapshot& native, const Snapshot& translated, counts::EventSet events);

std::string differences(const counts::SimulatedCounts& reference, const counts::SimulatedCounts& ours);

size_t digest(std::span<const std::byte> bytes);
// Of an XSAVE area's SSE, AVX and AVX-512 registers.
size_t vector_digest(std::span<const std::byte> area);

}  // namespace skidless::engine::test
