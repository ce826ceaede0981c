// A thread with a descriptor table of its own can close and replace any descriptor, and no other thread notices.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s", __LINE__, #c))

static int timer;

static void *replace_descriptors(void *by_close_range) {
  if (by_close_range) {
    CHECK(close_range(timer, timer, CLOSE_RANGE_UNSHARE) == 0);
  } else if (unshare(CLONE_FILES) != 0) {
    return NULL;  // a container may forbid it
  }
  // Those of skidless are about here.
  struct rlimit limit;
  CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
  for (int fd = 1000; fd < 1040 && fd < limit.rlim_cur; fd++) CHECK(dup2(2, fd) == fd);
  if (!by_close_range) CHECK(close(timer) == 0);
  return NULL;
}

int main(int argc, char **argv) {
  if (argc > 1) return 0;
  timer = timerfd_create(CLOCK_MONOTONIC, 0);
  CHECK(timerfd_settime(timer, 0, &(struct itimerspec){{0, 1000000}, {0, 1000000}}, NULL) == 0);
  for (long by_close_range = 0; by_close_range < 2; by_close_range++) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, replace_descriptors, (void *)by_close_range) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    long ticks;
    for (int i = 0; i < 3; i++)
      CHECK(poll(&(struct pollfd){timer, POLLIN}, 1, 5000) == 1 && read(timer, &ticks, 8) == 8);
    if (fork() == 0) execl(argv[0], argv[0], "again", NULL), err(1, "exec");
    int status;
    CHECK(wait(&status) > 0 && status == 0);
  }
  puts("ok");
}
