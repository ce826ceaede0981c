// Every system call of Linux 6.18 on x86-64. A size is that of the kernel's structure, which is not always
// libc's. A bare number is a call that is newer than Debian 12's headers.
#include <fcntl.h>
#include <sys/fanotify.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/ipc.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/abi/syscalls.h"
#include "common/abi/table/words.h"

#define CALL(name) SYS_##name, #name

namespace skidless::abi {
namespace {

using enum RefusalReason;

constexpr Arg kStat = out(144);
constexpr Arg kChildUsage = out(144) | Arg::OnlyIfPositive;
// Otherwise the file may be a FIFO, which waits for its other end.
constexpr uint32_t kOpensAtOnce = O_NONBLOCK | O_DIRECTORY | O_PATH;
constexpr RefusalRule kUndescribed = refused(Undescribed, ENOSYS);
constexpr RefusalRule kWritesLater = refused(WritesLater, ENOSYS);

constexpr Row kCalls[] = {
    // Reading and writing
    {CALL(read), {kFd, filled(counted_by(2)), kSize}, kWaitsOnDescriptor},
    {CALL(write), {kFd, kIn, kSize}, kWaitsOnDescriptor},
    {CALL(pread64), {kFd, filled(counted_by(2)), kSize, kLong}, kWaitsOnDescriptor},
    {CALL(pwrite64), {kFd, kIn, kSize, kLong}, kWaitsOnDescriptor},
    {CALL(readv), {kFd, vectors(2), kSize}, kWaitsOnDescriptor},
    {CALL(writev), {kFd, kIn, kSize}, kWaitsOnDescriptor},
    {CALL(preadv), {kFd, vectors(2), kSize, kLong}, kWaitsOnDescriptor},
    {CALL(pwritev), {kFd, kIn, kSize, kLong}, kWaitsOnDescriptor},
    {CALL(preadv2), {kFd, vectors(2), kSize, kLong, kLong, kHex}, kWaitsOnDescriptor},
    {CALL(pwritev2), {kFd, kIn, kSize, kLong, kLong, kHex}, kWaitsOnDescriptor},
    {CALL(lseek), {kFd, kLong, kInt}},
    {CALL(sendfile), {kFd, kFd, changed(8), kSize}, kMayWait},
    {CALL(splice), {kFd, changed(8), kFd, changed(8), kSize, kHex}, kMayWait},
    {CALL(tee), {kFd, kFd, kSize, kHex}, kMayWait},
    {CALL(vmsplice), {kFd, kIn, kSize, kHex}, kNeverWaits, kUndescribed},
    {CALL(copy_file_range), {kFd, changed(8), kFd, changed(8), kSize, kHex}},
    {CALL(sync)},
    {CALL(syncfs), {kFd}},
    {CALL(fsync), {kFd}},
    {CALL(fdatasync), {kFd}},
    {CALL(sync_file_range), {kFd, kLong, kLong, kHex}},
    {CALL(truncate), {kPath, kLong}},
    {CALL(ftruncate), {kFd, kLong}},
    {CALL(fallocate), {kFd, kHex, kLong, kLong}},
    {CALL(fadvise64), {kFd, kLong, kLong, kInt}},
    {CALL(readahead), {kFd, kLong, kSize}},
    {451, "cachestat", {kFd, kIn, out(40), kHex}},

    // Descriptors
    {CALL(open), {kPath, kHex, kMode}, may_wait_unless(1, kOpensAtOnce)},
    {CALL(openat), {kDirectory, kPath, kHex, kMode}, may_wait_unless(2, kOpensAtOnce)},
    {CALL(openat2), {kDirectory, kPath, kIn, kSize}, kMayWait},
    {CALL(creat), {kPath, kMode}, kMayWait},
    {CALL(name_to_handle_at), {kDirectory, path_if(4), self_sized(8, 0, 1), changed(8) | Arg::Lenient, kHex}},
    {CALL(open_by_handle_at), {kDirectory, kIn, kHex}, may_wait_unless(2, kOpensAtOnce)},
    {CALL(close), {kFd}},
    {CALL(close_range), {kInt, kInt, kHex}},
    {CALL(dup), {kFd}},
    {CALL(dup2), {kFd, kInt}},
    {CALL(dup3), {kFd, kInt, kHex}},
    {CALL(fcntl), {kFd, kInt}},
    {CALL(ioctl), {kFd, kHex}},
    {CALL(flock), {kFd, kHex}, may_wait_unless(1, LOCK_NB)},
    {CALL(pipe), {out(8)}},
    {CALL(pipe2), {out(8), kHex}},
    {CALL(eventfd), {kInt}},
    {CALL(eventfd2), {kInt, kHex}},
    {CALL(memfd_create), {kText, kHex}},
    {CALL(memfd_secret), {kHex}},
    {CALL(inotify_init)},
    {CALL(inotify_init1), {kHex}},
    {CALL(inotify_add_watch), {kFd, path_unless(2, IN_DONT_FOLLOW), kHex}},
    {CALL(inotify_rm_watch), {kFd, kInt}},
    {CALL(fanotify_init), {kHex, kHex}},
    {CALL(fanotify_mark), {kFd, kHex, kHex, kDirectory, path_unless(1, FAN_MARK_DONT_FOLLOW)}},

    // Waiting for descriptors
    {CALL(poll), {changed(counted_by(1, 8)), kInt, kMilliseconds}, kMayWait},
    {CALL(ppoll), {changed(counted_by(1, 8)), kInt, time_left(Type::Timespec), kMask, kSize}, kMayWait},
    {CALL(select),
     {kInt, changed_bits(0), changed_bits(0), changed_bits(0), time_left(Type::Timeval)},
     kMayWait},
    {CALL(pselect6),
     {kInt, changed_bits(0), changed_bits(0), changed_bits(0), time_left(Type::Timespec), kMaskAndSize},
     kMayWait},
    {CALL(epoll_create), {kInt}},
    {CALL(epoll_create1), {kHex}},
    {CALL(epoll_ctl), {kFd, kInt, kFd, kIn}},
    {CALL(epoll_wait), {kFd, filled(counted_by(2, 12)), kInt, kMilliseconds}, kMayWait},
    {CALL(epoll_pwait), {kFd, filled(counted_by(2, 12)), kInt, kMilliseconds, kMask, kSize}, kMayWait},
    {CALL(epoll_pwait2), {kFd, filled(counted_by(2, 12)), kInt, kTimespec, kMask, kSize}, kMayWait},

    // Names and attributes of files
    {CALL(stat), {kPath, kStat}},
    {CALL(lstat), {kLinkPath, kStat}},
    {CALL(fstat), {kFd, kStat}},
    {CALL(newfstatat), {kDirectory, path_unless(3), kStat, kHex}},
    {CALL(statx), {kDirectory, path_unless(2), kHex, kHex, out(256)}},
    {CALL(statfs), {kPath, out(120)}},
    {CALL(fstatfs), {kFd, out(120)}},
    {CALL(ustat), {kHex, out(32)}},
    {CALL(access), {kPath, kMode}},
    {CALL(faccessat), {kDirectory, kPath, kMode}},
    {CALL(faccessat2), {kDirectory, path_unless(3), kMode, kHex}},
    {CALL(getdents), {kFd, filled(counted_by(2)) | Arg::HasHoles, kInt}},
    {CALL(getdents64), {kFd, filled(counted_by(2)) | Arg::HasHoles, kInt}},
    {CALL(getcwd), {filled(counted_by(1)), kSize}},
    {CALL(chdir), {kPath}},
    {CALL(fchdir), {kFd}},
    {CALL(chroot), {kPath}},
    {CALL(mkdir), {kLinkPath, kMode}},
    {CALL(mkdirat), {kDirectory, kLinkPath, kMode}},
    {CALL(rmdir), {kLinkPath}},
    {CALL(mknod), {kLinkPath, kMode, kHex}},
    {CALL(mknodat), {kDirectory, kLinkPath, kMode, kHex}},
    {CALL(rename), {kLinkPath, kLinkPath}},
    {CALL(renameat), {kDirectory, kLinkPath, kDirectory, kLinkPath}},
    {CALL(renameat2), {kDirectory, kLinkPath, kDirectory, kLinkPath, kHex}},
    {CALL(link), {kLinkPath, kLinkPath}},
    {CALL(linkat), {kDirectory, path_if(4), kDirectory, kLinkPath, kHex}},
    {CALL(unlink), {kLinkPath}},
    {CALL(unlinkat), {kDirectory, kLinkPath, kHex}},
    {CALL(symlink), {kText, kLinkPath}},
    {CALL(symlinkat), {kText, kDirectory, kLinkPath}},
    {CALL(readlink), {kLinkPath, filled(counted_by(2)), kInt}},
    {CALL(readlinkat), {kDirectory, kLinkPath, filled(counted_by(3)), kInt}},
    {CALL(umask), {kMode}},
    {CALL(chmod), {kPath, kMode}},
    {CALL(fchmod), {kFd, kMode}},
    {CALL(fchmodat), {kDirectory, kPath, kMode}},
    {kSysFchmodat2, "fchmodat2", {kDirectory, path_unless(3), kMode, kHex}},
    {CALL(chown), {kPath, kInt, kInt}},
    {CALL(lchown), {kLinkPath, kInt, kInt}},
    {CALL(fchown), {kFd, kInt, kInt}},
    {CALL(fchownat), {kDirectory, path_unless(4), kInt, kInt, kHex}},
    {CALL(utime), {kPath, kIn}},
    {CALL(utimes), {kPath, kIn}},
    {CALL(futimesat), {kDirectory, kPath, kIn}},
    {CALL(utimensat), {kDirectory, path_unless(3), kIn, kHex}},
    {CALL(setxattr), {kPath, kText, kIn, kSize, kHex}},
    {CALL(lsetxattr), {kLinkPath, kText, kIn, kSize, kHex}},
    {CALL(fsetxattr), {kFd, kText, kIn, kSize, kHex}},
    {463, "setxattrat", {kDirectory, path_unless(2), kHex, kText, kIn, kSize}},
    {CALL(getxattr), {kPath, kText, filled(counted_by(3)), kSize}},
    {CALL(lgetxattr), {kLinkPath, kText, filled(counted_by(3)), kSize}},
    {CALL(fgetxattr), {kFd, kText, filled(counted_by(3)), kSize}},
    {464,
     "getxattrat",
     {kDirectory, path_unless(2), kHex, kText, indirect(8, Extent::Result) | Arg::InPlace, kSize}},
    {CALL(listxattr), {kPath, filled(counted_by(2)), kSize}},
    {CALL(llistxattr), {kLinkPath, filled(counted_by(2)), kSize}},
    {CALL(flistxattr), {kFd, filled(counted_by(2)), kSize}},
    {465, "listxattrat", {kDirectory, path_unless(2), kHex, filled(counted_by(4)), kSize}},
    {CALL(removexattr), {kPath, kText}},
    {CALL(lremovexattr), {kLinkPath, kText}},
    {CALL(fremovexattr), {kFd, kText}},
    {466, "removexattrat", {kDirectory, path_unless(2), kHex, kText}},
    {468, "file_getattr", {kDirectory, path_unless(4), out(counted_by(3)), kSize, kHex}},
    {469, "file_setattr", {kDirectory, path_unless(4), kIn, kSize, kHex}},

    // Mounts
    {CALL(mount), {kPath, kPath, kText, kHex, kIn}},
    {CALL(umount2), {path_unless(1, UMOUNT_NOFOLLOW), kHex}},
    {CALL(pivot_root), {kPath, kPath}},
    {CALL(open_tree), {kDirectory, path_unless(2), kHex}},
    {467, "open_tree_attr", {kDirectory, path_unless(2), kHex, kIn, kSize}},
    {CALL(move_mount), {kDirectory, kText, kDirectory, kText, kHex}},
    {CALL(mount_setattr), {kDirectory, path_unless(2), kHex, kIn, kSize}},
    {CALL(fsopen), {kText, kHex}},
    {CALL(fsconfig), {kFd, kInt, kText, kIn, kInt}},
    {CALL(fsmount), {kFd, kHex, kHex}},
    {CALL(fspick), {kDirectory, kText, kHex}},
    {457, "statmount", {kIn, changed(counted_by(2)) | Arg::Lenient, kSize, kHex}},
    {458, "listmount", {kIn, filled(counted_by(2, 8)), kSize, kHex}},
    {CALL(swapon), {kPath, kHex}},
    {CALL(swapoff), {kPath}},
    {CALL(quotactl), {kHex, kText, kInt, kIn}, kNeverWaits, kUndescribed},
    {CALL(quotactl_fd), {kFd, kHex, kInt, kIn}, kNeverWaits, kUndescribed},

    // Sockets
    {CALL(socket), {kInt, kHex, kInt}},
    {CALL(socketpair), {kInt, kHex, kInt, out(8) | Arg::AlsoOnFailure}},
    {CALL(bind), {kFd, kIn, kInt}},
    {CALL(listen), {kFd, kInt}},
    {CALL(connect), {kFd, kIn, kInt}, kMayWait},
    {CALL(accept), {kFd, sized_by_word(2), kLength}, kMayWait},
    {CALL(accept4), {kFd, sized_by_word(2), kLength, kHex}, kMayWait},
    {CALL(shutdown), {kFd, kInt}},
    {CALL(getsockname), {kFd, sized_by_word(2), kLength}},
    {CALL(getpeername), {kFd, sized_by_word(2), kLength}},
    {CALL(getsockopt), {kFd, kInt, kInt, sized_by_word(4), kLength}},
    {CALL(setsockopt), {kFd, kInt, kInt, kIn, kInt}},
    {CALL(sendto), {kFd, kIn, kSize, kHex, kIn, kInt}, may_wait_unless(3, MSG_DONTWAIT)},
    {CALL(sendmsg), {kFd, kIn, kHex}, may_wait_unless(2, MSG_DONTWAIT)},
    {CALL(sendmmsg),
     {kFd, changed(counted_by(2, 64)) | Arg::Lenient, kInt, kHex},
     may_wait_unless(3, MSG_DONTWAIT)},
    {CALL(recvfrom), {kFd, filled(counted_by(2)), kSize, kHex, sized_by_word(5), kLength}, kMayWait},
    {CALL(recvmsg), {kFd, output(Shape::Message, Extent::Result), kHex}, kMayWait},
    {CALL(recvmmsg),
     {kFd, output(Shape::MessageArray, Extent::Result, {2}), kInt, kHex, changed(16)},
     kMayWait},

    // Memory
    {CALL(brk), {kIn}},
    {CALL(mmap), {kIn, kSize, kHex, kHex, kFd, kHex}},
    {CALL(munmap), {kIn, kSize}},
    {CALL(mremap), {kIn, kSize, kSize, kHex, kIn}},
    {CALL(mprotect), {kIn, kSize, kHex}},
    {CALL(madvise), {kIn, kSize, kInt}},
    {CALL(msync), {kIn, kSize, kHex}},
    {CALL(mincore), {kIn, kSize, output(Shape::Pages, Extent::Changes, {1})}},
    {CALL(mlock), {kIn, kSize}},
    {CALL(mlock2), {kIn, kSize, kHex}},
    {CALL(munlock), {kIn, kSize}},
    {CALL(mlockall), {kHex}},
    {CALL(munlockall)},
    {462, "mseal", {kIn, kSize, kHex}},
    {CALL(membarrier), {kInt, kHex, kInt}},
    {CALL(mbind), {kIn, kSize, kInt, kIn, kSize, kHex}},
    {CALL(set_mempolicy), {kInt, kIn, kSize}},
    {CALL(set_mempolicy_home_node), {kIn, kSize, kLong, kHex}},
    {CALL(get_mempolicy), {changed(4), changed_bits(2), kSize, kIn, kHex}},
    {CALL(migrate_pages), {kPid, kSize, kIn, kIn}},
    {CALL(move_pages), {kPid, kSize, kIn, kIn, changed(counted_by(1, 4)), kHex}},
    {CALL(pkey_alloc), {kHex, kHex}, kNeverWaits, refused(ChangesProcessor, ENOSPC)},
    {CALL(pkey_free), {kInt}},
    {CALL(pkey_mprotect), {kIn, kSize, kHex, kInt}},
    {CALL(process_vm_readv), {kPid, vectors(2), kSize, kIn, kSize, kHex}},
    {CALL(process_vm_writev), {kPid, kIn, kSize, kIn, kSize, kHex}, kNeverWaits, kLeftToRecorder},
    {CALL(process_madvise), {kFd, kIn, kSize, kInt, kHex}, kNeverWaits, refused(ChangesPages, ENOSYS)},
    {CALL(process_mrelease), {kFd, kHex}},
    {CALL(remap_file_pages), {kIn, kSize, kHex, kSize, kHex}, kNeverWaits, refused(ChangesPages, ENOSYS)},
    {CALL(userfaultfd), {kHex}, kNeverWaits, kWritesLater},
    {kSysMapShadowStack,
     "map_shadow_stack",
     {kIn, kSize, kHex},
     kNeverWaits,
     refused(ChangesProcessor, ENOSYS)},

    // Processes and threads. What clone writes, and what the kernel does when a thread ends, is the runtime's
    // job.
    {CALL(clone), {kHex, kIn, kIn, kIn, kIn}},
    {CALL(clone3), {kIn, kSize}},
    {CALL(fork)},
    {CALL(vfork)},
    {CALL(execve), {kPath, kIn, kIn}},
    {CALL(execveat), {kDirectory, path_unless(4), kIn, kIn, kHex}},
    {CALL(exit), {kInt}},
    {CALL(exit_group), {kInt}},
    {CALL(wait4), {kPid, out(4) | Arg::OnlyIfPositive, kHex, kChildUsage}, may_wait_unless(2, WNOHANG)},
    {CALL(waitid),
     {kInt, kPid, out(28) | Arg::AlsoOnFailure, kHex, changed(144)},
     may_wait_unless(3, WNOHANG)},
    {CALL(getpid)},
    {CALL(getppid)},
    {CALL(gettid)},
    {CALL(getpgrp)},
    {CALL(getpgid), {kPid}},
    {CALL(setpgid), {kPid, kPid}},
    {CALL(getsid), {kPid}},
    {CALL(setsid)},
    {CALL(pidfd_open), {kPid, kHex}},
    {CALL(pidfd_getfd), {kFd, kInt, kHex}},
    {CALL(kcmp), {kPid, kPid, kInt, kHex, kHex}},
    {CALL(unshare), {kHex}},
    {CALL(setns), {kFd, kHex}},
    {CALL(set_tid_address), {kIn}},
    {CALL(set_robust_list), {kIn, kSize}},
    {CALL(get_robust_list), {kPid, out(8), out(8)}},
    {CALL(rseq), {kIn, kInt, kHex, kHex}, kNeverWaits, refused(WritesLater, ENOSYS)},
    {CALL(prctl), {kInt}},
    {CALL(arch_prctl), {kHex}},
    {CALL(personality), {kHex}},
    {CALL(ptrace), {kHex, kPid, kIn, kIn}},
    {CALL(seccomp), {kInt}},
    {CALL(getrlimit), {kInt, out(16)}},
    {CALL(setrlimit), {kInt, kIn}},
    {CALL(prlimit64), {kPid, kInt, kIn, out(16)}},
    {CALL(getrusage), {kInt, out(144)}},
    {CALL(times), {out(32)}},
    {CALL(modify_ldt), {kInt, kIn, kSize}, kNeverWaits, refused(ChangesProcessor, ENOSYS)},
    {CALL(set_thread_area), {kIn}, kNeverWaits, refused(ChangesProcessor, ENOSYS)},
    {CALL(get_thread_area), {changed(16)}},
    {CALL(iopl), {kInt}, kNeverWaits, refused(ChangesProcessor, EPERM)},
    {CALL(ioperm), {kHex, kSize, kInt}, kNeverWaits, refused(ChangesProcessor, EPERM)},
    {335, "uretprobe", {}, kNeverWaits, kUndescribed},
    {336, "uprobe", {}, kNeverWaits, kUndescribed},

    // Scheduling
    {CALL(sched_yield), {}, kMayWait},
    {CALL(sched_setparam), {kPid, kIn}},
    {CALL(sched_getparam), {kPid, out(4)}},
    {CALL(sched_setscheduler), {kPid, kInt, kIn}},
    {CALL(sched_getscheduler), {kPid}},
    {CALL(sched_get_priority_max), {kInt}},
    {CALL(sched_get_priority_min), {kInt}},
    {CALL(sched_rr_get_interval), {kPid, out(16)}},
    {CALL(sched_setaffinity), {kPid, kInt, kIn}},
    {CALL(sched_getaffinity), {kPid, kInt, filled(counted_by(1))}},
    {CALL(sched_setattr), {kPid, changed(4) | Arg::InPlace, kHex}},
    {CALL(sched_getattr), {kPid, changed(counted_by(2)) | Arg::Lenient, kInt, kHex}},
    {CALL(getpriority), {kInt, kPid}},
    {CALL(setpriority), {kInt, kPid, kInt}},
    {CALL(ioprio_get), {kInt, kPid}},
    {CALL(ioprio_set), {kInt, kPid, kHex}},
    {CALL(getcpu), {out(4), out(4)}},
    {CALL(futex), {kIn, kHex}},
    {CALL(futex_waitv), {kIn, kInt, kHex, kIn, kInt}, kMayWait},
    {454, "futex_wake", {kIn, kHex, kInt, kHex}},
    {455, "futex_wait", {kIn, kHex, kHex, kHex, kIn, kInt}, kMayWait},
    {456, "futex_requeue", {kIn, kHex, kInt, kInt}},

    // Signals
    {CALL(rt_sigaction), {kSignal, kIn, out(32), kSize}},
    {CALL(rt_sigprocmask), {kInt, kIn, out(8), kSize}},
    {CALL(rt_sigpending), {out(counted_by(1)), kSize}},
    {CALL(rt_sigtimedwait), {kIn, out(128), kIn, kSize}, kMayWait},
    {CALL(rt_sigsuspend), {kMask, kSize}, kMayWait},
    {CALL(rt_sigreturn)},
    {CALL(rt_sigqueueinfo), {kPid, kSignal, kIn}},
    {CALL(rt_tgsigqueueinfo), {kPid, kPid, kSignal, kIn}},
    {CALL(sigaltstack), {kIn, out(24)}},
    {CALL(pause), {}, kMayWait},
    {CALL(kill), {kPid, kSignal}},
    {CALL(tkill), {kPid, kSignal}},
    {CALL(tgkill), {kPid, kPid, kSignal}},
    {CALL(pidfd_send_signal), {kFd, kSignal, kIn, kHex}},
    {CALL(signalfd), {kFd, kIn, kSize}},
    {CALL(signalfd4), {kFd, kIn, kSize, kHex}},
    {CALL(restart_syscall), {}, kNeverWaits, refused(Undescribed, EINTR)},

    // Time
    {CALL(time), {out(8)}},
    {CALL(gettimeofday), {out(16), out(8)}},
    {CALL(settimeofday), {kIn, kIn}},
    {CALL(clock_gettime), {kInt, out(16)}},
    {CALL(clock_settime), {kInt, kIn}},
    {CALL(clock_getres), {kInt, out(16)}},
    {CALL(adjtimex), {changed(208)}},
    {CALL(clock_adjtime), {kInt, changed(208)}},
    {CALL(nanosleep), {kIn, changed(16)}, kMayWait},
    {CALL(clock_nanosleep), {kInt, kHex, kIn, changed(16)}, kMayWait},
    {CALL(alarm), {kInt}},
    {CALL(getitimer), {kInt, out(32)}},
    {CALL(setitimer), {kInt, kIn, out(32)}},
    {CALL(timer_create), {kInt, kIn, out(4)}},
    {CALL(timer_settime), {kInt, kHex, kIn, out(32)}},
    {CALL(timer_gettime), {kInt, out(32)}},
    {CALL(timer_getoverrun), {kInt}},
    {CALL(timer_delete), {kInt}},
    {CALL(timerfd_create), {kInt, kHex}},
    {CALL(timerfd_settime), {kFd, kHex, kIn, out(32)}},
    {CALL(timerfd_gettime), {kFd, out(32)}},

    // System V and POSIX messages, semaphores and segments
    {CALL(shmget), {kHex, kSize, kHex}},
    {CALL(shmat), {kInt, kIn, kHex}},
    {CALL(shmdt), {kIn}},
    {CALL(shmctl), {kInt, kInt, kIn}},
    {CALL(semget), {kHex, kInt, kHex}},
    {CALL(semop), {kInt, kIn, kInt}, kMayWait},
    {CALL(semtimedop), {kInt, kIn, kInt, kIn}, kMayWait},
    {CALL(semctl), {kInt, kInt, kInt, kHex}},
    {CALL(msgget), {kHex, kHex}},
    {CALL(msgsnd), {kInt, kIn, kSize, kHex}, may_wait_unless(3, IPC_NOWAIT)},
    {CALL(msgrcv), {kInt, filled(counted_by(2, 1, 8)), kSize, kLong, kHex}, may_wait_unless(4, IPC_NOWAIT)},
    {CALL(msgctl), {kInt, kInt, kIn}},
    {CALL(mq_open), {kText, kHex, kMode, kIn}},
    {CALL(mq_unlink), {kText}},
    {CALL(mq_timedsend), {kFd, kIn, kSize, kInt, kIn}, kMayWait},
    {CALL(mq_timedreceive), {kFd, filled(counted_by(2)), kSize, out(4), kIn}, kMayWait},
    {CALL(mq_notify), {kFd, kIn}},
    {CALL(mq_getsetattr), {kFd, kIn, out(64)}},

    // Credentials and security
    {CALL(getuid)},
    {CALL(geteuid)},
    {CALL(getgid)},
    {CALL(getegid)},
    {CALL(setuid), {kInt}},
    {CALL(setgid), {kInt}},
    {CALL(setreuid), {kInt, kInt}},
    {CALL(setregid), {kInt, kInt}},
    {CALL(setresuid), {kInt, kInt, kInt}},
    {CALL(setresgid), {kInt, kInt, kInt}},
    {CALL(getresuid), {out(4), out(4), out(4)}},
    {CALL(getresgid), {out(4), out(4), out(4)}},
    {CALL(setfsuid), {kInt}},
    {CALL(setfsgid), {kInt}},
    {CALL(getgroups), {kInt, filled(counted_by(0, 4))}},
    {CALL(setgroups), {kInt, kIn}},
    {CALL(capget), {changed(8), changed(24) | Arg::Lenient}},
    {CALL(capset), {changed(8), kIn}},
    {CALL(add_key), {kText, kText, kIn, kSize, kInt}},
    {CALL(request_key), {kText, kText, kText, kInt}, kMayWait},
    {CALL(keyctl), {kInt, kHex, kHex, kHex, kHex}},
    {CALL(landlock_create_ruleset), {kIn, kSize, kHex}},
    {CALL(landlock_add_rule), {kFd, kInt, kIn, kHex}},
    {CALL(landlock_restrict_self), {kFd, kHex}},
    {459, "lsm_get_self_attr", {kInt, sized_by_word(2) | Arg::AlsoOnFailure, kLength, kHex}},
    {460, "lsm_set_self_attr", {kInt, kIn, kInt, kHex}},
    {461, "lsm_list_modules", {sized_by_word(1), kLength, kHex}},

    // The system
    {CALL(uname), {out(390)}},
    {CALL(sysinfo), {out(112)}},
    {CALL(getrandom), {filled(counted_by(1)), kSize, kHex}},
    {CALL(sethostname), {kIn, kInt}},
    {CALL(setdomainname), {kIn, kInt}},
    {CALL(syslog), {kInt, kIn, kInt}},
    {CALL(acct), {kPath}},
    {CALL(reboot), {kHex, kHex, kHex, kIn}},
    {CALL(vhangup)},
    {CALL(init_module), {kIn, kSize, kText}},
    {CALL(finit_module), {kFd, kText, kHex}},
    {CALL(delete_module), {kText, kHex}},
    {CALL(kexec_load), {kHex, kSize, kIn, kHex}},
    {CALL(kexec_file_load), {kFd, kFd, kSize, kText, kHex}},
    {CALL(perf_event_open), {changed(8) | Arg::InPlace, kPid, kInt, kFd, kHex}},
    {CALL(bpf), {kInt, kIn, kInt}, kNeverWaits, kWritesLater},

    // Asynchronous input and output
    {CALL(io_setup), {kInt, kIn}, kNeverWaits, kLeftToRecorder},
    {CALL(io_destroy), {kHex}, kNeverWaits, kLeftToRecorder},
    {CALL(io_submit), {kHex, kLong, kIn}, kNeverWaits, kLeftToRecorder},
    {CALL(io_cancel), {kHex, kIn, kIn}, kNeverWaits, kLeftToRecorder},
    {CALL(io_getevents), {kHex, kLong, kLong, kIn, kIn}, kNeverWaits, kLeftToRecorder},
    {CALL(io_pgetevents), {kHex, kLong, kLong, kIn, kIn, kMaskAndSize}, kNeverWaits, kLeftToRecorder},
    {CALL(io_uring_setup), {kInt, kIn}, kNeverWaits, kLeftToRecorder},
    {CALL(io_uring_enter), {kInt, kInt, kInt, kHex, kMask, kSize}, kNeverWaits, kLeftToRecorder},
    {CALL(io_uring_register), {kInt, kInt, kIn, kInt}, kNeverWaits, kLeftToRecorder},

    // Obsolete, or never implemented
    {CALL(uselib), {}, kNeverWaits, kUndescribed},
    {CALL(sysfs), {}, kNeverWaits, kUndescribed},
    {CALL(_sysctl)},
    {CALL(create_module)},
    {CALL(get_kernel_syms)},
    {CALL(query_module)},
    {CALL(nfsservctl)},
    {CALL(getpmsg)},
    {CALL(putpmsg)},
    {CALL(afs_syscall)},
    {CALL(tuxcall)},
    {CALL(security)},
    {CALL(lookup_dcookie), {}, kNeverWaits, kUndescribed},
    {CALL(epoll_ctl_old)},
    {CALL(epoll_wait_old)},
    {CALL(vserver)},
};

struct Entry {
  static constexpr uint16_t kNoRow = UINT16_MAX;

  uint16_t row = kNoRow;
  uint8_t descriptors = 0;
};

constexpr auto kByNumber = [] {
  std::array<Entry, 512> entries{};
  for (const Row& row : kCalls) {
    Entry& entry = entries[row.key];
    entry.row = &row - kCalls;
    for (size_t i = 0; i < row.args.size(); i++) {
      if (row.args[i].type == Type::Descriptor || row.args[i].type == Type::Directory)
        entry.descriptors |= 1 << i;
    }
  }
  return entries;
}();

Entry entry_of(long number) {
  return static_cast<size_t>(number) < kByNumber.size() ? kByNumber[number] : Entry{};
}

}  // namespace

std::span<const Row> call_rows() { return kCalls; }

const Row* call_row(long number) {
  const uint16_t row = entry_of(number).row;
  return row == Entry::kNoRow ? nullptr : &kCalls[row];
}

uint8_t descriptor_arguments(long number) { return entry_of(number).descriptors; }

}  // namespace skidless::abi
