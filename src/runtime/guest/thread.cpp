#include "runtime/guest/thread.h"

#include "runtime/guest/image/exec.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/ptrace/stopped_thread.h"

namespace skidless::guest {

Thread::Thread(Machine& owner, run_shm::MappedSlot slot)
    : cpu(owner.space.cache(), owner.host_cpu, std::move(slot)), machine(owner) {
  cpu.set_geometry(owner.shm.settings().geometry);
}

Thread::~Thread() = default;

long Thread::perform(Syscall call) {
  machine.kernel->perform(*this, call);
  return call.result;
}

}  // namespace skidless::guest
