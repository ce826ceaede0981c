// A program gets as much memory as its limits say, and no more, also after an exec. A lowered hard limit stays.
// flags: -static
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s", __LINE__, #c))

enum { kMiB = 1 << 20, kLimit = 8 * kMiB };

static void use_up(int resource) {
  struct rlimit limit;
  CHECK(getrlimit(resource, &limit) == 0 && limit.rlim_cur == kLimit && limit.rlim_max == kLimit);
  int mapped = 0;
  while (mapped < 20 && mmap(NULL, kMiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) mapped++;
  if (mapped < 6 || mapped > 7) errx(1, "resource %d: %d MiB of 8", resource, mapped);
  CHECK(errno == ENOMEM && sbrk(2 * kMiB) == (void *)-1);
  limit.rlim_max++;
  if (geteuid() != 0) CHECK(setrlimit(resource, &limit) == -1 && errno == EPERM);
}

int main(int argc, char **argv) {
  if (argc == 2) return use_up(argv[1][0] == 'a' ? RLIMIT_AS : RLIMIT_DATA), 0;
  for (int i = 0; i < 2; i++) {
    int status, resource = i == 0 ? RLIMIT_AS : RLIMIT_DATA;
    if (fork() == 0) {
      CHECK(setrlimit(resource, &(struct rlimit){kLimit, kLimit}) == 0);
      use_up(resource);
      execl(argv[0], argv[0], i == 0 ? "address space" : "data", NULL);
      err(1, "exec");
    }
    CHECK(wait(&status) > 0 && status == 0);
  }
  puts("ok");
}
