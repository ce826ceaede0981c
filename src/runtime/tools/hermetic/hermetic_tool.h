// The tool behind --hermetic. It answers or corrects every call whose result would depend on the host or
// on timing, and runs all threads on the schedule of scheduler.h.
#pragma once

#include "runtime/guest/machine.h"
#include "runtime/guest/overlay/layer.h"
#include "runtime/tools/hermetic/caller.h"

namespace skidless::hermetic {

class HermeticTool final : public guest::Tool, public guest::Kernel, public guest::OverlayLayer {
 public:
  // Adds the tool to the machine, for good.
  static Result<> install(guest::Machine& machine, int shm_fd);

  long vet_clone(guest::Thread& parent, const guest::CloneRequest& request) override;
  std::unique_ptr<guest::ToolData> child_planned(guest::Thread& parent,
                                                 const guest::CloneRequest& request) override;
  void child_made(guest::Thread& parent, long result) override;
  void thread_started(guest::Thread& thread) override;
  void thread_ending(guest::Thread& thread, bool whole_process) override;
  void image_started(guest::Thread& thread, bool is_first) override;
  void image_loaded(guest::Thread& thread) override;
  void stopped(guest::Thread& thread, const engine::Stop& stop) override;
  void stop_handled(guest::Thread& thread) override;
  void mapping_changed(guest::Thread& /*thread*/, const guest::MappingChange& /*change*/) override {
    maps_text_.clear();
  }
  void signal_due(guest::Thread& thread, siginfo_t& info) override;
  bool supply_result(guest::Thread& thread, const x86::Trap& trap) override;
  InsnCount deadline(guest::Thread& thread) override;

  void perform(guest::Thread& thread, Syscall& call) override;

  guest::VirtualFile look_up(guest::Thread& thread, const guest::SystemPath& path) override;

 protected:
  ~HermeticTool() = default;

 private:
  HermeticTool(guest::Machine& machine, Mapping memory);

  Context* context_of(guest::Thread& thread) const;
  Caller caller_for(guest::Thread& thread);
  // The same, with the token in hand and the time up to date.
  Caller enter(guest::Thread& thread);

  guest::Kernel& inner_;
  size_t index_;  // among the machine's tools
  run_shm::Hermetic settings_;
  Mapping memory_;
  RunState& run_;
  std::string maps_text_;
};

}  // namespace skidless::hermetic
