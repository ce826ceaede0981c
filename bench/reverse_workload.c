// Works for so many seconds on a table of so many MiB. Each round sorts, hashes and makes a system call.
// `milestones` change once each, and share their page with counters that change all the time.
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { kKeys = 2000 };
long comparisons, rounds;
long milestones[3];

static int compare(const void* a, const void* b) {
  comparisons++;
  return *(const int*)a - *(const int*)b;
}

static unsigned long mix(unsigned long value) {
  value ^= value >> 29;
  return value * 0x9e3779b97f4a7c15 + 1;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static void work(unsigned long* table, unsigned long size) {
  int keys[kKeys];
  unsigned long seed = rounds++;
  for (int i = 0; i < kKeys; i++) {
    seed = mix(seed);
    keys[i] = seed >> 40;
    table[(seed >> 8) % size] += i;
  }
  qsort(keys, kKeys, sizeof *keys, compare);
  getppid();
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const double seconds = atof(argv[1]), start = now();
  const unsigned long size = (atol(argv[2]) << 20) / sizeof(unsigned long);
  unsigned long* table = calloc(size, sizeof *table);
  const double parts[] = {0.02, 0.5, 0.95, 1};
  for (int i = 0; i < 4; i++) {
    while (now() - start < parts[i] * seconds) work(table, size);
    if (i < 3) milestones[i] = 1;
  }
}
