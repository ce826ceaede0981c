// How threads and processes begin and end.
#pragma once

#include "runtime/guest/driver.h"
#include "runtime/guest/thread.h"

namespace skidless::guest {

// Enters the thread in its slot, with the ids that the kernel has given it.
void open_slot(Thread& thread, std::string_view name);
void open_slot(Thread& thread, std::string_view name, int tid);
Result<run_shm::MappedSlot> take_slot(run_shm::RunShm& shm, int shm_fd);

// fork, vfork, clone and clone3.
long sys_clone(Thread& parent, const Syscall& call);
// The first thing that a new thread does.
void begin_child(Thread& child, const CloneRequest& request);

long sys_exit(Thread& thread, int status);
[[noreturn]] void sys_exit_group(Thread& thread, int status);
// Settles the counts of a process that is about to end.
void prepare_process_end(Thread& thread);

// Stops the process's threads, but for the caller, outside translated code, where their counts are exact.
void park_threads(Thread& thread, Process& process);
void release_threads(Process& process);
void wait_while_parked(Thread& thread);

}  // namespace skidless::guest
