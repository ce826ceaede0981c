#pragma once

#include <map>

#include "base/mapping.h"
#include "common/trace/records.h"
#include "runtime/guest/machine.h"

namespace skidless::replay {

// A recorded thread.
struct ReplayTask {
  guest::Thread* thread;
  InsnCount at_start;
  InsnCount at_last_event;
  // The last instruction that was performed for it. A later record can take that back.
  std::optional<engine::Stop> performed;
  // Until its registers are applied.
  std::optional<trace::Event> open_call;
  bool has_tried_exec = false;
};

// The threads of a stream. All of them run on the one host thread, and the machine's tools hear of
// them as they would in a real run.
class ReplayTaskSet {
 public:
  // The threads then count in private memory, which a fork of the process copies.
  static constexpr int kNoShm = -1;

  // Takes over the host's fault signals.
  static Result<ReplayTaskSet> create(guest::Machine& machine, int shm_fd);

  const std::map<uint32_t, ReplayTask>& tasks() const { return tasks_; }
  // Makes the thread the one whose faults are caught. Null if there is none.
  ReplayTask* switch_to(uint32_t tid);

  // The tools plan a child. Its Start may never come.
  void plan(ReplayTask& parent, const trace::Clone& clone);
  void forget_plan(const trace::Clone& clone) { plans_.erase(key_of(clone)); }
  // The plans for its threads and vfork children.
  std::vector<trace::Clone> unborn_of(const guest::Process& process) const;
  // In a forked child, whose own Start follows.
  void keep_only_plan(const trace::Clone& clone);
  Result<ReplayTask*> start(const trace::Start& start, bool is_first);

  void end(ReplayTask& task, const trace::End& end);
  void remove_process(uint32_t pid);

 private:
  struct Plan {
    guest::CloneRequest request;
    std::vector<std::unique_ptr<guest::ToolData>> tool_data;
    std::shared_ptr<guest::Process> process;  // the parent's
  };

  ReplayTaskSet(guest::Machine& machine, int shm_fd, Mapping signal_stack)
      : machine_(machine), shm_fd_(shm_fd), signal_stack_(std::move(signal_stack)) {}

  static uint32_t key_of(const trace::Clone& clone) {
    return (clone.flags & CLONE_VM) != 0 ? clone.child : 0;
  }
  void catch_faults(guest::Thread& thread);
  void remove(ReplayTask& task);

  guest::Machine& machine_;
  int shm_fd_;
  Mapping signal_stack_;
  bool catches_faults_ = false;
  std::map<uint32_t, ReplayTask> tasks_;
  std::map<uint32_t, Plan> plans_;  // by the serial of their Start
};

}  // namespace skidless::replay
