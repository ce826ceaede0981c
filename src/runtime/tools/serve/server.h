// The tool behind `skidless run`: it serves perf_event_open from the PMU model.
#pragma once

#include "runtime/guest/machine.h"

namespace skidless::serve {

struct Caller;

class Server final : public guest::Tool, public guest::Kernel {
 public:
  // Adds a server to the machine, for good.
  static Result<> install(guest::Machine& machine, int shm_fd);

  std::unique_ptr<guest::ToolData> child_planned(guest::Thread& parent,
                                                 const guest::CloneRequest& request) override;
  void child_made(guest::Thread& parent, long result) override;
  void thread_started(guest::Thread& thread) override;
  void thread_ending(guest::Thread& thread, bool whole_process) override;
  void image_started(guest::Thread& thread, bool is_first) override;
  void mapping_changed(guest::Thread& thread, const guest::MappingChange& change) override;
  void stopping_for_tracer(guest::Thread& thread) override;
  void signal_due(guest::Thread& thread, siginfo_t& info) override;
  bool supply_result(guest::Thread& thread, const x86::Trap& trap) override;
  InsnCount deadline(guest::Thread& thread) override;

  void perform(guest::Thread& thread, guest::Syscall& call) override;

 private:
  Server(guest::Kernel& inner, size_t index) : inner_(inner), index_(index) {}

  Caller caller_for(guest::Thread& thread) const;

  guest::Kernel& inner_;
  size_t index_;  // among the machine's tools
};

}  // namespace skidless::serve
