// From the runtime's command line to a thread that stands at a program's first instruction.
#include <sys/prctl.h>

#include "base/fatal.h"
#include "runtime/guest/core_dump.h"
#include "runtime/guest/execution.h"
#include "runtime/guest/image/exec.h"
#include "runtime/guest/image/loader.h"
#include "runtime/guest/image/text_busy.h"
#include "runtime/guest/lifetime.h"
#include "runtime/guest/signals/delivery.h"
#include "runtime/guest/signals/settings.h"
#include "runtime/guest/syscalls/handlers.h"
#include "runtime/guest/syscalls/seccomp.h"

namespace skidless::guest {
namespace {

Error no_descriptor() {
  return {.what = "cannot keep skidless's own descriptors open",
          .cause = "the program has none to spare",
          .remedy = "raise the limit on open files (ulimit -n)"};
}

// An exec that has gone too far to fail with an errno ends as the kernel's would.
[[noreturn]] void die_unloaded(Thread& thread, const Error& error) {
  thread.machine.refuse(error.what, error.cause);
  siginfo_t info{};
  info.si_signo = SIGSEGV;
  info.si_code = SI_KERNEL;
  die_by_signal(thread, info);
}

}  // namespace

Result<Thread*> add_first_thread(Machine& machine, const Handoff& handoff) {
  auto own_fds = std::make_shared<OwnFds>(handoff.inheritance.own_fds);
  const int shm_fd = own_fds->get(OwnFd::RunShm);
  auto slot = handoff.is_first ? take_slot(machine.shm, shm_fd)
                               : run_shm::RunShm::map_slot(shm_fd, handoff.inheritance.slot,
                                                           machine.shm.settings().private_size());
  if (!slot) return slot.error();
  Thread& thread = machine.add_thread(std::move(*slot));
  thread.process = std::make_shared<Process>();
  thread.process->first_slot = handoff.is_first ? thread.cpu.slot_index() : thread.cpu.slot().process;
  thread.process->limits = handoff.inheritance.limits;
  thread.actions = std::make_shared<SignalActions>();
  thread.own_fds = std::move(own_fds);
  return &thread;
}

Result<> start_image(Thread& thread, Handoff handoff, const uint64_t* host_auxv) {
  OwnFds& own_fds = *thread.own_fds;
  thread.tracee.controls() = handoff.inheritance.trace_controls;
  thread.cpu.show_owner(&thread);
  adopt_signal_settings(thread, handoff.inheritance.signal_mask);
  std::vector<std::string> script_arguments;
  if (handoff.is_first) {
    adopt_limits(thread);
    for (const OwnFd which : {OwnFd::RunShm, OwnFd::Runtime}) {
      if (!own_fds.adopt(thread, which, own_fds.get(which))) return no_descriptor();
    }
    if (thread.machine.has_shared_locks && !create_liveness_lock_file(thread)) return no_descriptor();
    if (auto found = find_first_program(thread, handoff, script_arguments); !found) return found;
  }
  if (!own_fds.adopt(thread, OwnFd::Program, handoff.inheritance.program_fd)) exit_with(no_descriptor());
  mark_as_running(thread, own_fds.get(OwnFd::Program));
  if (handoff.inheritance.rdtsc_faults) make_rdtsc_fault(thread);
  for (std::vector<sock_filter>& filter : handoff.filters) add_filter(thread, std::move(filter));
  thread.syscall(SYS_prctl, PR_SET_NAME, handoff.inheritance.name.data());
  open_slot(thread, handoff.inheritance.name.data());

  catch_fatal_signals(thread);
  follow_core_limit(thread);

  thread.tool_exec_state = handoff.inheritance.tool_exec_state;
  thread.tool_data.resize(thread.machine.tools.size());
  hold_liveness_lock(thread);
  for (Tool* tool : thread.machine.tools) tool->image_started(thread, handoff.is_first);
  if (!handoff.is_first) drop_earlier_liveness_locks(thread);
  if (auto loaded = load_image(thread, handoff, host_auxv); !loaded) {
    if (!handoff.is_first) die_unloaded(thread, loaded.error());
    thread.cpu.slot().state = counts::Slot::State::Unused;
    return loaded;
  }
  for (Tool* tool : thread.machine.tools) tool->image_loaded(thread);
  return {};
}

}  // namespace skidless::guest
