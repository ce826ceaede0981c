// One guest thread's processor, and the primitive that everything else stands on: run it until it
// has retired exactly N instructions, or until it needs the runtime.
//
// A Cpu is passive data. Any host thread can run it, one at a time.
#pragma once

#include <ucontext.h>

#include <atomic>
#include <csignal>
#include <memory>
#include <optional>
#include <vector>

#include "base/mapping.h"
#include "base/non_copyable.h"
#include "common/run_shm/run_shm.h"
#include "runtime/engine/branch_sampler.h"
#include "runtime/engine/cache/code_cache.h"
#include "runtime/engine/engine.h"
#include "runtime/engine/modelling/thread_models.h"
#include "runtime/x86/vector_state.h"

namespace skidless::engine {

// Why run_until returned. In every case the registers and counts are exactly the guest's.
struct Stop {
  enum class Reason : uint8_t {
    Deadline,
    Interrupted,
    Trap,   // the instruction at pc is for the caller to perform and retire
    Fault,  // the instruction at pc raised an exception, or the trap flag did
    // The instruction at pc may hit a breakpoint or watchpoint. A run of just one instruction never stops for
    // that.
    DebugCheck,
  };

  Reason reason;
  Trap trap;
  counts::Charge trap_charge;
  Fault fault;

  // By Instrumentation::stops_before.
  bool is_requested() const { return reason == Reason::Deadline && trap.kind == TrapKind::Requested; }
};

// An instruction that the runtime has performed, or else its exception.
using Performed = Result<std::monostate, Fault>;

// Interrupts every thread of the address space for as long as it is set. Another process can set it.
extern "C" [[gnu::visibility("hidden")]] std::atomic<uint32_t> skidless_interrupts_all;

class Cpu : NonCopyable {
 public:
  Cpu(CodeCache& cache, const HostCpu& host, run_shm::MappedSlot slot);
  ~Cpu();

  Stop run_until(InsnCount deadline) { return run(deadline, true); }
  // May stop short of the deadline, where stopping is cheap, but never before it has made progress.
  Stop run_toward(InsnCount deadline) { return run(deadline, false); }
  // Makes the next run stop, as at a deadline, before `event` has come to `count`, which is `distance` away.
  // Only the instruction of a Trap stop can take it there. Returns false if the caller must see to
  // that by a deadline: the count is too near, or another event sets the pace. It may empty the cache.
  // For a simulated event, false means that the very next instruction may take it there.
  bool hold_short_of(counts::Event event, uint64_t count, uint64_t distance);
  // Counts the instruction of a Trap stop, and moves past it.
  void retire(const Stop& stop);
  // Takes that back.
  void unretire(const Stop& stop);

  InsnCount retired() const { return slot_.slot->retired(); }
  counts::Slot& slot() const { return *slot_.slot; }
  run_shm::SlotIndex slot_index() const { return slot_.index; }
  void replace_slot(run_shm::MappedSlot slot);

  // The models start afresh with it, as they do with a new slot.
  void set_geometry(const counts::Geometry& geometry);
  const counts::Geometry& geometry() const { return geometry_; }

  // Without a reader, what the instrumentation logs for this thread is dropped.
  void set_reader(const Instrumentation& instrumentation, TraceReader* reader) {
    trace_of(instrumentation).reader = reader;
  }

  // For a reader that wants the simulated counts as they were when the thread had run so many instructions of
  // its trace. The last of them is at `pc`.
  void run_models_through(uint64_t instructions, GuestAddr pc);

  // Makes run_until return soon, and at once until take_interrupt. Any thread may call it.
  void interrupt() { interrupted_ = 1; }
  bool take_interrupt() {
    return interrupted_.load(std::memory_order_relaxed) != 0 && interrupted_.exchange(0) != 0;
  }
  bool running() const { return presence_.present(); }

  // Lets a tracer find `owner` from the calling host thread's GS.
  void show_owner(const void* owner);

