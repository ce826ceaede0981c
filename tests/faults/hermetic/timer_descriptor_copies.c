// A timerfd goes on ticking through dup, fork and exec, after its first descriptor has been closed.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s", __LINE__, #c))

static void check_ticks(int fd) {
  long ticks;
  struct itimerspec setting;
  CHECK(timerfd_gettime(fd, &setting) == 0 && setting.it_interval.tv_nsec == 1000000);
  for (int i = 0; i < 3; i++) CHECK(poll(&(struct pollfd){fd, POLLIN}, 1, 10000) == 1 && read(fd, &ticks, 8) == 8);
}

int main(int argc, char **argv) {
  if (argc > 1) return check_ticks(50), 0;
  int fd = timerfd_create(CLOCK_MONOTONIC, 0), status;
  CHECK(timerfd_settime(fd, 0, &(struct itimerspec){{0, 1000000}, {0, 1000000}}, NULL) == 0);
  CHECK(fcntl(fd, F_DUPFD, 50) == 50 && close(fd) == 0);
  check_ticks(50);
  if (fork() == 0) {
    usleep(1000);
    check_ticks(50);
    execl(argv[0], argv[0], "again", NULL);
  }
  CHECK(close(50) == 0 && wait(&status) > 0 && status == 0);
  puts("ok");
}
