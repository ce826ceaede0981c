// A directory's listing goes on where it was, through a duplicate of its descriptor and in a forked child.
#define _GNU_SOURCE
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s", __LINE__, #c))

static char buffer[1 << 16];

static long rest_of(int fd) {
  long total = 0;
  for (long size; (size = getdents64(fd, buffer, sizeof buffer)) > 0;) total += size;
  return total;
}

int main(void) {
  const int fd = open("/usr", O_RDONLY | O_DIRECTORY);
  const long all = rest_of(fd);
  CHECK(lseek(fd, 0, SEEK_SET) == 0);
  const long first = getdents64(fd, buffer, 64);
  CHECK(first > 0 && first < all && first + rest_of(dup(fd)) == all && rest_of(fd) == 0);

  CHECK(lseek(fd, 0, SEEK_SET) == 0 && getdents64(fd, buffer, 64) == first);
  if (fork() == 0) _exit(first + rest_of(fd) != all);
  int status;
  CHECK(wait(&status) > 0 && status == 0);
  puts("ok");
}
