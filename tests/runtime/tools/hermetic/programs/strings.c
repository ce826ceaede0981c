// glibc chooses each of these functions by the CPU's extensions, and memcpy's method by its caches. Under
// --hermetic, a nanosecond of the clock is an instruction.
#include <stdio.h>
#include <string.h>
#include <time.h>

static _Alignas(4096) char from[1 << 23], to[1 << 23];

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(void) {
  const long start = now();
  long sum = 0;
  for (size_t size = 1; size < sizeof from; size = size * 3 + 1) {
    memset(from, 'a', size);
    memcpy(to, from, size);
    sum += strlen(to) + strcmp(to, from) + memcmp(to, from, size) + (strchr(to, 'b') != NULL) + (strrchr(to, 'a') - to);
  }
  printf("%ld\n", now() - start);
  return sum == 0;
}
