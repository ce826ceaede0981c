#pragma once

#include <map>

#include "base/mapping.h"
#include "common/trace/records.h"
#include "runtime/guest/machine.h"

namespace skidless::replay {

// A recorded thread.
struct Actor {
  guest::Thread* thread;
  InsnCount at_start;
  InsnCount at_last_event;
  // The last instruction that was performed for it. A later record can take that back.
  std::optional<x86::Stop> performed;
  bool has_tried_exec = false;
};

// The threads of a stream. All of them run on the one host thread, and the machine's tools hear of
// them as they would in a real run.
class Cast {
 public:
  // The threads then count in private memory, which a fork of the process copies.
  static constexpr int kNoLedger = -1;

  // Takes over the host's fault signals.
  static Result<Cast> create(guest::Machine& machine, int ledger_fd);

  const std::map<uint32_t, Actor>& actors() const { return actors_; }
  // Makes the thread the one whose faults are caught. Null if there is none.
  Actor* bring_on(uint32_t tid);

  // The tools plan a child. Its Start may never come.
  void plan(Actor& parent, const trace::Clone& clone);
  void forget_plan(const trace::Clone& clone) { plans_.erase(key_of(clone)); }
  // In a forked child, whose own Start follows.
  void keep_only_plan(const trace::Clone& clone);
  Result<Actor*> start(const trace::Start& start, bool is_first);

  void end(Actor& actor, const trace::End& end);
  void remove_process(uint32_t pid);

 private:
  struct Plan {
    guest::CloneRequest request;
    std::vector<std::unique_ptr<guest::ToolData>> tool_data;
    std::shared_ptr<guest::Process> process;  // the parent's
  };

  Cast(guest::Machine& machine, int ledger_fd, Mapping signal_stack)
      : machine_(machine), ledger_fd_(ledger_fd), signal_stack_(std::move(signal_stack)) {}

  static uint32_t key_of(const trace::Clone& clone) {
    return (clone.flags & CLONE_VM) != 0 ? clone.child : 0;
  }
  void catch_faults(guest::Thread& thread);
  void remove(Actor& actor);

  guest::Machine& machine_;
  int ledger_fd_;
  Mapping signal_stack_;
  bool catches_faults_ = false;
  std::map<uint32_t, Actor> actors_;
  std::map<uint32_t, Plan> plans_;  // by the serial of their Start
};

}  // namespace skidless::replay
