// A process that shares its parent's descriptor table turns one of the parent's descriptors into stdout.
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
  const int fd = open("/dev/null", O_WRONLY);
  if (write(fd, "lost\n", 5) != 5) return 1;
  if (syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0) == 0) _exit(dup2(1, fd) != fd);
  int status;
  return wait(&status) < 0 || status != 0 || write(fd, "ok\n", 3) != 3;
}
