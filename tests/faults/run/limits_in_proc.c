// /proc/self/limits agrees with getrlimit, and opens with no descriptor to spare and no room for files.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#define CHECK(c) ((c) ? (void)0 : _exit(__LINE__))

static void look(void) {
  static char text[4096];
  long soft, hard;
  const int next = dup(2);
  close(next);
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){next + 1, 77}) == 0);
  CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 1}) == 0);
  CHECK(setrlimit(RLIMIT_DATA, &(struct rlimit){1 << 29, 1 << 30}) == 0);
  CHECK(open("/proc/self/limits", O_RDONLY) == next && read(next, text, sizeof text - 1) > 0);
  CHECK(sscanf(strstr(text, "Max open files") + 14, "%ld %ld", &soft, &hard) == 2 && soft == next + 1 && hard == 77);
  CHECK(sscanf(strstr(text, "Max file size") + 13, "%ld %ld", &soft, &hard) == 2 && soft == 0 && hard == 1);
  CHECK(sscanf(strstr(text, "Max data size") + 13, "%ld %ld", &soft, &hard) == 2 && soft == 1 << 29 && hard == 1 << 30);
  _exit(0);
}

int main(void) {
  int status;
  if (fork() == 0) look();
  if (wait(&status) < 0 || status != 0) errx(1, "line %d, signal %d", WEXITSTATUS(status), status & 127);
  puts("ok");
}
