#include "runtime/guest/thread.h"

#include "runtime/guest/image/exec.h"
#include "runtime/guest/machine.h"

namespace skidless::guest {

Thread::Thread(Machine& owner, counts::MappedSlot slot)
    : cpu(owner.space.cache(), owner.host_cpu, std::move(slot)), machine(owner) {}

Thread::~Thread() = default;

long Thread::perform(Call call) {
  Kernel& kernel = *machine.kernel;
  kernel.prepare(*this, call);
  kernel.perform(*this, call);
  kernel.commit(*this, call);
  return call.result;
}

}  // namespace skidless::guest
