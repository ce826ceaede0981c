// Each argument names something that a kernel may do, and that this does not expect.
#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

#include "bug.h"

static void on_signal(int signal) {}

static long transfer(long number, int fd, char *bytes, long size) {
  long done = 0;
  do {
    const long result = syscall(number, fd, bytes + done, size - done);
    if (result < 0 && errno != EINTR) break;
    if (result > 0) done += result;
  } while (IS_FIXED && done < size);
  return done;
}

int main(int argc, char **argv) {
  static char sent[20000] = {[19999] = 1}, received[20000];
  int ends[2], word = 0;
  pipe(ends);
  if (strcmp(argv[1], "write") == 0) signal(SIGUSR1, on_signal);
  CHECK(transfer(SYS_write, ends[1], sent, sizeof sent) == sizeof sent);
  if (strcmp(argv[1], "read") == 0) CHECK(transfer(SYS_read, ends[0], received, sizeof received) && received[19999]);
  long result;
  if (strcmp(argv[1], "eintr") == 0) {
    do result = epoll_wait(epoll_create(1), &(struct epoll_event){}, 1, 1);
    while (IS_FIXED && result < 0 && errno == EINTR);
    CHECK(result == 0);
  }
  if (strcmp(argv[1], "wake-up") == 0) {
    do result = syscall(SYS_futex, &word, FUTEX_WAIT, 0, &(struct timespec){0, 1000});
    while (IS_FIXED && result == 0);
    CHECK(result < 0);
  }
}
