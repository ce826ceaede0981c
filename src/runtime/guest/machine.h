// One address space and the threads that run in it: those of a process, and its vfork children.
//
// Lock order: mutex, the address space's, the heap's.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "common/run_shm/run_shm.h"
#include "runtime/guest/driver.h"
#include "runtime/guest/memory/address_space.h"
#include "runtime/guest/thread.h"
#include "runtime/guest/tool.h"

namespace skidless::guest {

class OverlayLayer;
struct DebugRegisterChecks;

// Where the loader has put things.
struct Image {
  GuestRange stack;
  GuestRange arguments;
  GuestRange environment;
  GuestRange vdso;
  std::vector<uint64_t> auxv;
  // Whether /proc shows the above by itself. That needs CONFIG_CHECKPOINT_RESTORE.
  bool known_to_kernel = false;
};

struct Backwards {
  const std::vector<Tool*>& tools;

  auto begin() const { return tools.rbegin(); }
  auto end() const { return tools.rend(); }
};

class Machine {
 public:
  Machine(run_shm::RunShm& the_shm, const x86::HostCpu& cpu, Kernel& host_kernel, Driver& thread_driver);
  ~Machine();

  // The caller holds the lock for these.
  Thread& add_thread(run_shm::MappedSlot slot);
  void remove_thread(const Thread& thread);
  const auto& threads() const { return threads_; }

  auto tools_unwinding() const { return Backwards{tools}; }

  // Tells the user that the guest did not get something, and why.
  void refuse(std::string_view what, std::string_view reason) {
    shm.add_note(run_shm::NoteKind::Refused, what, reason);
  }

  run_shm::RunShm& shm;
  const x86::HostCpu host_cpu;
  AddressSpace space;
  Image image;
  // A tool that wraps the kernel puts itself here.
  Kernel* kernel;
  Driver& driver;
  std::vector<Tool*> tools;
  // A tool that has virtual files in /proc or /sys adds itself here.
  std::vector<OverlayLayer*> overlay_layers;
  // Otherwise the kernel acts on a signal that ends the process, and no tool learns where it fell.
  bool catches_fatal_signals = false;
  // Otherwise the guest makes real system calls for the time.
  bool has_vdso = true;
  // For a run in which no tool needs to see system calls.
  bool makes_direct_syscalls = false;
  // For a run whose processes must be able to tell which of them are alive.
  bool has_shared_locks = false;
  // Neither hermetic nor recorded. Only such a run serves ptrace and rseq.
  const bool is_scheduled_by_kernel;
  std::unique_ptr<RseqCpus> rseq_cpus = std::make_unique<RseqCpus>();
  // Once a thread has had a debug register enabled.
  std::unique_ptr<DebugRegisterChecks> debug_checks;
  // Guards the list of threads, and what they share.
  Mutex mutex;

 private:
  std::unordered_map<const Thread*, std::unique_ptr<Thread>> threads_;
};

}  // namespace skidless::guest
