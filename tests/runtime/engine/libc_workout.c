// A dynamically linked program that calls widely into libc and libm, for the lockstep test.
#include <math.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <x86intrin.h>

enum { kWords = 24, kWordSize = 40, kLargeBlock = 200 * 1024 };

static jmp_buf way_out;

static int compare_words(const void* a, const void* b) { return strcmp(*(char* const*)a, *(char* const*)b); }

static void descend(int depth) {
  if (depth == 0) longjmp(way_out, 1);
  if (depth > 0) descend(depth - 1);
  puts("not reached");
}

static void sort_words(void) {
  char* words[kWords];
  for (int i = 0; i < kWords; i++) {
    words[i] = malloc(kWordSize + i);
    if (words[i] == NULL || snprintf(words[i], kWordSize, "%x-%d", i * 2654435761U, i) < 0) abort();
  }
  qsort(words, kWords, sizeof words[0], compare_words);
  printf("%s %zu %ld\n", words[0], strlen(words[1]), strtol(strchr(words[2], '-'), NULL, 10));
  for (int i = 0; i < kWords; i++) free(words[i]);
}

// Large enough for malloc to map it, and for memset to use a rep string instruction.
static void move_memory(size_t size) {
  char* block = malloc(kLargeBlock);
  if (block == NULL) abort();
  memset(block, 'x', size);
  memmove(block + 3, block, size / 4);
  memcpy(block + size, "needle", sizeof "needle");
  printf("%td %d\n", strstr(block, "need") - block, memcmp(block, block + 1, size) > 0);
  free(block);
}

int main(int argc, char** argv) {
  const unsigned long long started = __rdtsc();
  sort_words();
  move_memory(2500 * (size_t)argc);
  if (setjmp(way_out) == 0) descend(10 * argc);
  const double x = strtod("1.25", NULL) * (double)strlen(argv[0]);
  printf("%.6f %g %Lf\n", sin(x) + exp(x / 64), pow(x, 0.3), logl(x));
  return __rdtsc() == started;
}
