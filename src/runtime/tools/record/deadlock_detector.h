// Counts the threads of the run that will go on without another's help. At none, the run is deadlocked.
// Whatever is in doubt counts as awake, so that no deadlock is ever reported falsely.
#pragma once

#include "common/trace/session.h"
#include "runtime/tools/record/context.h"

namespace skidless::record {

class DeadlockDetector {
 public:
  explicit DeadlockDetector(trace::RecordSession& session) : session_(session) {}

  // Whether only another thread of the run, or a signal, can end the call. Notes a timer, too.
  bool waits_for_ever(const guest::Syscall& call);

  void add(int threads) {
    own_ += threads;
    session_.awake += threads;
  }
  // For the first thread of a forked child, and a vfork child that goes to a new image.
  void add_elsewhere(int threads) { session_.awake += threads; }
  void start_afresh() { own_ = 1; }
  // All but `left` of the address space's threads are gone.
  void keep_only(int left) { session_.awake -= own_.exchange(left) - left; }

 private:
  trace::RecordSession& session_;
  std::atomic<int> own_ = 1;
};

}  // namespace skidless::record
