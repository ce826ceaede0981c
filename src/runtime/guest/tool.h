// What a tool sees of a guest, besides its system calls. Each is called by the thread that it names.
// The tools nest: the first hears first that something begins, and last of those marked "unwinding".
#pragma once

#include <csignal>
#include <memory>

#include "base/units.h"
#include "runtime/engine/cpu.h"

namespace skidless::guest {

struct CloneRequest;
struct Thread;

struct MappingChange {
  enum class Kind : uint8_t { Mapped, Protected, Unmapped };

  Kind kind;
  GuestRange range;
  int protection = 0;
  int flags = 0;
  int fd = -1;
  uint64_t offset = 0;
  // In a replay, `fd` is the trace's copy, and this is where the program found the file.
  std::string_view recorded_path;
};

// What a tool keeps for one thread. A forked child drops the other threads' without any call.
class ToolData {
 public:
  virtual ~ToolData() = default;
};

class Tool {
 public:
  // Before a clone is planned. A negative errno refuses it.
  virtual long vet_clone(Thread& /*parent*/, const CloneRequest& /*request*/) { return 0; }
  // Before a clone: what the child starts with, as its entry in Thread::tool_data. Unwinding.
  virtual std::unique_ptr<ToolData> child_planned(Thread& /*parent*/, const CloneRequest& /*request*/) {
    return nullptr;
  }
  // After it, with the child's id or an error. The child may have run already.
  virtual void child_made(Thread& /*parent*/, long /*result*/) {}
  // A clone's child, before its first instruction.
  virtual void thread_started(Thread& /*thread*/) {}
  // With `whole_process`, the other threads have stopped for good, and get no call of their own.
  // Unwinding.
  virtual void thread_ending(Thread& /*thread*/, bool /*whole_process*/) {}
  // The run has begun, or an exec has succeeded. The thread has no tool data, and nothing is mapped yet.
  virtual void image_started(Thread& /*thread*/, bool /*is_first*/) {}
  // The thread is about to exec, and the others have stopped. If that fails, all go on. Unwinding.
  virtual void image_ending(Thread& /*thread*/) {}
  // The thread stands at the image's first instruction.
  virtual void image_loaded(Thread& /*thread*/) {}
  // The thread has left translated code, and the runtime is about to do what it needs.
  virtual void stopped(Thread& /*thread*/, const engine::Stop& /*stop*/) {}
  // The runtime has done that, and the thread lives on. Unwinding.
  virtual void stop_handled(Thread& /*thread*/) {}
  // The runtime is about to act on an asynchronous signal, whether or not that has a handler.
  virtual void signal_taken(Thread& /*thread*/, const siginfo_t& /*info*/) {}
  virtual void mapping_changed(Thread& /*thread*/, const MappingChange& /*change*/) {}
  virtual void stopping_for_tracer(Thread& /*thread*/) {}
  // The thread is about to enter the signal's handler.
  virtual void signal_due(Thread& /*thread*/, siginfo_t& /*info*/) {}
  // Returns whether it has put the instruction's result in the registers.
  virtual bool supply_result(Thread& /*thread*/, const x86::Trap& /*trap*/) { return false; }
  // Asked whenever the thread is about to run. It may stop short, and is then asked again. Unwinding.
  virtual InsnCount deadline(Thread& /*thread*/) { return InsnCount::never(); }

 protected:
  ~Tool() = default;
};

}  // namespace skidless::guest
