#include "runtime/guest/parallel_driver.h"

#include "base/fatal.h"
#include "base/heap.h"
#include "base/host_thread.h"
#include "base/own_memory.h"
#include "runtime/guest/execution.h"
#include "runtime/guest/lifetime.h"
#include "runtime/guest/signals/catcher.h"

namespace skidless::guest {

// One mapping, of which a thread touches a few pages.
struct ParallelDriver::Host {
  alignas(16) std::array<std::byte, guest::kSignalStackSize> signal_stack;
  alignas(16) std::array<std::byte, 256 * kKiB> stack;
  ParallelDriver* driver;
  guest::Thread* thread;
  guest::CloneRequest request;
  void (*start)(guest::Thread&, void*);
  void* argument;
};

namespace {

// The guest's request, less its thread-local block: the runtime switches FS itself.
guest::Syscall sys_clone(const guest::CloneRequest& request, clone_args& args, std::span<std::byte> stack) {
  args = request.args;
  args.flags &= ~uint64_t{CLONE_SETTLS};
  args.tls = 0;
  args.stack = sys::word(stack.data());
  args.stack_size = stack.size();
  if (request.is_clone3) return {SYS_clone3, {sys::word(&args), sizeof args}};
  return {SYS_clone,
          {args.flags | args.exit_signal, args.stack + args.stack_size, args.parent_tid, args.child_tid}};
}

}  // namespace

Result<ParallelDriver::Host*> ParallelDriver::add_host(guest::Thread& thread) {
  const Lock lock(thread.machine.mutex);
  auto mapping = Mapping::anonymous(sizeof(Host));
  if (!mapping) return mapping.error();
  mapping->release();
  Host* host = new (mapping->data()) Host;
  host->driver = this;
  host->thread = &thread;
  hosts_.insert(host);
  return host;
}

void ParallelDriver::forget(Host& host) {
  guest::Machine& machine = host.thread->machine;
  const Lock lock(machine.mutex);
  hosts_.erase(&host);
  machine.remove_thread(*host.thread);
}

void ParallelDriver::run(Host& host) {
  guest::Thread& thread = *host.thread;
  while (!thread.exit_status) guest::advance(thread);
  const int status = *thread.exit_status;
  // A vfork parent is waiting to clean up.
  if (host.request.has(CLONE_VFORK)) sys::call(SYS_exit, status);
  thread.cpu.show_owner(nullptr);
  host.driver->forget(host);
  own_memory::add_to_usage(-static_cast<int64_t>(align_up(sizeof host, kPageSize)));
  skidless_unmap_and_exit(&host, sizeof host, status);
}

void ParallelDriver::run_first(guest::Thread& thread, void (*start)(guest::Thread&, void*), void* argument) {
  const auto added = add_host(thread);
  if (!added) exit_with(added.error());
  Host& first = **added;
  first.start = start;
  first.argument = argument;
  // The stack that the kernel gave us is bound by the guest's limit.
  const auto entry = [](void* pointer) {
    Host& host = *static_cast<Host*>(pointer);
    guest::catch_signals_for(*host.thread, host.signal_stack);
    host.start(*host.thread, host.argument);
    run(host);
  };
  skidless_switch_stack(&first, entry, first.stack.end());
}

long ParallelDriver::spawn(guest::Thread& child, const guest::CloneRequest& request) {
  const auto added = add_host(child);
  if (!added) return -ENOMEM;
  Host* host = *added;
  host->request = request;
  const auto entry = [](void* pointer) {
    Host& own = *static_cast<Host*>(pointer);
    guest::catch_signals_for(*own.thread, own.signal_stack);
    guest::begin_child(*own.thread, own.request);
    guest::finish_syscall(*own.thread);
    run(own);
  };
  clone_args args{};
  const guest::Syscall call = sys_clone(request, args, host->stack);
  const long result = skidless_clone(call.number, call.args.data(), entry, host);
  if (sys::failed(result)) {
    const Lock lock(child.machine.mutex);
    hosts_.erase(host);
  } else if (request.has(CLONE_VFORK)) {
    forget(*host);
  } else {
    return result;
  }
  own_memory::unmap(host, sizeof *host);
  return result;
}

long ParallelDriver::fork(guest::Thread& thread, const guest::CloneRequest& request) {
  clone_args args{};
  const guest::Syscall call = sys_clone(request, args, {});
  const long result = [&] {
    const heap::Frozen frozen;
    return sys::invoke(call.number, call.args);
  }();
  if (result != 0) return result;
  std::erase_if(hosts_, [&](Host* host) {
    const bool is_own = host->thread == &thread;
    if (is_own) {
      host->request = {};
    } else {
      own_memory::unmap(host, sizeof *host);
    }
    return !is_own;
  });
  return 0;
}

}  // namespace skidless::guest
