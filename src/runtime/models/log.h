// What translated code logs for the models. The two logs are apart, so that each is read by a loop with few
// branches.
#pragma once

#include <cstdint>

#include "base/units.h"
#include "common/counts/branch.h"
#include "common/counts/event.h"
#include "common/counts/geometry.h"

namespace skidless::models {

enum class Source : uint8_t { Fetch, Load, Store };

// Instructions in a row, of which only the first can need a new line of code, and only the last can branch.
// It is logged before the first.
struct Run {
  // What `is_conditional` and `has_target` are if true: the size of a pointer, by which a list of runs grows.
  static constexpr uint8_t kListed = 8;

  uint64_t start;
  uint8_t size;
  uint8_t instructions;
  uint8_t accesses;  // in the other log
  // Its first instruction lies in two lines, of which the first may be new too.
  bool needs_two_lines;
  // These say whether it ends in a branch that the predictor must see, and the next two which.
  uint8_t is_conditional;
  uint8_t has_target;
  counts::BranchKind kind;
  uint8_t last_length : 7;
  // It is one instruction, whose accesses are not logged.
  bool is_irregular : 1;

  uint64_t end() const { return start + size; }
};
static_assert(sizeof(Run) == 16);

// An address, with a tag in its top 16 bits. No access is zero.
struct Access {
  static constexpr int kTagShift = 48;
  static constexpr uint32_t kMaxSize = 64;

  uint64_t word;

  // `offset` is the instruction's, from the start of its run.
  static constexpr uint16_t tag(Source source, uint32_t size, uint64_t offset) {
    return static_cast<uint16_t>((size - 1) << 10 | offset << 2 | static_cast<uint64_t>(source));
  }
  uint64_t first() const { return word & ((uint64_t{1} << kTagShift) - 1); }
  bool needs_two_lines() const {
    return ((word + (word >> (kTagShift + 10))) ^ word) >> counts::kLineShift & 1;
  }
  uint64_t last() const { return first() + (word >> (kTagShift + 10)); }
  uint8_t offset() const { return static_cast<uint8_t>(word >> (kTagShift + 2)); }
  Source source() const { return static_cast<Source>(word >> kTagShift & 3); }
};

// What an instruction has added to one of the counts::SimulatedCounts.
struct Miss {
  GuestAddr pc;
  counts::Event event;
  uint64_t amount;
};

}  // namespace skidless::models
