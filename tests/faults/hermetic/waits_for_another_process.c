// Calls that wait for another process of the run in less usual ways.
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s", __LINE__, #c))

static void nothing(int signal) {}

static int child_succeeds(void) {
  int status;
  return wait(&status) > 0 && status == 0;
}

static void all_messages(void) {
  int ends[2];
  char bytes[3];
  struct mmsghdr messages[3] = {0};
  struct iovec buffers[3];
  CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
  for (int i = 0; i < 3; i++) {
    buffers[i] = (struct iovec){bytes + i, 1};
    messages[i].msg_hdr = (struct msghdr){.msg_iov = buffers + i, .msg_iovlen = 1};
  }
  if (fork() == 0) {
    for (int i = 0; i < 3; i++) usleep(1000), write(ends[0], "x", 1);
    _exit(0);
  }
  CHECK(recvmmsg(ends[1], messages, 3, 0, NULL) == 3 && child_succeeds());
}

static void input_signal(void) {
  int ends[2];
  CHECK(pipe(ends) == 0 && fcntl(ends[0], F_SETOWN, getpid()) == 0 && fcntl(ends[0], F_SETFL, O_ASYNC) == 0);
  signal(SIGIO, nothing);
  if (fork() == 0) usleep(300000), _exit(write(ends[1], "x", 1) != 1);
  CHECK(sleep(20) >= 10 && child_succeeds());
}

// The opener sleeps in the kernel until the holder gives the lease up.
static void lease(void) {
  char path[] = "/tmp/lease-XXXXXX";
  sigset_t input;
  sigemptyset(&input), sigaddset(&input, SIGIO), sigprocmask(SIG_BLOCK, &input, NULL);
  close(mkstemp(path));
  int fd = open(path, O_RDONLY);
  if (fcntl(fd, F_SETLEASE, F_RDLCK) == 0) {
    if (fork() == 0) _exit(open(path, O_WRONLY) < 0);
    CHECK(sigwaitinfo(&input, NULL) == SIGIO && fcntl(fd, F_SETLEASE, F_UNLCK) == 0 && child_succeeds());
  }
  unlink(path);
}

static void unblocked_signal(void) {
  sigset_t wanted;
  sigemptyset(&wanted), sigaddset(&wanted, SIGUSR1);
  signal(SIGUSR1, nothing);
  pid_t receiver = getpid(), sender = fork();
  while (sender == 0)
    if (usleep(10000), kill(receiver, SIGUSR1) != 0) _exit(0);
  CHECK(sigwaitinfo(&wanted, NULL) == SIGUSR1);
  CHECK(kill(sender, SIGKILL) == 0 && wait(NULL) == sender);
  CHECK(syscall(SYS_ppoll, NULL, 0, &(struct timespec){0}, 1, 8) == -1 && errno == EFAULT);
}

// Whichever of the two closes the circle is told, and lets the other go on.
static void deadlock(void) {
  int fd = fileno(tmpfile()), ends[2];
  char byte;
  CHECK(pipe(ends) == 0 && lockf(fd, F_LOCK, 1) == 0);
  pid_t child = fork();
  if (child == 0) fcntl(fd, F_SETLK, &(struct flock){F_WRLCK, SEEK_SET, 1, 1}), write(ends[1], "x", 1);
  else read(ends[0], &byte, 1);
  int is_told = fcntl(fd, F_SETLKW, &(struct flock){F_WRLCK, SEEK_SET, child != 0, 1}) == -1 && errno == EDEADLK;
  if (child == 0) _exit(is_told);
  close(fd);
  int status;
  CHECK(wait(&status) == child && WEXITSTATUS(status) + is_told == 1);
}

static void nested_vfork(int depth) {
  if (vfork() == 0) {
    if (depth > 0) nested_vfork(depth - 1);
    _exit(0);
  }
  CHECK(child_succeeds());
}

int main(void) {
  unblocked_signal();
  deadlock();
  nested_vfork(2);
  all_messages();
  input_signal();
  lease();
  puts("ok");
}
