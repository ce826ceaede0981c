// For so many seconds, a second thread writes all over a table of so many MiB, and allocates after every tenth write.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

long writes, milestone;
static unsigned long *table, size;
static double seconds;
static void* volatile block;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

__attribute__((noipa)) unsigned long scatter(unsigned long seed) {
  for (int i = 0; i < 8; i++) seed = (seed ^ seed >> 29) * 0x9e3779b97f4a7c15 + 1;
  table[(seed >> 8) % size] += ++writes;
  return seed;
}

__attribute__((noipa)) void report(int tenth) { milestone = tenth; }

static void* work(void* unused) {
  const double start = now();
  unsigned long seed = 1;
  for (int tenth = 1; tenth <= 10; report(tenth++)) {
    while (now() - start < seconds * tenth / 10) {
      for (int i = 0; i < 10000; i++) {
        seed = scatter(seed);
        if (i % 10 != 0) continue;
        free(block);
        block = malloc(seed % 1000);
      }
    }
  }
  return unused;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  seconds = atof(argv[1]);
  size = (atol(argv[2]) << 20) / sizeof *table;
  table = calloc(size, sizeof *table);
  pthread_t thread;
  pthread_create(&thread, NULL, work, NULL);
  pthread_join(thread, NULL);
  puts("done");
}
