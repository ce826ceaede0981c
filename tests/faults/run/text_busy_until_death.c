// No way of writing to a program's file works while another process runs it. All do once that has been killed.
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s", __LINE__, #c))

int main(int argc, char **argv) {
  if (argc == 2) return write(1, "", 1), pause();
  int from = open(argv[0], O_RDONLY), to = open("copy", O_WRONLY | O_CREAT, 0700), started[2];
  char block[4096];
  for (long n; (n = read(from, block, sizeof block)) > 0;) CHECK(write(to, block, n) == n);
  CHECK(close(to) == 0 && symlink("copy", "link") == 0 && pipe(started) == 0);
  pid_t child = fork();
  if (child == 0) {
    dup2(started[1], 1);
    execl("./copy", "copy", "wait", NULL);
    err(1, "exec");
  }
  CHECK(read(started[0], block, 1) == 1);
  CHECK(open("link", O_RDWR) == -1 && errno == ETXTBSY);
  CHECK(open("copy", O_RDONLY | O_TRUNC) == -1 && errno == ETXTBSY);
  CHECK(creat("copy", 0700) == -1 && errno == ETXTBSY);
  CHECK(truncate("copy", 0) == -1 && errno == ETXTBSY);
  CHECK(open("copy", O_RDONLY) >= 0);
  CHECK(kill(child, SIGKILL) == 0 && wait(NULL) == child);
  CHECK(open("link", O_RDWR) >= 0 && truncate("copy", 0) == 0);
  puts("ok");
}
