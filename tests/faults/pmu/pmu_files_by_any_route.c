// The files by which a client finds the PMU are there by whichever route it takes.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s, for %s", __LINE__, #c, path))

static void check(int directory, const char *path) {
  char name[16] = "";
  struct statx file;
  CHECK(read(openat(directory, path, O_RDONLY), name, sizeof name - 1) > 0 && strcmp(name, "skidless\n") == 0);
  CHECK(faccessat(directory, path, R_OK, 0) == 0);
  CHECK(statx(directory, path, 0, STATX_TYPE, &file) == 0 && S_ISREG(file.stx_mode));
}

int main(void) {
  char name[16] = "", path[] = "/tmp/pmu-route-XXXXXX";
  read(open("/sys/devices/cpu/caps/pmu_name", O_RDONLY), name, sizeof name - 1);
  if (strcmp(name, "skidless\n") != 0) errx(77, "the PMU is not served");
  check(AT_FDCWD, "/sys/./devices/system/../cpu/caps/pmu_name");
  check(AT_FDCWD, "/proc/self/root/sys/bus/event_source/devices/cpu/../cpu/caps/pmu_name");
  check(open("/sys/bus/event_source", O_PATH), "devices/cpu/caps/pmu_name");
  check(open("/", O_PATH), "sys/devices/cpu/caps/pmu_name");
  CHECK(chdir("/sys/devices") == 0);
  check(AT_FDCWD, "cpu/caps/pmu_name");
  CHECK(mkdtemp(path) && chdir(path) == 0 && symlink("/sys/devices/cpu/caps/pmu_name", "link") == 0);
  check(AT_FDCWD, "link");
  CHECK(unlink("link") == 0 && rmdir(path) == 0);
  puts("ok");
}
