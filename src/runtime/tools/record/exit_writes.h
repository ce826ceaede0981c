// As a thread ends or execs, the kernel marks its robust mutexes and clears its id, at a moment of its own.
// Where it can, the recorder does the same first, during the thread's turn, and leaves the kernel nothing to
// do.
#pragma once

#include <vector>

#include "runtime/tools/record/journal.h"

namespace skidless::record {

class ExitWrites {
 public:
  // `has_company` says whether any other thread uses the address space. If none does, the id stays.
  ExitWrites(Context& caller, bool has_company) : caller_(caller), has_company_(has_company) {}

  void for_thread() { for_caller(caller_.key.tid); }
  // The other threads must have stopped.
  void for_process() {
    for_siblings();
    for_thread();
  }
  // The kernel gives the caller the id of its process first.
  void for_exec() {
    for_siblings();
    for_caller(caller_.thread->process->pid);
  }
  // After an exec that has failed. Returns false if someone has acted on the writes meanwhile.
  bool undo();

 private:
  struct Change {
    GuestAddr address;
    uint32_t before;
    uint32_t after;
  };

  void for_caller(int tid);
  void for_siblings();
  void perform(const ExitAddresses& addresses, int tid);
  bool change(GuestAddr address, uint32_t before, uint32_t after);

  Context& caller_;
  bool has_company_;
  std::vector<Change> changes_;
};

// Those that the kernel would change if the thread ended now.
std::vector<GuestAddr> words_written_at_death(const ExitAddresses& addresses);

// For a thread that SIGKILL may have ended: records what the kernel has then written to this address space.
void record_exit_writes(Journal& journal, const ExitAddresses& addresses);
// The same for all threads of the other processes that share the runner's address space.
void record_exit_writes_of_other_processes(Journal& journal);

}  // namespace skidless::record
