#include "runtime/tools/hermetic/caller.h"

#include "runtime/engine/guest_memory.h"
#include "runtime/guest/machine.h"
#include "runtime/tools/hermetic/scheduler.h"
#include "runtime/tools/hermetic/token.h"

namespace skidless::hermetic {

long Caller::forward(Syscall call) const {
  if (call.origin == Syscall::Origin::Runtime) {
    inner.perform(thread, call);
    return call.result;
  }
  uint32_t entered = ++task.calls;
  inner.perform(thread, call);
  if (task.calls == entered && (call.result == guest::kNotStarted || call.result == guest::kRestart)) {
    call.origin = Syscall::Origin::Runtime;
    inner.perform(thread, call);
  }
  if (task.calls.compare_exchange_strong(entered, entered + 1)) return call.result;
  // Another thread has lost patience, and is about to take the token if it has not yet.
  while (holds_token(run, task)) sys::call(SYS_sched_yield);
  come_back_from(*this, call);
  return call.result;
}

long Caller::refuse(std::string_view what, std::string_view reason, int error) const {
  thread.machine.refuse(what, reason);
  return -error;
}

long store(uint64_t address, const void* bytes, size_t size) {
  return engine::write_guest({address}, bytes, size) ? 0 : -EFAULT;
}

}  // namespace skidless::hermetic
