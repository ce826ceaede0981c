// Asks for all that --hermetic refuses, and checks each errno. Its stdout must be an inherited pipe.
#include <linux/futex.h>
#include <linux/sched.h>
#include <sys/eventfd.h>
#include <sys/fanotify.h>
#include <sys/ptrace.h>
#include <sys/sendfile.h>
#include <sys/timerfd.h>
#include <time.h>

#include "show.h"

#define FAILS(call, error) ((call) == -1 && errno == (error) ? (void)0 : (void)dprintf(1, "%s: %m\n", #call))

int main(int argc, char** argv) {
  int word = 0;
  FAILS(syscall(SYS_io_uring_setup, 1, NULL), ENOSYS);
  FAILS(syscall(SYS_io_setup, 1, NULL), ENOSYS);
  FAILS(vmsplice(1, NULL, 0, 0), ENOSYS);
  FAILS(syscall(SYS_userfaultfd, 0), ENOSYS);
  FAILS(syscall(SYS_futex_waitv, NULL, 0, 0, NULL, 0), ENOSYS);
  FAILS(syscall(SYS_futex, &word, FUTEX_CMP_REQUEUE_PI, 1, 0, &argc, 0), ENOSYS);
  FAILS(sendfile(1, open(argv[0], O_RDONLY), NULL, 1), EINVAL);
  FAILS(syscall(SYS_clock_nanosleep, CLOCK_PROCESS_CPUTIME_ID, 0, &(struct timespec){0, 1}, NULL), EOPNOTSUPP);
  FAILS(syscall(SYS_clone, CLONE_NEWUSER | CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0), EINVAL);
  FAILS(syscall(SYS_setns, open("/proc/self/ns/pid", O_RDONLY), 0), EINVAL);
  FAILS(syscall(SYS_unshare, CLONE_NEWTIME), EINVAL);
  FAILS(syscall(SYS_clone3, &(struct clone_args){.set_tid = (long)&argc, .set_tid_size = 1}, CLONE_ARGS_SIZE_VER1), EPERM);
  FAILS(ptrace(PTRACE_SEIZE, getpid(), 0, PTRACE_O_TRACEFORK), EINVAL);
  FAILS(fanotify_init(FAN_CLASS_CONTENT, 0), EINVAL);
  FAILS(timerfd_gettime(eventfd(0, 0), &(struct itimerspec){0}), EINVAL);
  for (int i = 0; i < 4096; i++) syscall(SYS_timer_create, CLOCK_MONOTONIC, NULL, &word);
  FAILS(syscall(SYS_timer_create, CLOCK_MONOTONIC, NULL, &word), EAGAIN);
  dprintf(1, "ok\n");
}
