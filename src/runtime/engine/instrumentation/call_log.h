// Translated code can log the stack pointer at each call, return and change of stack. That is enough
// to tell which stack slots hold live return addresses, and much cheaper than a log of all branches.
#pragma once

#include <cstdint>
#include <vector>

#include "base/mapping.h"
#include "base/units.h"

namespace skidless::x86 {

// Hears only of the calls that had not returned when the thread stopped or changed stacks.
class CallObserver {
 public:
  // The frames below `sp` are gone. The last news of every stay in the cache is this, with %rsp.
  virtual void unwound_to(GuestAddr sp) = 0;
  virtual void called(GuestAddr return_slot) = 0;
  // An instruction has loaded %rsp, as those of longjmp, swapcontext and some forms of alloca do.
  virtual void stack_loaded(GuestAddr from, GuestAddr to, uint32_t ebp) = 0;

 protected:
  ~CallObserver() = default;
};

class CallLog {
 public:
  // The log has room for a stay in the cache of this many instructions.
  static constexpr uint64_t kMostBudget = uint64_t{1} << 16;

  // Returns between two calls only go outward, so the last one stands for them all.
  struct Entry {
    uint64_t returned_from;  // %rsp before that return, or 0
    uint64_t called_from;    // %rsp before the call
  };
  // A load of %rsp takes two entries, with the old value and the new in `called_from`. The second has
  // this mark in the high half of `returned_from`, and %ebp in the low.
  static constexpr uint32_t kStackLoadMark = 0x8000'0000;

  Entry* start();
  void drain(Entry* end, GuestAddr sp, CallObserver& observer);

 private:
  // Calls, and what came before them: a load of %rsp, or else the start of the stay.
  struct Stretch {
    size_t first_call;
    uint64_t highest_sp;
    uint64_t loaded_from = 0;
    uint64_t loaded_to = 0;
    uint32_t ebp = 0;
  };

  void find_live_calls(Entry* end, GuestAddr sp);

  Mapping entries_;
  // The newest first.
  std::vector<Stretch> stretches_;
  std::vector<uint64_t> live_calls_;
};

}  // namespace skidless::x86
