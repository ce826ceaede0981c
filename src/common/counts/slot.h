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
struct alignas(512) Slot {
  // Neighbouring blocks add to different stripes, so that they do not wait for each other's stores.
  static constexpr size_t kStripes = 4;
  // Only these low bits of `counter` count, as a signed number. The rest say when to stop: see
  // runtime/engine/cpu.h.
  static constexpr int kCounterBits = 22;

  enum class State : uint32_t {
    Unused,
    Settled,  // the thread is in the runtime or the kernel, and its counts are exact
    Running,  // it is in translated code, and they are right to within a block
    Ended,
  };

  uint64_t counter;  // instructions retired = base + counter
  uint64_t base;
  std::atomic<State> state;
  int32_t pid;
  int32_t tid;
  uint32_t process;  // the index of the process's first slot: pids can repeat within a run
  std::array<char, 16> name;
  uint64_t syscalls;
  // What the program is told that its ids are.
  int32_t shown_pid;
  int32_t shown_tid;
  alignas(128) std::array<std::array<uint64_t, kStripes>, kTallies> tallies;

  static int64_t instructions_in(uint64_t word) {
    constexpr int kUnused = 64 - kCounterBits;
    return static_cast<int64_t>(word << kUnused) >> kUnused;
  }
  InsnCount retired() const { return {base + static_cast<uint64_t>(instructions_in(counter))}; }
  // Moves instructions between `base` and `counter`, in one store, so that SIGKILL cannot split it.
  void set_counter(int64_t value);
  void add(const Charge& charge);
  void set_name(std::string_view text);
  Counts counts() const;
};
static_assert(sizeof(Slot) == 512);

}  // namespace skidless::counts
