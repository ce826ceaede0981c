// A process that shares its parent's descriptor table makes and closes timerfds for both.
#define _GNU_SOURCE
#include <err.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s", __LINE__, #c))

static int new_timer(void) {
  const int fd = timerfd_create(CLOCK_MONOTONIC, 0);
  CHECK(timerfd_settime(fd, 0, &(struct itimerspec){{0, 1000000}, {0, 1000000}}, NULL) == 0);
  return fd;
}

int main(void) {
  int ends[2], status;
  CHECK(pipe(ends) == 0 && dup2(new_timer(), 50) == 50);
  if (syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0) == 0)
    _exit(dup2(ends[1], 50) != 50 || dup2(new_timer(), 51) != 51);
  CHECK(wait(&status) > 0 && status == 0);
  CHECK(poll(&(struct pollfd){ends[0], POLLIN}, 1, 10) == 0);
  long ticks;
  for (int i = 0; i < 3; i++) CHECK(poll(&(struct pollfd){51, POLLIN}, 1, 5000) == 1 && read(51, &ticks, 8) == 8);
  puts("ok");
}
