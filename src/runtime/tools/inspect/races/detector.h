// Finds pairs of accesses of which neither happens before the other, by vector clocks.
//
// Machine code does not say which loads and stores are atomic. So bytes count as synchronising once a locked
// instruction or a futex call has used them. From then on each store to them releases, and each load
// acquires.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "runtime/tools/inspect/races/access_log.h"
#include "runtime/tools/inspect/races/shadow.h"

namespace skidless::inspect {

class RaceDetector {
 public:
  struct Side {
    Stamp stamp;
    ThreadIndex thread;
    uint8_t flags;
    GuestRange range;
  };

  // All that `parent` has done happens before it. The first thread is there from the start.
  ThreadIndex add_thread(ThreadIndex parent, Stamp now);
  // The accesses have the stamps from `first` on.
  void check(ThreadIndex thread, std::span<const LoggedAccess> accesses, Stamp first);

  // For what the kernel does, through an int of the program's or else by itself.
  static constexpr GuestAddr kInKernel{0};
  void release(ThreadIndex thread, GuestAddr word, Stamp now);
  void acquire(ThreadIndex thread, GuestAddr word);
  void forget(GuestRange range) { shadow_.clear(range); }

  // The earlier access first. No instruction is the later one twice.
  std::vector<std::array<Side, 2>> races;

 private:
  // For each thread, its last stamp that happens before.
  using Clock = std::vector<Stamp>;

  static void join(Clock& into, const Clock& other);
  bool repeats(ThreadIndex thread, const LoggedAccess& access, Stamp stamp);
  void check_granule(uint64_t address, Granule::Cell now, Stamp stamp, uint32_t site);
  void synchronise(uint64_t address, Granule::Cell now, Stamp stamp);
  bool is_covered_by(const Granule& granule, size_t index, uint64_t address, Granule::Cell now, Stamp stamp,
                     uint32_t site);

  Shadow shadow_;
  std::vector<Clock> threads_{Clock(1)};
  std::unordered_map<uint64_t, Clock> released_;  // by granule
  std::unordered_set<uint32_t> blamed_sites_;
};

}  // namespace skidless::inspect
