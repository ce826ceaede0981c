// A program made of cases, of which its argument picks one. Each prints values that differ from run to
// run, so that only an exact replay prints them again, and then "ok".
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/shm.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s", __LINE__, #c))
#define CASE(name) \
  if (strcmp(argv[1], #name) == 0) return name(), puts("ok"), 0

enum { PAGE = 4096, RW = PROT_READ | PROT_WRITE };

static long random_word(void) {
  long word;
  CHECK(getrandom(&word, sizeof word, 0) == sizeof word);
  return word | 1;
}

static void* map(size_t size, int protection, int flags, int fd) {
  void* memory = mmap(NULL, size, protection, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

static void reap(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static pthread_t start(void* (*work)(void*), void* argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, work, argument) == 0);
  return thread;
}
