// One instruction adds to a counter without a lock, so no schedule of turns can split it.
#include "bug.h"

static long counter;

static void *count(void *unused) {
  if (IS_FIXED) __atomic_fetch_add(&counter, 1, __ATOMIC_RELAXED);
  else asm volatile("incq %0" : "+m"(counter));
  return NULL;
}

int main(void) {
  pthread_t first = start(count), second = start(count);
  pthread_join(first, NULL);
  pthread_join(second, NULL);
  CHECK(counter == 2);
}
