// The time that it takes to read a counter, in each way that works here. Run it natively for the
// kernel's figure, and under `skidless run` for the served ones:
//
//     gcc -O2 bench/read_cost.c -o read_cost && ./read_cost && skidless run -- ./read_cost
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

enum { ROUNDS = 9, READS = 100000 };

static int open_event(uint32_t type, uint64_t config) {
  struct perf_event_attr attr = {.type = type, .size = sizeof attr, .config = config, .exclude_kernel = 1};
  return syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
}

static void read_descriptor(int fd) {
  uint64_t count;
  if (read(fd, &count, sizeof count) != sizeof count) abort();
}

static void read_register(int index) { __rdpmc(index); }

static double nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e9 + now.tv_nsec;
}

static void report(const char* name, void (*read_once)(int), int argument) {
  double fastest = 1e18;
  for (int round = 0; round < ROUNDS; round++) {
    const double start = nanoseconds();
    for (int i = 0; i < READS; i++) read_once(argument);
    const double each = (nanoseconds() - start) / READS;
    if (each < fastest) fastest = each;
  }
  printf("%-20s %5.0f ns\n", name, fastest);
}

int main(void) {
  const int faults = open_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS);
  if (faults >= 0) report("read page-faults", read_descriptor, faults);
  close(faults);

  const int instructions = open_event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS);
  if (instructions < 0) return 0;
  report("read instructions", read_descriptor, instructions);
  const struct perf_event_mmap_page* page = mmap(NULL, getpagesize(), PROT_READ, MAP_SHARED, instructions, 0);
  if (page != MAP_FAILED && page->cap_user_rdpmc && page->index != 0)
    report("rdpmc instructions", read_register, page->index - 1);
}
