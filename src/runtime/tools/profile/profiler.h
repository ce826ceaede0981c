// The tool behind `skidless profile` and `stat --by-function`. It tells the front end what each thread
// has run, by samples or by exact counts, and what code lies where.
//
// It has no effect on the guest, and makes no call through the guest's kernel, so it stacks on any tool.
#pragma once

#include "common/samples/queues.h"
#include "runtime/engine/instrumentation/block_counts.h"
#include "runtime/guest/machine.h"
#include "runtime/tools/profile/call_counter.h"
#include "runtime/tools/profile/code_map.h"
#include "runtime/tools/profile/collection.h"
#include "runtime/tools/profile/perf_map_tap.h"

namespace skidless::profile {

struct Profiled;

class Profiler final : public guest::Tool {
 public:
  // Adds a profiler to the machine, for good.
  static Result<> install(guest::Machine& machine, int shm_fd);

  std::unique_ptr<guest::ToolData> child_planned(guest::Thread& parent,
                                                 const guest::CloneRequest& request) override;
  void thread_started(guest::Thread& thread) override;
  void thread_ending(guest::Thread& thread, bool whole_process) override;
  void image_started(guest::Thread& thread, bool is_first) override;
  void image_loaded(guest::Thread& thread) override;
  void image_ending(guest::Thread& thread) override;
  void mapping_changed(guest::Thread& thread, const guest::MappingChange& change) override;
  void signal_due(guest::Thread& thread, siginfo_t& info) override;
  void stopped(guest::Thread& thread, const engine::Stop& stop) override;
  void stop_handled(guest::Thread& thread) override;
  InsnCount deadline(guest::Thread& thread) override;

 private:
  Profiler(Mapping shared, size_t index, counts::EventSet events)
      : header_(std::move(shared)),
        index_(index),
        code_(header().settings.call_graph == samples::CallGraph::Dwarf),
        blocks_(events, header().settings.scope.can_pause()) {}

  samples::SharedHeader& header() const { return *reinterpret_cast<samples::SharedHeader*>(header_.data()); }
  Profiled& state_of(const guest::Thread& thread) const;
  void open_queue(guest::Thread& thread);
  void start_sampling(guest::Thread& thread);
  // Sends all that the thread, or its whole process, has to tell.
  void settle(guest::Thread& thread, bool whole_process);
  void follow_collection(guest::Thread& thread);
  void heed_request(guest::Thread& thread);
  void zero_counts(guest::Thread& thread);
  void ask_for_entries(guest::Thread& thread, GuestRange range);
  void take_tick(guest::Thread& thread);
  void send_jit_names(guest::Thread& thread);
  void send_calls(guest::Thread& thread, bool whole_process);
  void send_counts(guest::Thread& thread, GuestRange range, const engine::SlotFilter& whose);

  Mapping header_;
  size_t index_;  // among the machine's tools
  CodeMap code_;
  PerfMapTap perf_map_;
  engine::BlockCounts blocks_;
  std::optional<CallCounting> call_counting_;
  std::optional<Scoping> scoping_;
  bool has_sent_unloaded_code_ = false;
};

}  // namespace skidless::profile
