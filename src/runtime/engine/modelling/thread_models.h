// One thread's end of the model log: its buffers, and the simulator that reads them.
#pragma once

#include "base/non_copyable.h"
#include "runtime/engine/scratch.h"
#include "runtime/models/simulator.h"
#include "runtime/x86/instruction.h"
#include "runtime/x86/vector_state.h"

namespace skidless::engine {

// The thread is to stop before an event comes to a count.
struct Hold {
  counts::Event event;
  uint64_t count;
};

class ThreadModels : NonCopyable {
 public:
  // The logs have room for so many.
  static constexpr uint64_t kInstructions = 16384;

  // With `keeps_misses`, the caller must empty `misses` after each call.
  ThreadModels(const counts::Geometry& geometry, counts::Slot& slot, bool keeps_misses);

  // Before translated code is entered, and after it has retired so many instructions.
  void start(ModelWords& words, const Registers& registers, std::span<const Hold> holds);
  void finish(uint64_t retired, const Registers& registers, const VectorState& vectors);
  // Before `finish`, for fewer instructions, of which the last is at `pc`.
  void simulate_through(uint64_t retired, GuestAddr pc);
  // Whether the thread has left because the instruction at its pc may reach a hold.
  bool has_closed_a_gate() const { return has_closed_a_gate_; }
  bool may_reach_a_hold(const Trap& trap, GuestAddr pc) const;
  // For the instruction at the registers' pc, which the runtime has performed.
  void retire(const Trap& trap, const Registers& registers, const VectorState& vectors);

  // See gates.h. Returns the new credit, which is zero to make the thread leave.
  uint64_t at_gate();

  std::vector<models::Miss> misses;

 private:
  models::Run* runs() const { return reinterpret_cast<models::Run*>(logs_.data()); }
  models::Access* accesses() const;
  void simulate_up_to(models::Run* last, uint64_t offset);
  counts::EventSet foresee(const models::Run& run, uint64_t offset) const;
  // The least that is left of any hold, after one more of each of these events.
  uint64_t credit_after(counts::EventSet events) const;

  Mapping logs_;
  const counts::SimulatedCounts& counts_;
  models::Simulator simulator_;

  // Of this stay in the cache.
  ModelWords* words_ = nullptr;
  std::span<const Hold> holds_;
  Registers before_;
  bool has_closed_a_gate_ = false;
  // How far a gate has had the logs simulated.
  models::Run* next_run_ = nullptr;
  models::Access* next_access_ = nullptr;
  uint64_t instructions_done_ = 0;
};

}  // namespace skidless::engine
