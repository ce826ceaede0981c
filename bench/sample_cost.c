// The workload of sample_cost.py: branchy work, sixteen calls deep. Prints the nanoseconds that it took,
// so that neither a profiler's start nor its report is in the figure.
#include <stdint.h>
#include <stdio.h>
#include <time.h>

enum { kDepth = 16, kRounds = 100000, kSteps = 1500 };

static volatile uint64_t sink;

__attribute__((noinline)) static void work(void) {
  for (int step = 0; step < kSteps; step++) {
    if (step % 4 == 0) {
      sink = step;
    } else {
      sink = (uint64_t)step * step >> 3;
    }
  }
}

__attribute__((noinline)) static void descend(int depth) {
  if (depth > 1) {
    descend(depth - 1);
  } else {
    for (int round = 0; round < kRounds; round++) work();
  }
  sink = depth;
}

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(void) {
  const int64_t start = now();
  descend(kDepth);
  printf("%ld\n", now() - start);
  return 0;
}
