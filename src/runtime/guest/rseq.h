// Restartable sequences. The kernel would look for critical sections at the code cache's addresses, so the
// runtime schedules the threads that have registered: each holds its CPU's number for as long as it runs
// translated code. One that finds that another has had the number meanwhile has been preempted.
#pragma once

#include <atomic>
#include <deque>
#include <optional>
#include <vector>

#include "base/mutex.h"
#include "base/non_copyable.h"
#include "base/units.h"
#include "runtime/guest/kernel.h"

namespace skidless::guest {

struct RseqState {
  GuestAddr area;  // 0 unless the thread has registered
  uint32_t size = 0;
  uint32_t signature = 0;
  // What the area says.
  uint32_t cpu = UINT32_MAX;
  uint32_t concurrency_id = 0;
  // When the thread last set its robust list.
  std::optional<InsnCount> began_at;
};

// Of an address space.
struct RseqCpus {
  // A ticket lock.
  struct Cpu {
    std::atomic<uint32_t> next = 0;
    std::atomic<uint32_t> served = 0;
    const Thread* last = nullptr;
  };
  struct ConcurrencyId {
    bool is_held = false;
    const Thread* last = nullptr;
  };

  Mutex mutex;  // for the two lists
  std::deque<Cpu> cpus;
  std::vector<ConcurrencyId> ids;
};

// For a thread that has registered, and is about to run. It must come back by `deadline`.
class RseqTurn : NonCopyable {
 public:
  explicit RseqTurn(Thread& thread);
  ~RseqTurn();

  std::optional<InsnCount> deadline;  // none if its area or its critical section is not valid

 private:
  Thread& thread_;
  RseqCpus::Cpu* cpu_;
};

long sys_rseq(Thread& thread, const Syscall& call);
long sys_membarrier(Thread& thread, const Syscall& call);

// Moves the thread to the abort handler, if it is in a critical section. False if that is not valid.
[[nodiscard]] bool abort_critical_section(Thread& thread);

}  // namespace skidless::guest
