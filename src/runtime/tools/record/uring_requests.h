// The requests of one io_uring that are in flight. The kernel gets each with scratch memory for what it
// writes, and with a number of the recorder's as its user data.
#pragma once

#include <linux/io_uring.h>
#include <sys/socket.h>

#include <map>

#include "runtime/tools/record/context.h"

namespace skidless::record {

struct Recording;
using trace::FileId;

// io_uring_cqe, which cannot be copied.
struct UringCompletion {
  uint64_t user_data;
  int32_t result;
  uint32_t flags;
};

class UringRequests {
 public:
  explicit UringRequests(Recording& recording) : recording_(recording) {}

  // The kernel may have started on all requests so far.
  void begin_batch() { batch_start_ = chain_start_ = last_id_ + 1; }
  // What the kernel is to get. If that cannot be recorded, it is refused by name and fails with EINVAL.
  io_uring_sqe start(io_uring_sqe entry);
  // Records what the request has done, and returns what the guest is to get.
  UringCompletion complete(UringCompletion completion);
  // Whether the kernel may yet write to scratch memory.
  bool is_busy() const;

  long perform_register(const guest::Syscall& call);

 private:
  using Outputs = std::shared_ptr<abi::SyscallOutputs>;
  struct Request {
    io_uring_sqe entry;  // the guest's
    Outputs outputs;
    bool has_lent = false;
    // What it writes out. That lies in an earlier request's scratch memory if it is linked to one that reads.
    std::vector<iovec> inputs;
    std::vector<Outputs> lenders;
    msghdr message{};
    trace::Channel channel = trace::Channel::None;
  };
  // Why it is refused, or else empty.
  using Objection = std::string_view;

  Context& runner() const;
  Objection translate(Request& request, io_uring_sqe& entry);
  void redirect(Request& request, long number, std::initializer_list<std::pair<size_t, __u64*>> outputs,
                sys::Args args);
  Objection vet_target(Request& request);
  Objection vet_opening(const io_uring_sqe& entry);
  Objection vet_change(FileId file);
  Objection gather_inputs(Request& request, io_uring_sqe& entry);
  Objection borrow(Request& request, iovec& input);
  Objection translate_cancellation(io_uring_sqe& entry) const;
  void record_printed(const Request& request, uint64_t size) const;
  void note_files(uint32_t first, GuestAddr fds, uint32_t count);

  Recording& recording_;
  std::map<uint64_t, Request> requests_;
  uint64_t last_id_ = 0;
  uint64_t batch_start_ = 0;
  uint64_t chain_start_ = 0;
  bool has_drained_ = false;
  std::vector<Outputs> spare_outputs_;
  std::map<uint32_t, Descriptor> registered_files_;
};

}  // namespace skidless::record
