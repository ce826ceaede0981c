// The system calls that concern events. Each returns the call's result, and passes a call that turns
// out to concern none on to the kernel.
#pragma once

#include "runtime/tools/serve/locked_caller.h"

namespace skidless::serve {

using guest::Call;

// open.cpp
long open_event_call(const Caller& caller, const Call& call);

// control.cpp
long ioctl_call(const Caller& caller, const Call& call);
long bpf_call(const Caller& caller, const Call& call);
long prctl_call(const Caller& caller, const Call& call);
long set_output(Event& event, Event* target);

// reading.cpp
long read_call(const Caller& caller, const Call& call);
long readv_call(const Caller& caller, const Call& call);
bool read_counter_instruction(const Caller& caller);

// mapping.cpp
long mmap_call(const Caller& caller, const Call& call);
long munmap_call(const Caller& caller, const Call& call);

// descriptors.cpp
long close_call(const Caller& caller, const Call& call);
long dup_call(const Caller& caller, const Call& call);
long fcntl_call(const Caller& caller, const Call& call);
long write_call(const Caller& caller, const Call& call);
long lseek_call(const Caller& caller, const Call& call);
long unshare_call(const Caller& caller, const Call& call);
long sendmsg_call(const Caller& caller, const Call& call);
long recvmsg_call(const Caller& caller, const Call& call);
long pidfd_getfd_call(const Caller& caller, const Call& call);
long readlink_call(const Caller& caller, const Call& call);

// polling.cpp
long poll_call(const Caller& caller, const Call& call);
long select_call(const Caller& caller, const Call& call);
long epoll_ctl_call(const Caller& caller, const Call& call);
long epoll_wait_call(const Caller& caller, const Call& call);

}  // namespace skidless::serve