  // For signal handlers on the host thread that runs this Cpu.
  // Interrupts, and spends the budget so that the very next check leaves.
  void interrupt_from_handler(ucontext_t& context);
  // If translated code faulted, makes run_until return with the fault once the handler returns. If
  // guest_memory.h did, makes that fail.
  bool take_fault(const siginfo_t& info, ucontext_t& context);
  // What the instrumentation has logged since the thread entered translated code, where it still is.
  std::span<const uint64_t> trace_so_far(const Instrumentation& instrumentation) {
    const Trace& trace = trace_of(instrumentation);
    return {reinterpret_cast<const uint64_t*>(trace.buffer.data()), *trace.cursor};
  }
  // The fault of the access that has just failed in that way.
  const Fault& access_fault() const { return fault_; }

  Registers registers;
  VectorState vectors;
  // For a cache that has no instrumentation and no pace.
  DirectPolicy direct_syscalls;
  // Even a run of one instruction stops for a debug check.
  bool heeds_every_check = false;

 private:
  // Where to go on, and which exit led there.
  struct Arrival {
    EntryKind kind = EntryKind::Direct;
    std::optional<ExitId> from;
    bool strides_are_over = false;
    std::optional<ExitId> check;  // that has left, in mid-block
  };

  struct Trace {
    const Instrumentation* instrumentation;
    TraceReader* reader = nullptr;
    Mapping buffer;
    uint64_t** cursor = nullptr;  // while the thread is in the cache
  };

  Scratch& scratch() const;
  Trace& trace_of(const Instrumentation& instrumentation);
  // Each returns how many instructions they have room for.
  uint64_t start_models();
  uint64_t start_traces();
  void read_traces(bool faulted);
  void run_models(std::optional<Stop>& stop);
  void report_misses();
  bool hold_short_of_simulated(counts::Event event, uint64_t count, uint64_t distance);
  InsnCount within_holds(InsnCount deadline) const;
  Stop stop_for_hold();
  void translate_x87_pointer();
  // The weight that the hold allows. Any step fits unless it is zero.
  uint64_t weight_allowed() const;
  Stop run(InsnCount deadline, bool all_the_way);
  Stop run_while_present(InsnCount deadline, bool all_the_way);
  bool let_cache_change();
  std::optional<Stop> run_or_step(InsnCount deadline, uint64_t max_weight, Arrival& arrival);
  std::optional<Stop> step(InsnCount deadline);
  std::optional<Stop> perform_xrstor(const Stop& trap);
  std::optional<Stop> step_with_trap_flag(InsnCount deadline);
  void after_one_repetition(const Instruction& string, uint64_t left);
  std::optional<Stop> run_once(InsnCount deadline, uint64_t max_weight, Arrival& arrival);
  std::optional<uint64_t> choose_arrival(uint64_t remaining, uint64_t max_weight, Arrival& arrival);
  void sample(GuestAddr start, EntryKind kind, uint64_t ran, uint64_t budget);
  void enter(HostAddr code, const Place& place);
  std::optional<Stop> after_exit(InsnCount deadline, Arrival& arrival);
  std::optional<Stop> after_trap(const Exit& exit);
  std::optional<Stop> after_fault();
  void recover_registers(const Place& place);
  // `where` is the exit or the code at which the thread has left a block.
  template <typename Where>
  void take_back(const counts::Charge& ahead, Where where);
  void count_at_pc(const counts::Charge& charge, bool is_system_call, int times);

  CodeCache& cache_;
  CodeCache::Presence presence_;
  run_shm::MappedSlot slot_;
  uint64_t vector_mask_;
  std::vector<Trace> traces_;
  std::atomic<uint32_t> interrupted_ = 0;
  bool trace_trap_due_ = false;
  bool heeds_checks_ = false;
  bool code_is_hidden_by_key_ = false;
  bool must_step_ = false;
  std::optional<Hold> hold_;
  std::vector<Hold> simulated_holds_;
  counts::EventSet gated_;
  // The instruction before which one of those last stopped the thread.
  std::pair<InsnCount, GuestAddr> held_at_;
  counts::Geometry geometry_;
  std::unique_ptr<ThreadModels> models_;  // once the code logs for them
  InsnCount entered_at_;
  BranchSampler sampler_;
  std::optional<GuestAddr> code_to_protect_;
  // Left by take_fault.
  HostAddr faulted_at_;
  Fault fault_;
};

}  // namespace skidless::engine
