// The process's exe link and maps describe the program, by whichever route and system call it gets there.
// flags: -static
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s, for %s", __LINE__, #c, route))

static char route[PATH_MAX], program[PATH_MAX];
static struct stat own;

static int open2(int directory, const char *path, long resolve) {
  return syscall(SYS_openat2, directory, path, &(struct open_how){.resolve = resolve}, sizeof(struct open_how));
}

static void check_is_program(int fd) {
  struct stat file;
  CHECK(fstat(fd, &file) == 0 && file.st_ino == own.st_ino);
  close(fd);
}

// A static program maps no other file.
static void check_is_own_maps(int fd) {
  FILE *maps = fdopen(fd, "r");
  CHECK(maps);
  int lines = 0;
  for (char line[PATH_MAX + 100]; fgets(line, sizeof line, maps); lines++)
    CHECK(!strchr(line, '/') || strstr(line, program));
  CHECK(lines > 2);
  fclose(maps);
}

static int reopen(int fd) {
  char path[64];
  snprintf(path, sizeof path, "/dev/fd/%d", fd);
  return open(path, O_RDONLY);
}

static void check_exe(int directory) {
  struct stat file;
  struct statx extended;
  CHECK(fstatat(directory, route, &file, 0) == 0 && file.st_ino == own.st_ino);
  CHECK(statx(directory, route, 0, STATX_INO, &extended) == 0 && extended.stx_ino == own.st_ino);
  check_is_program(openat(directory, route, O_RDONLY));
  check_is_program(open2(directory, route, 0));
  check_is_program(reopen(openat(directory, route, O_PATH)));
}

static void check_maps(int directory) {
  check_is_own_maps(openat(directory, route, O_RDONLY));
  check_is_own_maps(open2(directory, route, 0));
  check_is_own_maps(reopen(openat(directory, route, O_PATH)));
}

static void check_directory(int directory, const char *prefix) {
  char target[PATH_MAX] = "", again[PATH_MAX] = "";
  snprintf(route, sizeof route, "%sexe", prefix);
  check_exe(directory);
  CHECK(readlinkat(directory, route, target, PATH_MAX - 1) > 0 && strcmp(target, program) == 0);
  CHECK(readlinkat(openat(directory, route, O_PATH | O_NOFOLLOW), "", again, PATH_MAX - 1) > 0);
  CHECK(strcmp(again, program) == 0);
  snprintf(route, sizeof route, "%smaps", prefix);
  check_maps(directory);
  strcat(route, "/");
  CHECK(openat(directory, route, O_RDONLY) == -1 && errno == ENOTDIR);
}

int main(int argc, char **argv) {
  char by_id[64], by_thread[64], scratch[] = "/tmp/routes-XXXXXX";
  CHECK(realpath(argv[0], program) && stat(program, &own) == 0);
  if (open2(AT_FDCWD, "/", 0) < 0) errx(77, "no openat2");
  snprintf(by_id, sizeof by_id, "/proc/%d/", getpid());
  snprintf(by_thread, sizeof by_thread, "//proc/%d/task/%d/", getpid(), gettid());
  const char *prefixes[] = {"/proc/self/", "/proc/thread-self/",    by_id,     by_thread,
                            "/./proc//self/fd/../", "/proc/self/root/proc/self/", "/dev/fd/../", "/proc/../proc/self/"};
  for (int i = 0; i < sizeof prefixes / sizeof *prefixes; i++) {
    check_directory(AT_FDCWD, prefixes[i]);
    check_directory(open(prefixes[i], O_PATH), "");
    CHECK(chdir(prefixes[i]) == 0);
    check_directory(AT_FDCWD, "./");
  }

  CHECK(mkdtemp(scratch) && chdir(scratch) == 0);
  CHECK(symlink(by_id, "a") == 0 && symlink("a/exe", "b") == 0 && symlink("a/maps", "c") == 0);
  check_directory(AT_FDCWD, "a/");
  strcpy(route, "b");
  check_exe(AT_FDCWD);
  strcpy(route, "c");
  check_maps(AT_FDCWD);
  CHECK(open2(AT_FDCWD, "c", RESOLVE_NO_SYMLINKS) == -1 && errno == ELOOP);
  CHECK(open("c", O_RDONLY | O_NOFOLLOW) == -1 && errno == ELOOP);
  CHECK(unlink("a") == 0 && unlink("b") == 0 && unlink("c") == 0 && rmdir(scratch) == 0);

  strcpy(route, "/../self/maps");
  check_is_own_maps(open2(open("/proc", O_PATH), route, RESOLVE_IN_ROOT));
  CHECK(open2(open("/proc", O_PATH), "/proc/self/maps", RESOLVE_BENEATH) == -1 && errno == EXDEV);
  puts("ok");
}
