#pragma once

#include <array>
#include <unordered_map>

#include "runtime/guest/machine.h"

namespace skidless::record {

// The instructions that may touch shared memory. A thread stops before each, the first few times that it
// runs: races hide in code that runs seldom, and hot code has all the preemptions of the slices.
class AccessSites final : public engine::Instrumentation {
 public:
  AccessSites(guest::Machine& machine, uint64_t seed, uint32_t visits)
      : Instrumentation({}), machine_(machine), seed_(seed), visits_(visits) {}

  bool is_on() const { return is_on_; }
  void turn_on();
  bool is_in_program(GuestAddr pc) const { return program_code_.contains(pc); }
  bool is_atomic_site(GuestAddr pc) const { return sites_.contains(pc.raw) && sites_.at(pc.raw).is_atomic; }
  // For a thread that stands at one: how likely a place this is for a race, from 0 to 2.
  double visit(guest::Thread& thread);

  bool stops_before(const x86::Instruction& instruction) override;

 private:
  struct Site {
    bool is_atomic;
    uint32_t visits = 0;
  };
  // The last access to a word, as far as the sites have seen.
  struct Access {
    GuestAddr word;
    int tid = 0;
    bool is_shared = false;
  };

  bool is_shared(GuestAddr address, int tid);

  guest::Machine& machine_;
  uint64_t seed_;
  uint32_t visits_;
  bool is_on_ = false;
  GuestRange program_code_;
  std::unordered_map<uint64_t, Site> sites_;
  std::unordered_map<uint64_t, uint64_t> seen_by_mapping_;
  std::array<Access, 4096> accesses_{};
};

}  // namespace skidless::record
