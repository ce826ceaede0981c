// Two threads add to a total without a lock.
#include "bug.h"

static volatile long total;

static void *add(void *unused) {
  compute(200000);
  if (IS_FIXED) __atomic_fetch_add(&total, 1, __ATOMIC_SEQ_CST);
  else total = total + 1;
  return NULL;
}

int main(void) {
  pthread_t first = start(add), second = start(add);
  pthread_join(first, NULL);
  pthread_join(second, NULL);
  CHECK(total == 2);
}
