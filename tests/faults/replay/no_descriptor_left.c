// Checks that a program which has used up its descriptors, under a hard limit, can still map a file and fork.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
  struct rlimit limit;
  getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_max > 1 << 20) errx(77, "the limit on open files is too high to reach");
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  const int file = memfd_create("file", 0);
  write(file, "\5", 1);
  while (dup(file) >= 0) continue;
  const char* byte = mmap(0, 1, PROT_READ, MAP_PRIVATE, file, 0);
  if (fork() == 0) _exit(*byte);
  int status;
  if (wait(&status) < 0 || status != 5 << 8) return 1;
  puts("ok");
}
