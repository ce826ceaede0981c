// The system calls that concern events. Each returns the call's result, and passes a call that turns
// out to concern none on to the kernel.
#pragma once

#include "runtime/guest/syscalls/arguments.h"
#include "runtime/tools/serve/locked_caller.h"

namespace skidless::serve {

using guest::Syscall;

// open.cpp
long sys_open_event(const Caller& caller, const Syscall& call);

// control.cpp
long sys_ioctl(const Caller& caller, const Syscall& call);
long sys_bpf(const Caller& caller, const Syscall& call);
long sys_prctl(const Caller& caller, const Syscall& call);
long set_output(Event& event, Event* target);

// reading.cpp
long sys_read(const Caller& caller, const Syscall& call);
long sys_readv(const Caller& caller, const Syscall& call);
bool read_counter_instruction(const Caller& caller);

// mapping.cpp
long sys_mmap(const Caller& caller, const Syscall& call);
long sys_munmap(const Caller& caller, const Syscall& call);

long change_descriptors(const Caller& caller, const Syscall& call, const guest::DescriptorChange& change);
long sys_fcntl(const Caller& caller, const Syscall& call);
long sys_write(const Caller& caller, const Syscall& call);
long sys_lseek(const Caller& caller, const Syscall& call);
long sys_sendmsg(const Caller& caller, const Syscall& call);
long sys_recvmsg(const Caller& caller, const Syscall& call);
long sys_pidfd_getfd(const Caller& caller, const Syscall& call);
long sys_readlink(const Caller& caller, const Syscall& call);

// polling.cpp
long sys_poll(const Caller& caller, const Syscall& call);
long sys_select(const Caller& caller, const Syscall& call);
long sys_epoll_ctl(const Caller& caller, const Syscall& call);
long sys_epoll_wait(const Caller& caller, const Syscall& call);

// Serves a call that concerns events, and passes any other on.
long serve(const Caller& caller, guest::Syscall call);

}  // namespace skidless::serve
