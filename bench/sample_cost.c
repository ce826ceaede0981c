// The workload of sample_cost.py: a loop with branches and calls, sixteen calls deep. It times itself, so
// that neither a profiler's start nor its report is in the figure, and prints the nanoseconds of each slice.
#include <stdint.h>
#include <stdio.h>
#include <time.h>

enum { kDepth = 16, kSlices = 100, kStepsInSlice = 1 << 20 };

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

__attribute__((noinline)) static uint64_t stir(uint64_t value) { return value * value + 1; }

// Each step waits for the one before, so the speed hardly depends on where the code lies.
static uint64_t work(uint64_t value) {
  for (int step = 0; step < kStepsInSlice; step++) {
    if (step % 8 == 0) value = stir(value);
    value = (value ^ value >> 9) * 0x9e3779b97f4a7c15;
  }
  return value;
}

__attribute__((noinline)) static uint64_t descend(int depth, uint64_t value) {
  return (depth > 1 ? descend(depth - 1, value) : work(value)) + 1;
}

int main(void) {
  volatile uint64_t value = 1;
  for (int slice = 0; slice < kSlices; slice++) {
    const int64_t start = now();
    value = descend(kDepth, value);
    printf("%ld\n", now() - start);
  }
  return 0;
}
