// io_uring. The kernel's rings are mapped by the recorder alone, and the guest gets private memory in their
// place. Requests are copied over at io_uring_enter. Completions are copied back whenever a thread stops, so
// they appear at recorded points.
#pragma once

#include <map>

#include "runtime/tools/record/uring_requests.h"

namespace skidless::record {

class Urings {
 public:
  explicit Urings(Recording& recording);
  ~Urings();

  // io_uring_setup, io_uring_enter and io_uring_register.
  long perform(Context& context, const guest::Syscall& call);

  // Whether a mapping of this file is to be a ring's stand-in. `mapped` follows, and returns 0 or an errno.
  bool stands_in_for(FileId file, uint64_t offset) const;
  long mapped(FileId file, int fd, uint64_t offset, GuestRange range);
  // A ring goes with any of its mappings.
  void forget(GuestRange range);
  // A forked child cannot use its parent's.
  void start_afresh();

  // Before each system call, and after each stop.
  void synchronize() {
    if (!rings_.empty()) synchronize_all();
  }

 private:
  class Ring;

  long set_up(Context& context, const guest::Syscall& call);
  void synchronize_all();

  Recording& recording_;
  std::map<FileId, std::unique_ptr<Ring>> rings_;
  // The kernel may still write to their scratch memory.
  std::vector<std::unique_ptr<UringRequests>> abandoned_;
};

}  // namespace skidless::record
