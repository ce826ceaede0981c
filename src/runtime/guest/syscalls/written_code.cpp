// Keeps CodeProtection out of the way of what a syscall writes. The kernel would fail with EFAULT.
#include <linux/futex.h>
#include <sys/ptrace.h>

#include "common/abi/syscall_outputs.h"
#include "common/abi/syscalls.h"
#include "common/abi/table/row.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/ptrace/stopped_thread.h"
#include "runtime/guest/syscalls/handlers.h"

namespace skidless::guest {
namespace {

class ReadOnlyMemory final : public abi::SyscallMemory {
 public:
  bool read(GuestAddr from, void* to, size_t size) override { return engine::read_guest(from, to, size); }
  bool write(GuestAddr /*to*/, const void* /*from*/, size_t /*size*/) override { return false; }
  void written(GuestRange /*range*/) override {}
};

// The kernel marks each of them when the thread ends.
bool holds_robust_futexes() {
  GuestAddr head;
  size_t size = 0;
  sys::call(SYS_get_robust_list, 0, &head, &size);
  const auto list = engine::read_guest<robust_list_head>(head);
  return list && (sys::word(list->list.next) != head.raw || list->list_op_pending != nullptr);
}

// Whether the table cannot say where the kernel writes. The runtime answers rseq itself.
bool may_write_anywhere(const Syscall& call) {
  if (call.number == SYS_exit) return holds_robust_futexes();
  return call.number != SYS_rseq && abi::refusal_of(call.number, call.args);
}

// AddressSpace sees to these.
bool changes_mappings(const Syscall& call) {
  return call.number == SYS_mmap || call.number == SYS_munmap || call.number == SYS_mprotect ||
         call.number == SYS_pkey_mprotect || call.number == SYS_mremap || call.number == SYS_madvise;
}

// A tracee that we serve protects no code.
bool writes_to_other_process(const Thread& thread, const Syscall& call) {
  const bool is_scheduled_by_kernel = thread.machine.is_scheduled_by_kernel;
  if (call.number == SYS_ptrace)
    return !is_scheduled_by_kernel && (call.args[0] == PTRACE_POKETEXT || call.args[0] == PTRACE_POKEDATA);
  const auto pid = static_cast<int>(call.args[0]);
  return call.number == SYS_process_vm_writev && pid != sys::call(SYS_getpid) &&
         !(is_scheduled_by_kernel && StoppedThread::reported(pid));
}

}  // namespace

void note_write_to_other_process(Thread& thread) {
  run_shm::RunShm& shm = thread.machine.shm;
  if (shm.choose(run_shm::CodeWrites::Across)) return;
  shm.add_note(run_shm::NoteKind::Warning, "a write to another process",
               "the run has write-protected hot generated code, where it would fail or go unseen");
}

void pin_written_code(Thread& thread, Syscall call) {
  CodeProtection& protection = thread.machine.space.code_protection();
  if (writes_to_other_process(thread, call)) note_write_to_other_process(thread);
  // After these, the kernel writes with no further syscall.
  if (call.number == SYS_io_uring_setup || call.number == SYS_userfaultfd) return protection.give_up();
  if (!protection.is_active() || changes_mappings(call)) return;
  if (may_write_anywhere(call)) return protection.give_up();
  if (call.number == abi::kSysMseal) protection.pin(GuestRange::sized({call.args[0]}, call.args[1]));

  // The kernel may keep a pointer, as set_tid_address does, or need its page writable, as a futex does.
  const abi::Description description(call.number, call.args);
  for (size_t i = 0; i < call.args.size(); i++) {
    if (description.arg(i).type == abi::Type::Pointer) protection.pin(GuestRange::sized({call.args[i]}, 1));
  }
  if (!thread.outputs) thread.outputs = std::make_unique<abi::SyscallOutputs>();
  ReadOnlyMemory memory;
  thread.outputs->prepare(call.number, call.args, memory, false);
  for (const GuestRange room : thread.outputs->rooms()) protection.pin(room);
}

}  // namespace skidless::guest
