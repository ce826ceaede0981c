#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "base/units.h"
#include "common/counts/event.h"
#include "common/counts/tally.h"

namespace skidless::counts {

// One thread's counts. It lives in the run's shared memory, so it outlasts exec and SIGKILL. Only
// that thread writes it, translated code included.
struct alignas(1024) Slot {
  // Neighbouring blocks add to different stripes, so that they do not wait for each other's stores.
  static constexpr size_t kStripes = 4;
  // The width of each field of `counter` that counts. The bits above them only say when to stop.
  static constexpr int kCounterBits = 22;
  // The most instructions between two calls of set_counter, give or take a few blocks.
  static constexpr uint64_t kMaxBudget = uint64_t{1} << (kCounterBits - 3);

  enum class State : uint32_t {
    Unused,
    Settled,  // the thread is in the runtime or the kernel, and its counts are exact
    Running,  // it is in translated code, and they are right to within the way between two checks
    Ended,
  };

  // Translated code keeps this in a register. Its lowest field is a signed number of instructions, which adds
  // to `base`. With a packed tally that is its second field, and the lowest is the tally's low bits.
  uint64_t counter;
  int64_t packed : 8;  // 1 more than that Tally, or 0
  int64_t base : 56;
  std::atomic<State> state;
  int32_t pid;
  int32_t tid;
  uint32_t process;  // the index of the process's first slot: pids can repeat within a run
  std::array<char, 16> name;
  uint64_t syscalls;
  // What the program is told that its ids are.
  int32_t shown_pid;
  int32_t shown_tid;
  std::array<std::array<uint64_t, kStripes>, kTallies> tallies;
  SimulatedCounts simulated;
  std::array<uint64_t, kFloatingPointEventCount> floating_point;
  // For each event, twice its collected count plus 1 while collection is paused, or else twice what was not
  // collected. So each word is right by itself, whenever SIGKILL comes.
  Counts collection;
  // What a block adds to its counter, in a run that can pause.
  uint64_t block_increment;

  int instruction_shift() const { return packed != 0 ? kCounterBits : 0; }
  // The fields of `counter`.
  uint64_t counting_bits() const { return (uint64_t{1} << (kCounterBits + instruction_shift())) - 1; }
  InsnCount retired() const {
    return {static_cast<uint64_t>(base + instructions_in(counter >> instruction_shift()))};
  }
  // Gives the counter a value, which moves up if a tally is to be packed. No count changes, even for a
  // moment, since SIGKILL may come at any.
  void set_counter(int64_t value, std::optional<Tally> to_pack);
  void add(const Charge& charge);
  // A slot can outlast a thread. The next must not get what is left of a cycle.
  void round_work_down();
  void set_name(std::string_view text);
  Counts counts() const;
  // Without what has happened in pauses. Reports show these.
  Counts collected() const;
  // The same two, with the estimated cycles in units of work.
  Counts fine_counts() const;
  Counts fine_collected() const;
  bool is_paused() const { return (collection[Event::Instructions] & 1) != 0; }
  void set_collection(const Counts& fine, bool is_paused);

 private:
  static int64_t instructions_in(uint64_t field) {
    constexpr int kUnused = 64 - kCounterBits;
    return static_cast<int64_t>(field << kUnused) >> kUnused;
  }
  uint64_t first_stripe(size_t tally) const;
  uint64_t sum(Tally tally) const;
};
static_assert(sizeof(Slot) == 1024);

}  // namespace skidless::counts
