// Feeds a thread's CallGraph, from the transfer log and from what the runtime does to the thread.
#pragma once

#include "runtime/guest/thread.h"
#include "runtime/tools/profile/call_graph.h"
#include "runtime/tools/profile/transfer_log.h"

namespace skidless::profile {

// What the threads of an address space share.
class CallCounting {
 public:
  explicit CallCounting(counts::EventSet events) : log(bounds, counts::tallies_for(events)) {}

  void mapping_changed(engine::CodeCache& cache, const guest::MappingChange& change, bool replaces_code);

  // A list that only grows, the newest first, so that a running thread can read it.
  struct Replaced {
    GuestRange range;
    const Replaced* earlier;
  };

  FunctionBounds bounds;
  TransferLog log;
  std::atomic<const Replaced*> replaced = nullptr;
};

class CallCounter final : engine::TraceReader, NonCopyable {
 public:
  CallCounter(const samples::Settings& settings, CallCounting& shared, guest::Thread& thread, CallStack calls,
              CallGraph::Send send);
  ~CallCounter() = default;

  // The thread is about to run, or to enter a signal's handler.
  void resume();
  void interrupt();
  // It has entered a region or left one.
  void regions_changed();
  // The thread is not running.
  void flush(const CallGraph::Send& send);
  // After that: its collected counts have been set back.
  void restart();
  // For a forked child.
  CallStack calls();

 private:
  void entering(const counts::Slot& slot) override;
  void read(std::span<uint64_t> trace, const x86::Registers& registers, bool faulted) override;
  void take_collected();
  void take_counts(const uint64_t* entry);
  void follow(const Transfer& transfer);
  void catch_up();

  // Where an event's count is in an entry.
  struct Source {
    enum class Kind : uint8_t { Instructions, Packed, Word, Runtime };

    counts::Event event;
    Kind kind;
    size_t word = 0;
  };

  uint64_t simulated(const Source& source, uint64_t work) const;

  CallCounting& shared_;
  guest::Thread& thread_;
  std::vector<Source> sources_;
  bool has_simulated_ = false;
  CallGraph graph_;
  const CallCounting::Replaced* replaced_seen_;
  // When the thread entered translated code.
  counts::Counts at_entry_;
  counts::Counts collected_at_entry_;
  uint64_t counter_at_entry_ = 0;
  // Where it left.
  GuestAddr pc_;
  GuestAddr sp_;
};

}  // namespace skidless::profile
