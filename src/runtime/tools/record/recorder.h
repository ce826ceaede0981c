// The tool behind `skidless record`. It lies directly on the real kernel, under every other tool.
#pragma once

#include "runtime/tools/record/chaos.h"
#include "runtime/tools/record/faults.h"

namespace skidless::record {

class Recorder final : public guest::Tool, public guest::Kernel {
 public:
  // Adds a recorder to the machine, for good. `state_fd` is as this image has it.
  static Result<> install(guest::Machine& machine, int state_fd);

  std::unique_ptr<guest::ToolData> child_planned(guest::Thread& parent,
                                                 const guest::CloneRequest& request) override;
  void child_made(guest::Thread& parent, long result) override;
  void thread_started(guest::Thread& thread) override;
  void thread_ending(guest::Thread& thread, bool whole_process) override;
  void image_started(guest::Thread& thread, bool is_first) override;
  void image_loaded(guest::Thread& thread) override;
  void stopped(guest::Thread& thread, const engine::Stop& stop) override;
  void stop_handled(guest::Thread& thread) override;
  void signal_taken(guest::Thread& thread, const siginfo_t& info) override;
  InsnCount deadline(guest::Thread& thread) override;

  void perform(guest::Thread& thread, guest::Syscall& call) override;

 private:
  Recorder(RunState& run, guest::Kernel& kernel) : recording_(run, kernel) {}

  // Whether another process could see what this one writes.
  bool shares_memory() const { return recording_.views.any_watched() || recording_.turns.processes > 1; }
  void begin_call(Context& context, uint8_t length);
  void record_ids_of_child(const guest::CloneRequest& request);
  void leave_process(Context& context);
  void exec(Context& context, guest::Syscall& call);

  Recording recording_;
  std::unique_ptr<Chaos> chaos_;
  std::unique_ptr<Faults> faults_;
  uint32_t last_serial_ = 0;
};

}  // namespace skidless::record
