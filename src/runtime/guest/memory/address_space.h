// The guest's mapping calls. They choose addresses, keep the guest out of the runtime's memory, and
// drop the translations of code that is gone. Each returns what the system call does.
#pragma once

#include "runtime/guest/kernel.h"
#include "runtime/guest/memory/code_protection.h"
#include "runtime/guest/tool.h"

namespace skidless::guest {

struct MapRequest {
  GuestAddr address;
  uint64_t size = 0;
  int protection = 0;
  int flags = 0;
  int fd = -1;
  uint64_t offset = 0;
  std::string_view recorded_path;
};

class AddressSpace {
 public:
  AddressSpace(const x86::DecodeOptions& options, uint64_t cache_size, const saved_code::Location* saved,
               run_shm::RunShm& shm)
      : cache_(areas_, options, cache_size, saved), code_protection_(areas_, cache_, changing_, shm) {}

  long map(Thread& thread, MapRequest request);
  long unmap(Thread& thread, GuestAddr address, uint64_t size);
  // For mprotect and pkey_mprotect.
  long protect(Thread& thread, Syscall call);
  long remap(Thread& thread, Syscall call);
  long advise(Thread& thread, Syscall call);
  long attach_segment(Thread& thread, Syscall call);
  long detach_segment(Thread& thread, Syscall call);
  long move_break(Thread& thread, GuestAddr wanted);
  long lock_all(Thread& thread, int flags);
  // For munlockall, and in a forked child.
  void stop_locking() { future_locking_ = 0; }

  void start_break(GuestAddr start) { break_ = {start, start}; }
  void set_read_implies_exec(bool on) { read_implies_exec_ = on; }
  // The CPU never runs the guest's code where it lies, so the kernel need not hear of PROT_EXEC. A replay
  // does without it, since its files may be on a noexec mount.
  void hide_exec_from_kernel() { hides_exec_ = true; }
  // For a tool that must read all code.
  void make_exec_imply_read() { exec_implies_read_ = true; }
  int host_protection(int protection) const;
  // For a guest that can write to its code through /proc.
  void distrust_all_code();

  // While `read` runs, the kernel's list of mappings has the protections that the guest gave.
  template <typename Read>
  auto with_own_protections(Read read) {
    const Lock lock(changing_);
    code_protection_.lift_all();
    return read();
  }

  CodeProtection& code_protection() { return code_protection_; }
  Areas& areas() { return areas_; }
  engine::CodeCache& cache() { return cache_; }

  // Around fork.
  void lock();
  void unlock();

 private:
  long map_locked(Thread& thread, MapRequest request);
  long unmap_locked(Thread& thread, GuestRange range);
  GuestAddr choose_address(const MapRequest& request);
  void protect_up_to_failure(Thread& thread, const Syscall& failed, int protection);
  long move_to_a_free_place(Thread& thread, Syscall call);
  int usable(const Thread& thread, int protection) const;
  void note_mapped(Thread& thread, const MappingChange& change, Origin origin);
  void offer_for_protection(GuestRange range, const Area& area);
  void note_unmapped(Thread& thread, GuestRange range);
  void note_protected(Thread& thread, GuestRange range, int protection);
  void forget_lost_pages(Thread& thread, GuestRange range);

  // Held from a call until its translations are gone.
  Mutex changing_;
  Areas areas_;
  engine::CodeCache cache_;
  CodeProtection code_protection_;
  GuestRange break_;
  bool hides_exec_ = false;
  bool exec_implies_read_ = false;
  int future_locking_ = 0;  // mlockall's flags, if they have MCL_FUTURE
  std::atomic<bool> read_implies_exec_ = false;
};

}  // namespace skidless::guest
