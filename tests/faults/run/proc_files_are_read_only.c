// A file of /proc that is opened for reading refuses every kind of write at once.
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s, for %s", __LINE__, #c, *path))

int main(void) {
  const char* paths[] = {"/proc/self/maps", "/proc/cpuinfo", "/proc/self/limits", NULL};
  for (const char** path = paths; *path; path++) {
    int ends[2], fd = open(*path, O_RDONLY | O_NONBLOCK);
    char byte;
    CHECK(fd >= 0 && pipe(ends) == 0);
    CHECK((fcntl(fd, F_GETFL) & (O_ACCMODE | O_NONBLOCK)) == (O_RDONLY | O_NONBLOCK));
    CHECK(fcntl(fd, F_GETFD) == 0);
    CHECK(write(fd, "x", 1) == -1 && errno == EBADF);
    CHECK(splice(ends[0], NULL, fd, NULL, 1, 0) == -1 && errno == EBADF);
    CHECK(read(fd, &byte, 1) == 1);
  }
  puts("ok");
}
