// With no room for files and a small stack, a program still execs and reads its own files in /proc. It can open
// as many files as a high limit says, and lock as much memory as a low one does.
// flags: -static
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s", __LINE__, #c))

static void set_limit(int resource, rlim_t value) { CHECK(setrlimit(resource, &(struct rlimit){value, value}) == 0); }

static void read_own_maps(void) {
  static char text[65536];
  int fd = open("/proc/self/maps", O_RDONLY);
  CHECK(fd >= 0 && read(fd, text, sizeof text - 1) > 0);
  CHECK(strstr(text, "limit_others") && !strstr(text, "rwxp"));
}

static void exec_with_nothing(char *program) {
  set_limit(RLIMIT_FSIZE, 0);
  set_limit(RLIMIT_STACK, 64 << 10);
  execl(program, program, "again", NULL);
  err(1, "exec");
}

static void open_all(char *program) {
  struct rlimit limit;
  CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
  if (limit.rlim_max < 6000) return;
  set_limit(RLIMIT_NOFILE, 5000);
  int count = 3;
  while (dup(2) >= 0) count++;
  CHECK(errno == EMFILE && count == 5000);
}

static void lock_all(char *program) {
  struct rlimit limit;
  CHECK(getrlimit(RLIMIT_MEMLOCK, &limit) == 0);
  if (limit.rlim_max < 4 << 20) return;
  set_limit(RLIMIT_MEMLOCK, 4 << 20);
  // Root has no limit.
  if (geteuid() == 0) CHECK(setuid(65534) == 0);
  CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
  unsigned char resident;
  void *small = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(small != MAP_FAILED && mincore(small, 1, &resident) == 0 && resident);
  CHECK(mmap(NULL, 4 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED && errno == EAGAIN);
  CHECK(munlockall() == 0 && mmap(NULL, 4 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
}

int main(int argc, char **argv) {
  if (argc == 2) return read_own_maps(), 0;
  void (*cases[])(char *) = {exec_with_nothing, open_all, lock_all};
  for (int i = 0; i < 3; i++) {
    int status;
    if (fork() == 0) return cases[i](argv[0]), 0;
    if (wait(&status) < 0 || status != 0) errx(1, "case %d: status %#x", i, status);
  }
  puts("ok");
}
