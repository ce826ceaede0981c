#include "tools/hermetic/caller.h"

#include "guest/machine.h"
#include "x86/guest_memory.h"

namespace skidless::hermetic {

long Caller::forward(Call call) const {
  inner.perform(thread, call);
  if (call.result != guest::kNotStarted && call.result != guest::kRestart) return call.result;
  call.origin = Call::Origin::Runtime;
  inner.perform(thread, call);
  return call.result;
}

long Caller::refuse(std::string_view what, std::string_view reason, int error) const {
  thread.machine.refuse(what, reason);
  return -error;
}

long store(uint64_t address, const void* bytes, size_t size) {
  return x86::write_guest({address}, bytes, size) ? 0 : -EFAULT;
}

}  // namespace skidless::hermetic
