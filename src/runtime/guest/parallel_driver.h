#pragma once

#include <unordered_set>

#include "base/mapping.h"
#include "runtime/guest/driver.h"
#include "runtime/guest/machine.h"

namespace skidless::guest {

// Runs each guest thread on a host thread of its own, made by the guest's own clone flags. So the
// kernel keeps the ids, futexes, robust lists and signal routing, and threads really run in parallel.
class ParallelDriver final : public guest::Driver {
 public:
  // Calls `start` on the first thread's own stack, and then runs the thread.
  [[noreturn]] void run_first(guest::Thread& thread, void (*start)(guest::Thread&, void*), void* argument);

  long spawn(guest::Thread& child, const guest::CloneRequest& request) override;
  long fork(guest::Thread& thread, const guest::CloneRequest& request) override;

 private:
  struct Host;

  Result<Host*> add_host(guest::Thread& thread);
  void forget(Host& host);
  [[noreturn]] static void run(Host& host);

  // Guarded by the machine's lock.
  std::unordered_set<Host*> hosts_;
};

}  // namespace skidless::guest
