// Ids and times agree with getpid and the clock wherever else the kernel gives or takes them.
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s", __LINE__, #c))
#define IS_NOW(t) (labs((t) - time(NULL)) <= 5)

static void signal_records(void) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD), sigaddset(&signals, SIGALRM);
  sigprocmask(SIG_BLOCK, &signals, NULL);
  int fd = signalfd(-1, &signals, 0);
  struct signalfd_siginfo record;
  pid_t child = fork();
  if (child == 0) _exit(0);
  CHECK(read(fd, &record, sizeof record) > 0 && record.ssi_pid == child && wait(NULL) == child);
  ualarm(1000, 0);
  CHECK(read(fd, &record, sizeof record) > 0 && record.ssi_code == SI_KERNEL && record.ssi_tid == 0);
}

static void control_messages(void) {
  int ends[2], on = 1, seen = 0, owner = getpid();
  CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
  setsockopt(ends[1], SOL_SOCKET, SO_PASSCRED, &on, sizeof on);
  setsockopt(ends[1], SOL_SOCKET, SO_TIMESTAMP, &on, sizeof on);
  _Alignas(8) char control[128], byte = 0;
  struct mmsghdr message = {{.msg_iov = &(struct iovec){&byte, 1}, .msg_iovlen = 1, .msg_control = control,
                             .msg_controllen = CMSG_SPACE(sizeof(struct ucred))}};
  struct cmsghdr *part = CMSG_FIRSTHDR(&message.msg_hdr);
  *part = (struct cmsghdr){CMSG_LEN(sizeof(struct ucred)), SOL_SOCKET, SCM_CREDENTIALS};
  *(struct ucred *)CMSG_DATA(part) = (struct ucred){getpid(), getuid(), getgid()};
  CHECK(sendmsg(ends[0], &message.msg_hdr, 0) == 1);
  message.msg_hdr.msg_controllen = sizeof control;
  CHECK(recvmmsg(ends[1], &message, 1, 0, NULL) == 1 && message.msg_len == 1);
  for (part = CMSG_FIRSTHDR(&message.msg_hdr); part; part = CMSG_NXTHDR(&message.msg_hdr, part), seen++) {
    if (part->cmsg_type == SCM_CREDENTIALS) CHECK(((struct ucred *)CMSG_DATA(part))->pid == getpid());
    else CHECK(IS_NOW(((struct timeval *)CMSG_DATA(part))->tv_sec));
  }
  CHECK(seen == 2);
  CHECK(ioctl(ends[0], FIOSETOWN, &owner) == 0 && syscall(SYS_fcntl, ends[0], F_GETOWN) == getpid());
  CHECK(ioctl(ends[0], SIOCGPGRP, &on) == 0 && on == getpid());
}

static void own_settings(void) {
  cpu_set_t allowed, last;
  CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
  int cpu = CPU_SETSIZE - 1;
  while (!CPU_ISSET(cpu, &allowed)) cpu--;
  CPU_ZERO(&last);
  CHECK(sched_setaffinity(0, sizeof last, &last) == -1 && errno == EINVAL);
  CPU_SET(cpu, &last);
  CHECK(sched_setaffinity(getpid(), sizeof last, &last) == 0 && sched_getcpu() == cpu);
  CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_EQUAL(&allowed, &last));

  struct rlimit limit;
  CHECK(getrlimit(RLIMIT_SIGPENDING, &limit) == 0 && setrlimit(RLIMIT_SIGPENDING, &limit) == 0);
  limit.rlim_cur = 77;
  CHECK(setrlimit(RLIMIT_SIGPENDING, &limit) == 0 && getrlimit(RLIMIT_SIGPENDING, &limit) == 0);
  CHECK(limit.rlim_cur == 77);
}

static void file_times(void) {
  int fd = fileno(tmpfile());
  struct stat before, after;
  CHECK(fstat(fd, &before) == 0 && usleep(1100000) == 0 && fchmod(fd, 0400) == 0 && fstat(fd, &after) == 0);
  CHECK(after.st_mtime == before.st_mtime && after.st_ctime > before.st_ctime && IS_NOW(after.st_ctime));
}

int main(void) {
  file_times();
  signal_records();
  control_messages();
  own_settings();
  puts("ok");
}
