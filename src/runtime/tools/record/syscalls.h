// Recording a syscall, and the kinds that need more than their row in the table.
#pragma once

#include "runtime/tools/record/recording.h"

namespace skidless::record {

class RecordedMemory final : public abi::SyscallMemory {
 public:
  explicit RecordedMemory(Journal& journal) : journal_(journal) {}

  bool read(GuestAddr from, void* to, size_t size) override { return engine::read_guest(from, to, size); }
  bool write(GuestAddr to, const void* from, size_t size) override {
    return engine::write_guest(to, from, size);
  }
  void written(GuestRange range) override { journal_.add_memory(range); }
  uint64_t writable_size(GuestRange range) override;

 private:
  Journal& journal_;
};

// Returns whether it has failed the call, as the table of syscalls demands.
bool refuse_if_unrecordable(guest::Thread& thread, guest::Syscall& call);

// Performs a call for the thread whose turn it is, and records what the kernel does to the guest.
void record_syscall(Recording& recording, Context& context, guest::Syscall& call);

// The same for one whose row says all. With `gives_up`, others can run meanwhile.
void perform_described(Recording& recording, Context& context, guest::Syscall& call, bool gives_up);

long perform_pi_futex(Recording& recording, Context& context, const guest::Syscall& call);

// Returns false, and does nothing, for any other call.
bool perform_mapping_syscall(Recording& recording, Context& context, guest::Syscall& call);

// In a forked child: how its memory differs from its parent's.
void record_fork_advice(Recording& recording);

// The buffers of an array of iovec, and those of a write or a send. None if the kernel could not read them.
std::vector<GuestRange> vectors_at(GuestAddr array, uint64_t count);
std::vector<GuestRange> pieces_written(const guest::Syscall& call);

// For a call that writes to stdout or stderr.
void perform_printing_syscall(Recording& recording, Context& context, guest::Syscall& call,
                              trace::Channel channel);

// The other threads of the process will have no more turns. Records what they have printed, and lets
// them print no more.
void settle_prints(Recording& recording, const guest::Process& process);

// Returns false, and does nothing, for any other call, and if no memory is shared.
bool perform_sigkill(Recording& recording, Context& context, guest::Syscall& call);

}  // namespace skidless::record
